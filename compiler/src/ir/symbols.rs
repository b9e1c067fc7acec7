//! A kernel, and the tables that its statements refer to.

use std::{cmp::Reverse, collections::BTreeSet};

use la_arena::Arena;
use rustc_hash::FxHashMap;
use wr_abi::{Dim3, Scalar};
use wr_grammar::{Span, ast::BinaryOp};

use super::{
    op::{Op, UnaryOp},
    operand::{Class, Operand, Site},
    region::{Region, RegionId, Space},
    stmt::{Label, Stmt, StmtId, StmtKind, walk},
    team::TeamLoop,
};
use crate::{builtins::Math, typed::InstanceId};

/// The most operations in a kernel, with every call inlined.
pub const MAX_OPERATIONS: usize = 250_000;

pub struct Kernel {
    pub span: Span,
    /// Its entry in the manifest, as far as that is known yet.
    pub entry: wr_abi::Kernel,
    pub symbols: Symbols,
    pub body: Vec<Stmt>,
}

impl Kernel {
    /// The regions whose addresses the kernel takes.
    pub fn used_regions(&self) -> BTreeSet<RegionId> {
        let mut used = BTreeSet::new();
        walk(&self.body, &mut |stmt| {
            if let Some(&Op::Address(region)) = stmt.op() {
                used.insert(region);
            }
        });
        used
    }
}

#[derive(Default)]
pub struct Symbols {
    /// The block's shape, if it is fixed.
    pub block: Option<Dim3>,
    /// Whether the grid is known to extend along x alone.
    pub has_flat_grid: bool,
    /// Whether the kernel has teams, and so a grid that is settled only once its code is chosen.
    pub has_teams: bool,
    /// Whether the host will pick that grid.
    pub has_picked_grid: bool,
    /// Whether all blocks that are meant to stay on a multiprocessor must fit its registers.
    pub shares_registers: bool,
    /// Whether a team may use [`super::Op::AtomicAddAll`].
    pub has_vector_atomics: bool,
    /// Whether arithmetic on an `f64` takes no longer than selecting one.
    pub has_fast_f64: bool,
    pub locals: Arena<Class>,
    pub regions: Arena<Region>,
    pub calls: Arena<Site>,
    /// Like a `static`, a `shared` array exists once however often its function is inlined. The key
    /// is that function, the array's name, the innermost team loop around it, and whether the
    /// library has called it.
    pub shared: FxHashMap<(InstanceId, Span, Option<TeamLoop>, bool), RegionId>,
    pub tables: FxHashMap<Vec<u8>, RegionId>,
    /// How much lowering has done, folded code included.
    pub work: usize,
    /// How many team loops lowering has met.
    pub team_loop_count: u32,
    label_count: u32,
    stmt_count: u32,
}

impl Symbols {
    pub fn new(block: Option<Dim3>) -> Self {
        Self {
            block,
            ..Self::default()
        }
    }

    pub fn label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count)
    }

    pub fn stmt_id(&mut self) -> StmtId {
        self.stmt_count += 1;
        StmtId(self.stmt_count)
    }

    /// How many statements have been made so far, including those that are gone.
    pub fn stmt_count(&self) -> u32 {
        self.stmt_count
    }

    pub fn stmt(&mut self, site: Site, kind: StmtKind) -> Stmt {
        Stmt {
            id: self.stmt_id(),
            site,
            kind,
        }
    }

    pub fn class(&self, operand: impl Into<Operand>) -> Class {
        match operand.into() {
            Operand::Local(local) => self.locals[local],
            Operand::Const(scalar, _) => Class::Scalar(scalar),
            Operand::Unused(class) => class,
        }
    }

    /// The type of an operand. A pointer counts as the integer of its size.
    pub fn scalar(&self, operand: impl Into<Operand>) -> Scalar {
        match self.class(operand) {
            Class::Scalar(scalar) => scalar,
            Class::Pointer => Scalar::U64,
        }
    }

    /// Whether an instruction may run where the source would have skipped it.
    pub fn can_speculate(&self, op: &Op) -> bool {
        match *op {
            // A guard may be all that keeps an integer divisor from being zero.
            Op::Binary {
                op: BinaryOp::Div | BinaryOp::Rem,
                right,
                ..
            } if self.scalar(right).is_integer() => {
                right.bits().is_some_and(|divisor| divisor != 0)
            }
            // An unused pointer has no address to compute with.
            Op::Unary {
                op: UnaryOp::Reinterpret,
                value,
            } => self.class(value) != Class::Pointer,
            _ => op.is_pure(),
        }
    }

    /// Whether an instruction can be speculated, and has no slow path that a stray operand could
    /// take.
    pub fn is_quick(&self, op: &Op) -> bool {
        let has_slow_path = match *op {
            Op::Binary {
                op: BinaryOp::Div | BinaryOp::Rem,
                left,
                ..
            } => self.scalar(left).is_float(),
            Op::Math { function, .. } => function == Math::Sqrt,
            _ => false,
        };
        !has_slow_path && self.can_speculate(op)
    }

    /// The calls that a site was inlined through, innermost first.
    pub fn callers(&self, site: Site) -> impl Iterator<Item = Span> {
        let calls = std::iter::successors(site.caller, |&call| self.calls[call].caller);
        calls.map(|call| self.calls[call].span)
    }

    /// Whether the site lies in a closure or a function that the library has been passed, or in
    /// what that calls. Such code runs in one thread, which is a team by itself.
    pub fn is_called_by_library(&self, site: Site) -> bool {
        let spans = std::iter::once(site.span).chain(self.callers(site));
        let mut from_own_code = spans.skip_while(|span| span.in_library());
        from_own_code.any(|span| span.in_library())
    }

    /// The places of the shared arrays if they lie one after another, and where the last one ends.
    pub fn shared_layout(&self) -> (Vec<(RegionId, u64)>, u64) {
        let mut arrays: Vec<_> = self
            .regions
            .iter()
            .filter(|(_, region)| region.space == Space::Shared)
            .collect();
        arrays.sort_by_key(|(_, region)| Reverse(region.align));
        let mut offsets = Vec::new();
        let mut end = 0u64;
        for (id, region) in arrays {
            let offset = end.next_multiple_of(region.align);
            offsets.push((id, offset));
            end = offset + region.size;
        }
        (offsets, end)
    }
}
