//! Gathers what the loops of one team ask of it.

use itertools::Itertools;
use wr_abi::Placement;

use super::{
    classes::Classes,
    lengths::{Formula, Lengths},
    nest::{self, Nest},
    streams::{Accesses, Addresses, Stream, Track, Writes},
};
use crate::{
    analysis::{Atom, Origin},
    builtins::Scope,
    ir::{self, LoopKind, Op, Space, Stmt, StmtKind, Symbols, TeamOp},
};

/// The most statements in a chunk, and in a batch of several rounds.
const MAX_CHUNK_SIZE: u64 = 4096;
const MAX_BATCH_SIZE: u64 = 1024;
const MAX_LIGHT_SIZE: u64 = 128;
const MAX_BATCH: u64 = 16;
const MAX_LOADS_IN_BATCH: u64 = 32;

pub struct Leaf {
    pub accesses: Accesses,
    /// The number of its trips, and the length of its last axis, where a host can know those.
    pub trips: Option<Formula>,
    pub last_axis: Option<Formula>,
    pub has_several_axes: bool,
    /// The statements of one trip.
    pub size: u64,
    /// Why a thread should not take neighbouring trips, if it should not.
    pub against_chunks: Option<&'static str>,
    /// Whether a thread should finish each trip before it starts on the next.
    pub is_long: bool,
    /// The words that a trip pushes to columns.
    pub pushed_words: u64,
    /// Whether it is so much shorter than another that its loads do not count.
    pub is_brief: bool,
}

impl Leaf {
    pub fn of(nest: &Nest, addresses: &Addresses, lengths: &Lengths, symbols: &Symbols) -> Self {
        let accesses = addresses.accesses(nest, symbols);
        let has = |test: fn(&Op) -> bool| ir::any_instr(nest.body, test);
        let is_uneven_loop = |stmt: &Stmt| {
            let is_uneven = match stmt.kind {
                StmtKind::For(_) => stmt.operands().iter().any(|&it| accesses.varies(it)),
                StmtKind::Loop(_) => true,
                _ => false,
            };
            let is_far = |op: &Op| {
                let origins = op
                    .loads_from()
                    .into_iter()
                    .flat_map(|it| addresses.origins.get(it));
                origins
                    .into_iter()
                    .any(|origin| matches!(origin, Origin::Param { .. }))
            };
            is_uneven && stmt.lists().any(|body| ir::any_instr(body, is_far))
        };
        let has_scratch = has(|op| matches!(op.team(), Some(TeamOp::Scratch { .. })));
        let long_trip = if has_scratch {
            Some("a trip has a `scratch` array")
        } else if has(|op| matches!(op, Op::Fence)) {
            Some("a trip has a fence")
        } else if ir::any_stmt(nest.body, is_uneven_loop) {
            Some("a trip loads in a loop whose length differs from trip to trip")
        } else {
            None
        };
        let adds_chunks = accesses.streams.iter().any(|stream| stream.is_addition);
        let has_atomics = has(|op| matches!(op, Op::Atomic { .. })) && !adds_chunks;
        let has_loop = ir::any_stmt(nest.body, |stmt| matches!(stmt.kind, StmtKind::For(_)));

        let ops = ir::instrs(nest.body).into_iter();
        let pushes = ops.filter_map(|(instr, _)| match instr.op.team()? {
            TeamOp::PushColumn { handle, value, .. } => Some((handle, value)),
            _ => None,
        });
        let pushed = pushes.unique_by(|&(handle, _)| handle).flat_map(|it| it.1);
        Self {
            trips: lengths.of_axes(&nest.axes),
            last_axis: lengths.of_axis(nest.last_axis()),
            has_several_axes: nest.axes.len() > 1,
            size: ir::size(nest.body).max(1) as u64,
            against_chunks: long_trip.or(has_atomics.then_some("a trip has an atomic")),
            is_long: long_trip.is_some() || has_loop,
            pushed_words: pushed
                .map(|&it| symbols.scalar(it).size().div_ceil(4))
                .sum(),
            is_brief: false,
            accesses,
        }
    }

    pub fn loads(&self) -> impl Iterator<Item = &Stream> {
        self.accesses.streams.iter().filter(|it| !it.is_store)
    }

    /// The most trips in a chunk that do not make the code too long.
    pub fn widest_affordable(&self) -> u64 {
        MAX_CHUNK_SIZE / self.size
    }

    /// Whether it takes many registers only for the loads of a batch.
    pub fn is_light(&self) -> bool {
        !self.is_long && self.size <= MAX_LIGHT_SIZE
    }

    /// The bytes that one trip loads for itself.
    pub fn loaded_bytes(&self) -> u64 {
        let streams = self.loads().map(|stream| stream.track.record);
        let strays = self.accesses.strays.iter().map(|it| it.loaded_bytes);
        streams.chain(strays).sum()
    }

    /// The rounds of a batch that has about so many bytes on their way to each thread.
    pub fn batch(&self, width: u64, bytes_in_flight: u64) -> u64 {
        if self.is_long {
            return 1;
        }
        let wanted = bytes_in_flight / (width * self.loaded_bytes().max(2));
        // A stencil loads its neighbours from the cache, but they take registers all the same.
        let loads = self.loads().count().max(1) as u64;
        let origins = self.loads().unique_by(|it| it.track.origin).count().max(1) as u64;
        let wanted = (wanted.max(1) * loads / origins)
            .min(MAX_LOADS_IN_BATCH / loads)
            .max(wanted);
        let affordable = MAX_BATCH_SIZE / (width * self.size);
        1 << wanted.min(affordable).clamp(1, MAX_BATCH).ilog2()
    }
}

/// The leaves of one team, and what else it does.
pub struct Survey {
    pub leaves: Vec<Leaf>,
    /// The tracks that a later leaf loads again, and of which a copy stays right.
    pub reused: Vec<Track>,
    pub has_scan: bool,
    /// The bytes of the `shared` arrays that it declares.
    pub shared_bytes: u64,
}

impl Survey {
    /// `list` is the team's code. At the top of a kernel, the loops that split are no leaves.
    pub fn of(
        list: &[Stmt],
        is_top: bool,
        addresses: &Addresses,
        lengths: &Lengths,
        symbols: &Symbols,
    ) -> Self {
        let nests = Nest::all_in(list);
        let has_scan = nests.iter().any(|nest| nest.mark.kind == LoopKind::Scan);
        let leaves = nests.iter().filter(|nest| !(is_top && nest.is_split()));
        let leaves = leaves.map(|nest| Leaf::of(nest, addresses, lengths, symbols));
        let regions = ir::instrs(list)
            .into_iter()
            .filter_map(|(instr, _)| match instr.op {
                Op::Address(region) => Some(region),
                _ => None,
            });
        let regions = regions.unique().map(|region| &symbols.regions[region]);
        let shared = regions.filter(|region| region.space == Space::Shared);
        let mut survey = Self {
            leaves: leaves.collect(),
            reused: Vec::new(),
            has_scan,
            shared_bytes: shared.map(|region| region.size).sum(),
        };
        if !is_top {
            survey.find_reuse(list, addresses);
        }
        survey
    }

    fn find_reuse(&mut self, list: &[Stmt], addresses: &Addresses) {
        let writes = Writes::of(list, &addresses.origins);
        let plain_leaves = || self.leaves.iter().filter(|leaf| !leaf.has_several_axes);
        let streams = || plain_leaves().flat_map(|leaf| &leaf.accesses.streams);
        let mut stable = Vec::new();
        let mut reused = Vec::new();
        for leaf in plain_leaves() {
            for Stream { track, .. } in leaf.loads() {
                if stable.contains(track) && !reused.contains(track) {
                    reused.push(track.clone());
                }
            }
            for stream in leaf.accesses.streams.iter().filter(|it| it.is_certain) {
                if !stable.contains(&stream.track) && writes.spare(&stream.track, streams()) {
                    stable.push(stream.track.clone());
                }
            }
        }
        self.reused = reused;
    }

    pub fn pushes_columns(&self) -> bool {
        self.leaves.iter().any(|leaf| leaf.pushed_words > 0)
    }

    /// The trips of a chunk, where the lengths allow.
    pub fn widest_chunk(&self) -> u64 {
        let streams = self.leaves.iter().flat_map(|leaf| &leaf.accesses.streams);
        let largest = streams.map(|stream| stream.track.record).max();
        let mut width = Placement::ALIGNMENT / largest.unwrap_or(Placement::ALIGNMENT);
        for leaf in &self.leaves {
            width = match leaf.against_chunks {
                Some(_) => 1,
                None => width.min(leaf.widest_affordable()),
            };
        }
        1 << width.max(1).ilog2()
    }

    /// The tracks that are worth keeping between the leaves. What all teams read alike, such as
    /// weights, is at hand in the cache.
    pub fn own_reused(&self) -> impl Iterator<Item = &Track> {
        self.reused.iter().filter(|track| differs_by_team(track))
    }

    /// Their bytes for each index.
    pub fn reused_bytes(&self) -> u64 {
        self.own_reused().map(|track| track.record).sum()
    }

    /// Whether the leaves load no stream but those.
    pub fn holds_all_loads(&self) -> bool {
        let mut loads = self.leaves.iter().flat_map(Leaf::loads);
        loads.all(|stream| self.own_reused().contains(&stream.track))
    }

    /// The bytes for each index that the hungriest leaf loads for its own team.
    pub fn loaded_bytes(&self) -> u64 {
        let of_leaf = |leaf: &Leaf| {
            let common = leaf.loads().filter(|it| !differs_by_team(&it.track));
            leaf.loaded_bytes() - common.map(|it| it.track.record).sum::<u64>()
        };
        let longer = self.leaves.iter().filter(|leaf| !leaf.is_brief);
        longer.map(of_leaf).max().unwrap_or(0)
    }

    pub fn mark_brief_leaves(&mut self, classes: &Classes) {
        let most_of = |leaf: &Leaf| Some(classes.span(leaf.trips.as_ref())?.most);
        let longest = self.leaves.iter().filter_map(most_of).max().unwrap_or(0);
        for leaf in &mut self.leaves {
            leaf.is_brief = most_of(leaf).is_some_and(|most| most <= longest / 4);
        }
    }
}

pub fn differs_by_team(track: &Track) -> bool {
    let is_argument = matches!(track.origin, Origin::Param { .. });
    is_argument && track.start.atoms().any(|it| matches!(it, Atom::Local(_)))
}

/// Whether the blocks of a grid must wait for one another in a statement at the top of a kernel.
pub fn spans_grid(stmt: &Stmt) -> bool {
    if let Some(nest) = Nest::of(stmt) {
        return nest.mark.kind != LoopKind::Par || ir::any_stmt(nest.body, nest::is_column_push);
    }
    let collective = stmt.op().and_then(Op::collective);
    collective.is_some_and(|op| op.collective.scope == Scope::Team)
        || matches!(
            nest::team_op(stmt),
            Some(TeamOp::Total { .. } | TeamOp::Fold(_))
        )
        || stmt.lists().flatten().any(spans_grid)
}
