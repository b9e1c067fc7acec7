//! Finds the `scratch` arrays that can lie in shared memory.
//!
//! That takes a team within one block, and a length that its size and the class of the launch bound.
//! A program cannot tell, as `scratch` starts undefined and belongs to one team.

use wr_abi::{Placement, Size, SizeOp};

use super::{
    classes::Classes,
    layout::Shape,
    lengths::{Formula, Lengths},
    nest::team_op,
};
use crate::ir::{Stmt, Symbols, TeamOp};

/// With more than this, a multiprocessor would hold too few threads.
const MAX_BYTES_PER_THREAD: u64 = 640;

/// The shared memory that a block has left for the arrays of one loop's teams.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    /// The teams in a block.
    pub teams: u64,
    bytes: u64,
}

impl Allowance {
    pub fn new(shape: Shape, block: u64, bytes: u64) -> Self {
        let teams = match shape {
            Shape::Tile(lanes) => block / lanes,
            Shape::Block => 1,
            Shape::Cluster(_) | Shape::Grid => return Self::default(),
        };
        Self {
            teams,
            bytes: bytes.min(block * MAX_BYTES_PER_THREAD),
        }
    }

    /// If an array of so many elements of this size fits, gives the bytes that it takes of a block.
    pub fn take(&mut self, len: &Formula, size: u64, classes: &Classes) -> Option<u64> {
        let each = most(len, classes)?.checked_mul(size)?.max(1);
        let each = each.checked_next_multiple_of(Placement::ALIGNMENT)?;
        let bytes = each.checked_mul(self.teams).filter(|&bytes| bytes > 0)?;
        self.bytes = self.bytes.checked_sub(bytes)?;
        Some(bytes)
    }
}

/// What the arrays of a team's code take of an allowance.
pub struct Tally<'a> {
    pub lengths: &'a Lengths,
    pub classes: &'a Classes,
    pub symbols: &'a Symbols,
    pub arrays: usize,
}

impl Tally<'_> {
    /// The bytes that a team of this size would take, if it had a block to itself.
    pub fn of_one_team(&self, list: &[Stmt], threads: u64) -> u64 {
        let mut allowance = Allowance::new(Shape::Block, threads, u64::MAX);
        Tally { ..*self }.list(list, threads, &mut allowance)
    }

    /// Gives the bytes. The arrays that belong to one thread are left out.
    pub fn list(&mut self, list: &[Stmt], block: u64, allowance: &mut Allowance) -> u64 {
        let mut bytes = 0;
        for stmt in list.iter().filter(|stmt| stmt.team_loop().is_none()) {
            if let Some(&TeamOp::Scratch { region, len }) = team_op(stmt)
                && !self.symbols.is_called_by_library(stmt.site)
                && let Some(threads) = block.checked_div(allowance.teams)
                && let Some(len) = self.lengths.room_for(len, &Size::Number(threads))
                && let Some(taken) =
                    allowance.take(&len, self.symbols.regions[region].size, self.classes)
            {
                self.arrays += 1;
                bytes += taken;
            }
            for inner in stmt.lists() {
                bytes += self.list(inner, block, allowance);
            }
        }
        bytes
    }
}

/// No launch of the class gives the formula a greater value.
fn most(size: &Formula, classes: &Classes) -> Option<u64> {
    if let Some(span) = classes.span(Some(size)).filter(|it| it.most < u64::MAX) {
        return Some(span.most);
    }
    let Size::Operation(op, operands) = size else {
        return None;
    };
    let left = most(&operands[0], classes);
    let right = operands.get(1).and_then(|right| most(right, classes));
    match op {
        SizeOp::Add | SizeOp::Mul | SizeOp::Max | SizeOp::Shl => op.apply(left?, right?),
        SizeOp::Min | SizeOp::Rem => left.into_iter().chain(right).min(),
        SizeOp::Sub | SizeOp::Div | SizeOp::DivCeil | SizeOp::Shr => match operands[1] {
            Size::Number(number) => op.apply(left?, number),
            _ => left,
        },
        SizeOp::NextPowerOfTwo => left?.checked_next_power_of_two(),
    }
}
