//! The prelude's functions that the compiler calls.

use strum::{EnumIter, IntoStaticStr};

/// The prelude's name for each is `__` and its own in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case", prefix = "__")]
pub enum LangItem {
    // The warp collectives that take no operator.
    Activemask,
    Ballot,
    Any,
    All,
    MatchAny,
    LaneRank,
    WarpLeader,
    Broadcast,
    Shuffle,
    ShuffleDown,
    ShuffleUp,
    ShuffleXor,
    SyncWarp,

    // The algorithms for a warp's reductions and scans.
    Redux,
    ReduceOrdered,
    ReduceHolder,
    ReduceButterfly,
    ReduceMany,
    ReduceRelayed,
    ReduceTree,
    ScanWhole,
    ScanTree,
    ExclusivePrefix,

    // The block collectives.
    WholeBlockLeader,
    BlockLeader,
    BlockBroadcast,
    BlockReduce,
    BlockReduceMany,
    BlockScan,
    BlockScanExclusive,
    RakedReduce,
    RakedScan,
    RakedScanExclusive,

    // A `Reduce` parameter.
    StartReduce,
    Push,
    StartClimb,
    Collects,
    ClimbOn,
    Offer,
    OfferMany,
    Publish,
    PublishMany,
    Collect,
    CollectMany,

    // A `Scatter` parameter.
    StartScatter,
    PushScatter,
    EndScatter,
    CombineAt,

    // Teams.
    Join,
    StartCluster,
    ReduceBlocks,
    BroadcastBlocks,
    ScanWarps,
    Post,
    ScanBlocks,
    EndScanBlocks,
    SyncBlocks,
    LeaveBlocks,
    ClearCells,
    Stage,
    AwaitStaged,
    ReleaseStaged,
    StartColumns,
    SetResult,
    FoldColumns,

    // Arithmetic that a GPU lacks.
    Remainder,
    IntegerToBf16,
    HalfFma,
    ToFp8,
    FromFp8,
    HalfSwap,
    HalfCas,
}

impl LangItem {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[test]
fn the_prelude_has_every_item() {
    use strum::IntoEnumIterator;

    use crate::{Source, diagnostic::Diagnostics, program::Program, syntax::Syntax};

    // These two words bring in the optional files that the compiler calls.
    let source = Source::new("words.wr", "fn par() {} struct Scatter { unused: u8 }");
    let diagnostics = Diagnostics::default();
    let syntax = Syntax::parse(&source, &[], &diagnostics).unwrap();
    let program = Program::check(&source, &syntax, Default::default(), &diagnostics);
    for item in LangItem::iter() {
        assert!(program.prelude_function(item.name()).is_some(), "{item:?}");
    }
}
