//! The instructions.
//!
//! Arithmetic follows the language's number rules, so it is defined for all operands. The one
//! exception is an integer division, whose divisor must have been checked.

use std::rc::Rc;

use smallvec::SmallVec;
use wr_abi::FaultKind;
use wr_grammar::{Span, ast::BinaryOp};

use super::{
    operand::{Operand, Site, Value, WARP_LEVELS},
    region::RegionId,
    team::TeamOp,
};
use crate::{
    builtins::{Collective, Math},
    typed::InstanceId,
    types::Type,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Copy(Operand),
    Unary {
        op: UnaryOp,
        value: Operand,
    },
    /// Never `&&` or `||`. A shift's count is a `u32`.
    Binary {
        op: BinaryOp,
        left: Operand,
        right: Operand,
    },
    Math {
        function: Math,
        args: SmallVec<[Operand; 3]>,
    },
    Select {
        condition: Operand,
        then: Operand,
        otherwise: Operand,
    },
    /// Two halves as one `u32`, which lets one instruction round both.
    PackHalves {
        low: Operand,
        high: Operand,
    },
    /// A loop's counter in the next trip. Where that trip runs, the sum has not wrapped.
    NextTrip {
        counter: Operand,
        step: Operand,
    },
    Id(Id),
    /// The `part`th operand of a kernel's parameter.
    Param {
        index: usize,
        part: usize,
    },

    Address(RegionId),
    Offset {
        pointer: Operand,
        bytes: u64,
    },
    /// The address of an element. Whatever uses that address depends on its check.
    Element(Element),
    /// Several results lie one after another, and together are aligned to their size.
    Load {
        pointer: Operand,
    },
    /// The values lie as the results of a load do.
    Store {
        pointer: Operand,
        values: SmallVec<[Operand; 1]>,
    },
    /// The language's `load`.
    LoadGroup {
        group: Box<Group>,
        fill: Value,
    },
    /// The language's `store`.
    StoreGroup {
        group: Box<Group>,
        values: Value,
    },
    /// A compare-and-swap takes the expected value and the new one.
    Atomic {
        op: AtomicOp,
        pointer: Operand,
        values: SmallVec<[Operand; 2]>,
    },
    /// Atomic additions of floats to global memory. They lie as the values of a store do.
    AtomicAddAll {
        pointer: Operand,
        values: Value,
    },
    Fence,
    /// Asks for global memory to be brought into the cache that all multiprocessors share.
    Prefetch {
        pointer: Operand,
    },
    /// Starts to copy 16 aligned bytes from global to shared memory.
    CopyAsync {
        to: Operand,
        from: Operand,
    },
    /// Waits for the thread's own copies.
    AwaitCopies,
    /// An atomic store of a `u64` to this place in the shared memory of a block of the cluster.
    ClusterStore {
        pointer: Operand,
        block: Operand,
        word: Operand,
    },
    /// Takes pointers to a C format and to its arguments.
    Print {
        format: Operand,
        arguments: Operand,
    },

    Check(Box<Check>),
    /// Several checks behind one branch. `ok` is true exactly if all of them pass.
    CheckAll {
        ok: Operand,
        checks: Vec<Check>,
    },

    Team(Box<TeamOp>),
    Accumulator(Box<AccumulatorOp>),
    Collective(Box<CollectiveOp>),
    /// A PTX instruction for the lanes in `mask`.
    Warp {
        op: WarpOp,
        mask: Operand,
    },
    /// Tells the emulator which collective follows. `who` is the mask of a warp collective, and for
    /// a block collective whether this thread takes part.
    Announce {
        collective: Collective,
        who: Operand,
    },
    Barrier,
    /// A barrier for all threads of the cluster. One that orders no memory needs PTX 8.0.
    ClusterBarrier {
        orders_memory: bool,
    },
    /// A barrier that tells whether the condition holds in any thread.
    BlockAny {
        condition: Operand,
    },
    /// Directly in a loop's body: keeps ptxas from unrolling that loop.
    KeepRolled,
    /// Keeps LLVM from routing control around a join.
    Rejoin,
    /// Has a `u32` computed by here, and not only where it is used.
    Pin {
        word: Operand,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum UnaryOp {
    Negate,
    Not,
    /// The language's `as`, to the type of the result.
    Cast,
    /// The same bits, as the type of the result.
    Reinterpret,
    /// A copy of a value that all threads of the block are known to share.
    Uniform,
    /// A copy of a `bool`, or of an integer of 32 or 64 bits, that LLVM cannot see through.
    Opaque,
}

/// A `usize` that describes the thread or the launch. The number is an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    Thread,
    Global,
    Lane,
    Block,
    BlockCount,
    GlobalSize,
    ThreadIdx(usize),
    BlockDim(usize),
    BlockIdx(usize),
    GridDim(usize),
}

impl Id {
    pub fn differs_by_thread(self) -> bool {
        matches!(
            self,
            Self::Thread | Self::Global | Self::Lane | Self::ThreadIdx(_)
        )
    }
}

/// An array or a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub start: Operand,
    /// A `usize`.
    pub len: Operand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub view: View,
    /// A `usize`, in which a negative index is huge.
    pub index: Operand,
    /// The size of an element in bytes.
    pub stride: u64,
    pub bounds: Bounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bounds {
    /// The launch fails unless the index is below the length. `signed` says how to report it.
    Checked { signed: bool },
    /// A pass has shown that the index is below the length.
    Proven,
    /// The source says `unchecked`.
    Unchecked,
}

impl Element {
    pub fn is_checked(&self) -> bool {
        matches!(self.bounds, Bounds::Checked { .. })
    }
}

/// Neighbouring elements from `index` on, some of which may lie past the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    pub view: View,
    pub index: Operand,
    pub element: wr_abi::Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum AtomicOp {
    Load,
    /// A `Load` that orders later accesses. Passes do not know that, so a barrier must follow it.
    Acquire,
    Swap,
    Cas,
    /// A `Cas` of the aligned `u32` around a half. It must leave the other half as it is.
    WordCas,
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// Fails the launch unless `ok` is true.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    pub ok: Operand,
    pub fault: Fault,
    /// The place that the host's message names.
    pub span: Span,
}

/// Why a launch fails. The operands are `usize`s for the host's message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Index {
        index: Operand,
        len: Operand,
        signed: bool,
    },
    Range {
        start: Operand,
        end: Operand,
        len: Operand,
        signed: bool,
        inclusive: bool,
    },
    DivisionByZero,
    Step {
        step: Operand,
    },
    Assert {
        message: Rc<str>,
    },
    /// An axis lacks the length in its tensor's type. Passes treat this as an `assert`.
    Length {
        declared: Operand,
        len: Operand,
        message: Rc<str>,
    },
}

impl Fault {
    /// The fault as the manifest describes it, and the values for the fault record.
    pub fn for_host(&self) -> (FaultKind, Vec<Operand>) {
        match *self {
            Self::Index { index, len, signed } => (FaultKind::Index { signed }, vec![index, len]),
            Self::Range {
                start,
                end,
                len,
                signed,
                inclusive,
            } => (
                FaultKind::Range { signed, inclusive },
                vec![start, end, len],
            ),
            Self::DivisionByZero => (FaultKind::DivisionByZero, Vec::new()),
            Self::Step { step } => (FaultKind::Step, vec![step]),
            Self::Assert { ref message } => (
                FaultKind::Assert {
                    message: message.to_string(),
                    lengths: false,
                },
                Vec::new(),
            ),
            Self::Length {
                declared,
                len,
                ref message,
            } => (
                FaultKind::Assert {
                    message: message.to_string(),
                    lengths: true,
                },
                vec![declared, len],
            ),
        }
    }
}

/// A step in the life of a thread's part of a `Reduce` or of a `Scatter`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccumulatorOp {
    pub step: AccumulatorStep,
    /// Points to the thread's running total.
    pub state: Operand,
    /// The type of the values.
    pub ty: Type,
    pub operator: InstanceId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AccumulatorStep {
    /// `param` is the position of the `Reduce` among the kernel's parameters.
    Start {
        param: usize,
    },
    Push {
        value: Value,
    },
    /// `workspace` is the position of its workspace.
    Finish {
        param: usize,
        workspace: usize,
    },
    /// For a `Scatter`, the state is its buffer. If no stride is negative, all of its numbers lie
    /// among the first `span` from there.
    OpenScatter {
        param: usize,
        span: Operand,
    },
    /// A push to the element that the state points to.
    Scatter {
        value: Operand,
    },
}

impl AccumulatorStep {
    pub fn is_push(&self) -> bool {
        matches!(self, Self::Push { .. } | Self::Scatter { .. })
    }
}

/// A collective as the source wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CollectiveOp {
    pub collective: Collective,
    pub generics: Vec<Type>,
    pub operator: Option<InstanceId>,
    /// One for each parameter but the operator.
    pub args: Vec<Value>,
    /// Set by a skeleton, which brings threads here that do not take part.
    pub guard: Option<Guard>,
    /// The conditions that the guard stands for, to explain it.
    pub conditions: Vec<Site>,
    /// For a team's collective: it acts on aligned tiles of `2^n` lanes, and all lanes of a tile
    /// that has one here are known to be here.
    pub whole_tiles: Option<u32>,
    /// Set by the `masks` stage for a warp collective.
    pub mask: Option<Mask>,
    /// Whether the compiler added it, so that traces and explanations leave it out.
    pub is_internal: bool,
    /// Whether it is a skeleton's vote on whether any lane is on.
    pub finds_idle_warp: bool,
}

impl CollectiveOp {
    pub fn new(
        collective: Collective,
        generics: Vec<Type>,
        operator: Option<InstanceId>,
        args: Vec<Value>,
    ) -> Self {
        Self {
            collective,
            generics,
            operator,
            args,
            guard: None,
            conditions: Vec::new(),
            whole_tiles: None,
            mask: None,
            is_internal: false,
            finds_idle_warp: false,
        }
    }
}

/// Which of the threads at a collective take part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// Whether this thread does.
    pub on: Operand,
    /// For a warp collective, the lanes of the whole warp that are on.
    pub lanes: Option<Operand>,
}

/// The lanes that arrive at a warp collective together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mask {
    pub lanes: Operand,
    pub shape: Shape,
    /// All its lanes lie in one aligned tile of `2^levels` lanes.
    pub levels: u32,
    /// For a tile: the lanes of all tiles, while those are sure to be at one instruction. Shuffling
    /// under this mask spares the GPU a test of which lanes share theirs.
    pub all_tiles: Option<Operand>,
    /// Its place among the explanations of the `masks` stage.
    pub explanation: usize,
}

impl Mask {
    pub fn spans_warp(self) -> bool {
        self.levels == WARP_LEVELS
    }
}

/// What is known of a mask at compile time. Each shape is a case of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    /// Every lane of the tile.
    Whole,
    /// The lanes from 0 up to some lane.
    Prefix,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WarpOp {
    /// Whether the condition holds in any lane of a full warp.
    Any {
        condition: Operand,
    },
    Vote {
        condition: Operand,
    },
    Match {
        word: Operand,
    },
    /// `lane` is a lane or a distance, as the mode says. `clamp` is PTX's operand `c`, which holds
    /// the last lane that may be read and the mask of a segment.
    Shuffle {
        mode: ShuffleMode,
        word: Operand,
        lane: Operand,
        clamp: Operand,
    },
    Redux {
        op: AtomicOp,
        word: Operand,
    },
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ShuffleMode {
    Idx,
    Down,
    Bfly,
}
