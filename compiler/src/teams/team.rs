//! The threads of a team as the code sees them, and their collectives.

use wr_abi::{Scalar, Size, SizeOp};

use super::{
    layout::{Layout, Shape, WARP},
    lengths::{Formula, formula, thread_count},
    monoid::{Among, Monoid},
};
use crate::{
    builtins::{CollectiveKind, LangItem},
    expand::{Expanded, Expander},
    ir::{self, BinaryOp, Builder, Id, Op, Operand, Stmt, StmtKind, Value},
    lower,
    types::{Type, USIZE},
};

pub struct Team {
    pub layout: Layout,
    /// The threads of a block.
    pub block: u64,
    /// This thread's number in the team, and how many there are.
    pub rank: Operand,
    pub size: Operand,
    /// The team's number in the grid, and how many there are.
    pub index: Operand,
    pub count: Operand,
    /// Where it has several blocks, the prelude's `__Blocks` for them.
    pub blocks: Value,
}

impl Team {
    pub fn new(layout: Layout, block: u64, blocks: Value, code: &mut Builder) -> Self {
        let size = match layout.shape {
            Shape::Tile(lanes) => lanes,
            Shape::Block => block,
            Shape::Cluster(blocks) => blocks * block,
            Shape::Grid => {
                return Self {
                    layout,
                    block,
                    rank: code.id(Id::Global),
                    size: code.id(Id::GlobalSize),
                    index: Operand::usize(0),
                    count: Operand::usize(1),
                    blocks,
                };
            }
        };
        // Blocks are counted where that can be done, which shows that a block shares the number.
        let (own, all, each) = match layout.shape {
            Shape::Tile(_) => (Id::Global, Id::GlobalSize, size),
            _ => (Id::Block, Id::BlockCount, size / block),
        };
        let [index, count] = [own, all].map(|id| {
            let id = code.id(id);
            code.binary(BinaryOp::Div, id, Operand::usize(each))
        });
        let id = code.id(if size > block { Id::Global } else { Id::Thread });
        Self {
            layout,
            block,
            rank: code.binary(BinaryOp::Rem, id, Operand::usize(size)),
            size: Operand::usize(size),
            index,
            count,
            blocks,
        }
    }

    /// [`Self::size`] and [`Self::count`], for a host.
    pub fn formulas(&self) -> (Formula, Formula) {
        let threads = thread_count(self.block);
        match self.size.bits() {
            Some(size) => {
                let count = formula(SizeOp::Div, threads, Size::Number(size));
                (Size::Number(size), count)
            }
            None => (threads, Size::Number(1)),
        }
    }

    pub fn has_several_blocks(&self) -> bool {
        matches!(self.layout.shape, Shape::Cluster(_) | Shape::Grid)
    }

    pub fn is_one_thread(&self) -> bool {
        self.layout.shape == Shape::Tile(1)
    }

    /// The widest collective that lies within the team.
    pub fn among(&self) -> Among {
        match self.layout.shape {
            Shape::Tile(lanes) => Among::Tile(lanes),
            _ => Among::Block,
        }
    }

    pub fn is_leader(&self, code: &mut Builder) -> Operand {
        code.binary(BinaryOp::Eq, self.rank, Operand::usize(0))
    }

    /// The same code, in which a warp collective acts on the team's own lanes.
    pub fn apart(&self, body: Vec<Stmt>, code: &mut Builder) -> Vec<Stmt> {
        let is_of_source = |op: &Op| op.collective().is_some_and(|op| !op.is_internal);
        let lanes = match self.layout.shape {
            Shape::Tile(lanes @ ..WARP) if ir::any_instr(&body, is_of_source) => lanes,
            _ => return body,
        };
        code.nested(|code| {
            let lane = code.id(Id::Lane);
            let tile = code.binary(BinaryOp::Div, lane, Operand::usize(lanes));
            code.push(StmtKind::Partition {
                key: vec![tile],
                key_type: USIZE,
                body,
            });
        })
    }

    pub fn reduce(&self, monoid: &Monoid, value: Value, expander: &mut Expander) -> Expanded {
        if self.is_one_thread() {
            return Ok(value);
        }
        let total = monoid.reduce(self.among(), value, expander);
        if !self.has_several_blocks() {
            return Ok(total);
        }
        self.exchange(LangItem::ReduceBlocks, monoid, &[&total], expander)
    }

    /// Calls an item that takes these values, the neutral one and the blocks.
    pub fn exchange(
        &self,
        item: LangItem,
        monoid: &Monoid,
        values: &[&[Operand]],
        expander: &mut Expander,
    ) -> Expanded {
        let generics = [monoid.ty.clone(), Type::Const(monoid.ty.word_count())];
        let args = [values, &[&monoid.neutral, &self.blocks]].concat();
        expander.call(item, &generics, Some(monoid.operator), &args)
    }

    /// The leader's value.
    pub fn broadcast(&self, ty: &Type, value: Value, expander: &mut Expander) -> Expanded {
        if self.is_one_thread() || value.is_empty() {
            return Ok(value);
        }
        if self.has_several_blocks() {
            let generics = [ty.clone(), Type::Const(ty.word_count())];
            let args = [&value[..], &self.blocks];
            return expander.call(LangItem::BroadcastBlocks, &generics, None, &args);
        }
        let classes = lower::classes(ty);
        let op = self.among().collective(
            CollectiveKind::Broadcast,
            vec![ty.clone()],
            None,
            vec![value],
        );
        Ok(expander.code.instr(op, &classes))
    }

    pub fn sync(&self, expander: &mut Expander) -> Expanded<()> {
        if self.has_several_blocks() {
            expander.call(LangItem::SyncBlocks, &[], None, &[&self.blocks])?;
        } else if !self.is_one_thread() {
            let op = self
                .among()
                .collective(CollectiveKind::Sync, Vec::new(), None, Vec::new());
            expander.code.effect(op);
        }
        Ok(())
    }
}

/// The number of this warp in a grid of whole warps. From a shuffle, ptxas can tell that all lanes
/// share it. It then keeps what follows from it in the warp's own registers, and tests no branch on
/// that for divergence.
pub fn warp_in_grid(block: u64, code: &mut Builder) -> Operand {
    let thread = code.id(Id::Thread);
    let warp = code.binary(BinaryOp::Div, thread, Operand::usize(WARP));
    let own = vec![code.cast(warp, Scalar::U32)];
    let generics = vec![Type::Scalar(Scalar::U32)];
    let op = Among::Tile(WARP).collective(CollectiveKind::Broadcast, generics, None, vec![own]);
    let shared = code.value(op, Scalar::U32);
    let shared = code.cast(shared, Scalar::Usize);
    let warps = Operand::usize(block / WARP);
    // The remainder changes nothing, and keeps the bounds of the number known.
    let in_block = code.binary(BinaryOp::Rem, shared, warps);
    let block = code.id(Id::Block);
    let earlier = code.mul(block, warps);
    code.add(earlier, in_block)
}

/// The type of a block's part of the workspace, through which a grid's blocks exchange values of so
/// many words. It has a cell for each word in each of the prelude's turns, and room for a counter.
pub fn cells_of_a_block(words: u64) -> wr_abi::Type {
    const TURNS: u64 = 8;
    wr_abi::Type::Array(Box::new(Scalar::U64.into()), TURNS * words + 1)
}
