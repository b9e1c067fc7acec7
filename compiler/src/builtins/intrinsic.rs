//! The prelude's functions that become one or a few instructions of the IR.

use strum::EnumString;

use super::operator::BuiltInOperator;

/// Each is named as in the prelude, less any leading `__`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Intrinsic {
    ThreadId,
    BlockId,
    BlockCount,
    GlobalSize,
    GlobalId,
    LaneId,
    ThreadIdx,
    BlockDim,
    BlockIdx,
    GridDim,
    TeamRank,
    TeamSize,
    TeamIsGrid,
    SizeOf,
    IsFloat,
    FastMath,
    /// Any of the operators that work scalar by scalar, under its own name.
    #[strum(disabled)]
    Operator(BuiltInOperator),
    ToBits,
    FromBits,
    SameBits,
    ToWords,
    FromWords,
    Convert,
    Load,
    Store,
    AddressOf,
    Opaque,
    Fence,
    AtomicLoad,
    Acquire,
    AtomicSwap,
    AtomicCas,
    AtomicWordCas,
    AtomicAnd,
    AtomicOr,
    AtomicXor,
    AtomicAdd,
    AtomicMin,
    AtomicMax,
    Vote,
    VoteAny,
    Match,
    ShflIdx,
    ShflClamped,
    ShflBfly,
    ShflDown,
    Redux,
    SyncWarp,
    Barrier,
    BlockAny,
    ClusterBarrier,
    ClusterStore,
    CopyAsync,
    AwaitCopies,
    KeepRolled,
}
