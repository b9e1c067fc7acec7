//! The intermediate representation of a kernel: scalar locals, and control flow as a tree.
//!
//! Every call is inlined, and every exit is a [`StmtKind::Break`]. The threads that enter a
//! statement together and leave it by its end are together again. That is the language's rule for
//! collectives, so a pass may not move one into or out of a branch or a loop.
//!
//! Most locals are *values*: they are assigned once, before every use. A *variable* is a local that
//! several [`Op::Copy`] instructions assign. It stands where SSA form would have a phi.

mod builder;
mod duplicate;
mod fold;
mod op;
mod operand;
mod print;
mod query;
mod region;
mod scopes;
mod stmt;
mod symbols;
mod team;
mod validate;

pub use wr_grammar::ast::BinaryOp;

pub use self::{
    builder::Builder,
    duplicate::{Duplicator, Renaming},
    op::{
        AccumulatorOp, AccumulatorStep, AtomicOp, Bounds, Check, CollectiveOp, Element, Fault,
        Group, Guard, Id, Mask, Op, Shape, ShuffleMode, UnaryOp, View, WarpOp,
    },
    operand::{Class, FULL_MASK, Local, Operand, Site, Value, WARP_LEVELS},
    region::{Region, RegionId, Space},
    scopes::Scopes,
    stmt::{
        CountedLoop, Instr, Label, Range, Stmt, StmtId, StmtKind, always_leaves, any_instr,
        any_stmt, assigned_in, exit_labels, has_exits, instrs, size, walk, walk_mut,
    },
    symbols::{Kernel, MAX_OPERATIONS, Symbols},
    team::{Combiner, Fold, TeamLoop, TeamOp},
    validate::validate,
};
pub use crate::builtins::LoopKind;
