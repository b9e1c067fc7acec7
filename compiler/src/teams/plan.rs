//! Settles the shape of a kernel's launch, and a layout for each of its teams.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::{Dim3, Placement, Quantity, Requirement, Sizes, Target, Teams};
use wr_grammar::Span;

use super::{
    classes::Classes,
    columns::{MAX_FEW_ROWS, rows_of_only_loop},
    layout::{self, Layout, MAX_BLOCK, Order, Room, Shape, WARP, Wish},
    lengths::{Formula, Lengths},
    near::{Allowance, Tally},
    nest::{LoopKey, Nest},
    resident::Residents,
    streams::Addresses,
    survey::{Leaf, Survey, spans_grid},
};
use crate::{
    analysis::Ranges,
    diagnostic::Diagnostic,
    expand::has_scatter,
    ir::{self, Id, Kernel, Op, Stmt, TeamOp},
    passes::groups::words::WORD,
    rules::error_at,
};

/// The block of a kernel whose teams are no larger than a warp.
const SMALL_TEAMS_BLOCK: u64 = 128;
/// Shared memory that is left for collectives, and for what the driver takes of each block.
const SPARE_SHARED_BYTES: u64 = 8 << 10;
/// From about so many chunks on, the rows of a loop over a tuple lose little by padding.
const MIN_PADDED_ROW: u64 = 96;
/// Tiles grow until their `shared` arrays take no more than this in a block.
const MAX_SHARED_OF_TILES: u64 = 32 << 10;

pub struct Request<'a> {
    pub target: Target,
    /// A launch of the class to plan for.
    pub launch: Option<&'a Sizes>,
    /// What `#[team]` says.
    pub team: Option<(u32, Span)>,
}

pub struct Plan {
    /// It has no work and no scratch yet.
    pub launch: Teams,
    pub classes: Classes,
    pub(super) grid: Layout,
    /// Whether the width of the grid's chunks can show in a result.
    pub(super) grid_width_matters: bool,
    /// If each thread combines all rows of its columns: the number of those.
    pub few_rows: Option<Formula>,
    /// Whether a block must leave registers for the others that stay on its multiprocessor.
    pub shares_registers: bool,
    inner: FxHashMap<LoopKey, Layout>,
    /// The most words that the blocks of a team exchange at once.
    pub(super) exchanged_words: u64,
    pub(super) has_scratch: bool,
}

impl Plan {
    /// `kernel` must have been lowered for contiguous tensors, and for no launch.
    pub fn new(kernel: &mut Kernel, request: &Request) -> Result<Self, Diagnostic> {
        let mut ranges = Ranges::new(kernel, None);
        ranges.walk(&mut kernel.body, &mut |_, _| {});
        let kernel = &*kernel;
        let addresses = Addresses::of(kernel, &ranges);
        let lengths = Lengths::of(kernel);
        let survey = |list, is_top| Survey::of(list, is_top, &addresses, &lengths, &kernel.symbols);
        let grid = survey(&kernel.body, true);
        let split = Nest::all_in(&kernel.body)
            .into_iter()
            .filter(Nest::is_split)
            .collect_vec();
        let mut inner = split
            .iter()
            .map(|nest| survey(nest.body, false))
            .collect_vec();
        let mut classes = classify(&grid, &inner, request.launch);
        let few_rows = rows_of_only_loop(kernel, &lengths).filter(|rows| {
            let is_few = |launch| classes.note_most(rows, MAX_FEW_ROWS, launch);
            request.launch.is_some_and(is_few)
        });
        let has_few_rows = few_rows.is_some();
        for survey in &mut inner {
            survey.mark_brief_leaves(&classes);
        }

        let mut planner = Planner::new(kernel, request)?;
        planner.is_cooperative &= !has_few_rows;
        let with_arrays = inner.iter().filter(|it| it.shared_bytes > 0).count();
        let wishes = inner
            .iter()
            .map(|it| planner.wish(it, &classes, with_arrays))
            .collect_vec();
        let mut tally = Tally {
            lengths: &lengths,
            classes: &classes,
            symbols: &kernel.symbols,
            arrays: 0,
        };
        if grid.has_scan && split.is_empty() {
            planner.residents = Residents::FOR_SCAN;
        }
        for (nest, wish) in split.iter().zip(&wishes).filter(|_| planner.is_cooperative) {
            let bytes = tally.of_one_team(nest.body, wish.threads);
            planner.residents = planner.residents.with_scratch(wish, bytes);
        }
        let block = planner.block(&wishes);
        let threads = block.count() as u64;
        let cluster = planner.cluster(&wishes, threads)?;
        let mut layouts = FxHashMap::default();
        // The `scratch` arrays of a loop may also take the shared memory that earlier loops leave.
        let mut unused_bytes = 0;
        for (nest, wish, survey) in itertools::izip!(&split, &wishes, &inner) {
            let shape = planner.shape(wish, threads, cluster);
            let room = planner.room(split.len());
            let mut layout = wish.layout(shape, threads, room);
            let taken = layout.staged_bytes + survey.shared_bytes * (threads / wish.threads);
            unused_bytes = (unused_bytes + room.shared_bytes).saturating_sub(taken);
            let mut allowance = Allowance::new(shape, threads, unused_bytes);
            layout.scratch_bytes = tally.list(nest.body, threads, &mut allowance);
            unused_bytes -= layout.scratch_bytes;
            layouts.insert(nest.key(&kernel.symbols), layout);
        }

        let instrs = ir::instrs(&kernel.body);
        let team_ops = instrs.iter().filter_map(|(instr, _)| instr.op.team());
        let arrays = team_ops
            .filter(|op| matches!(op, TeamOp::Scratch { .. } | TeamOp::Columns { .. }))
            .count();
        let has_scratch = arrays > 0;
        let has_reduce = kernel.entry.workspace_bytes() > 0;
        let has_far_scratch = arrays > tally.arrays;
        let stays = planner.is_cooperative || has_reduce || has_far_scratch || has_scatter(kernel);
        let staged: u64 = layouts
            .values()
            .map(|layout| layout.staged_bytes + layout.scratch_bytes)
            .sum();
        let is_light = split.is_empty() && !has_reduce && grid.leaves.iter().all(Leaf::is_light);
        let grid_layout = grid_layout(&grid, &classes, threads, stays);
        Ok(Self {
            launch: Teams {
                block,
                cluster: cluster as u32,
                is_cooperative: planner.is_cooperative,
                blocks: None,
                resident: stays.then(|| planner.resident(&wishes, threads, staged)),
                scratch: None,
            },
            grid: match has_few_rows {
                true => for_few_rows(grid_layout),
                false => grid_layout,
            },
            grid_width_matters: planner.is_cooperative || has_reduce,
            few_rows,
            shares_registers: planner.is_cooperative || (stays && is_light),
            inner: layouts,
            classes,
            exchanged_words: exchanged_words(&kernel.body),
            has_scratch,
        })
    }

    /// All code of an entry has the same parameters, also where few rows leave this one unused.
    pub(super) fn has_exchange(&self) -> bool {
        self.launch.is_cooperative || self.few_rows.is_some()
    }

    pub(super) fn threads(&self) -> u64 {
        self.launch.block.count() as u64
    }

    /// A loop that the planned lowering has lost gets the plainest layout.
    pub(super) fn inner(&self, key: &LoopKey) -> Layout {
        self.inner.get(key).copied().unwrap_or(Layout {
            shape: Shape::Tile(widest_tile(self.threads())),
            width: 1,
            order: Order::Runs { batch: 1 },
            most_rounds: 0,
            staged_bytes: 0,
            scratch_bytes: 0,
        })
    }
}

fn classify(grid: &Survey, inner: &[Survey], launch: Option<&Sizes>) -> Classes {
    let mut classes = Classes::default();
    let Some(launch) = launch else {
        return classes;
    };
    let all = inner.iter().chain([grid]);
    let widest = all.map(Survey::widest_chunk).max().unwrap_or(1);
    let inner_leaves = inner.iter().flat_map(|survey| &survey.leaves);
    for len in inner_leaves.clone().filter_map(|leaf| leaf.trips.as_ref()) {
        classes.note_span(len, launch);
    }
    let tuples = grid.leaves.iter().filter(|leaf| leaf.has_several_axes);
    // Loops with equal bounds must be padded alike, and an unknown length may equal any other.
    let rows: Option<Vec<_>> = tuples.clone().map(|leaf| leaf.last_axis.as_ref()).collect();
    for len in rows.unwrap_or_default() {
        classes.note_least(len, MIN_PADDED_ROW * grid.widest_chunk() / 2, launch);
    }
    for len in inner_leaves
        .chain(tuples)
        .filter_map(|it| it.last_axis.as_ref())
    {
        classes.note_multiple(len, widest, launch);
    }
    for (axis, threads) in (0..).zip(launch.block.0) {
        let is_given = Requirement::between(Quantity::Block(axis), threads.into(), threads.into());
        classes.requirements.extend(is_given);
    }
    classes
}

fn grid_layout(survey: &Survey, classes: &Classes, block: u64, stays: bool) -> Layout {
    let width = layout::width_for_tuples(survey, classes);
    let bytes_in_flight = match stays {
        true => layout::BYTES_IN_FLIGHT_IF_RESIDENT,
        false => layout::BYTES_IN_FLIGHT,
    };
    // A short loop reaches more multiprocessors in cyclic order. A tuple divides less in runs.
    let has_tuples = survey.leaves.iter().any(|leaf| leaf.has_several_axes);
    let order = if !survey.has_scan && (stays || !has_tuples) {
        Order::Cyclic { bytes_in_flight }
    } else if block.is_multiple_of(WARP) {
        let batch = layout::common_batch(survey, width, bytes_in_flight);
        Order::Runs { batch }
    } else {
        Order::Runs { batch: 1 }
    };
    Layout {
        shape: Shape::Grid,
        width,
        order,
        most_rounds: 0,
        staged_bytes: 0,
        scratch_bytes: 0,
    }
}

/// A thread has loads enough from its rows, and narrow chunks give more threads work.
fn for_few_rows(layout: Layout) -> Layout {
    Layout {
        width: layout.width.div_ceil(Placement::ALIGNMENT / WORD),
        order: Order::Cyclic {
            bytes_in_flight: layout::BYTES_IN_FLIGHT,
        },
        ..layout
    }
}

fn exchanged_words(body: &[Stmt]) -> u64 {
    let types = ir::instrs(body)
        .into_iter()
        .filter_map(|(instr, _)| match &instr.op {
            Op::Collective(op) => op.generics.first(),
            op => op.team()?.combiner().map(|combiner| &combiner.ty),
        });
    // A total may have a flag.
    1 + types.map(|ty| ty.widened().word_count()).max().unwrap_or(0)
}

fn counts_blocks(kernel: &Kernel) -> bool {
    ir::any_instr(
        &kernel.body,
        |op| matches!(op, Op::Id(id) if !matches!(id, Id::Thread | Id::Lane)),
    )
}

/// The largest tile that no block ends within.
fn widest_tile(block: u64) -> u64 {
    1 << (block | WARP).trailing_zeros()
}

struct Planner<'a> {
    kernel: &'a Kernel,
    request: &'a Request<'a>,
    /// From `#[block]`, or from the launch.
    given_block: Option<Dim3>,
    is_cooperative: bool,
    residents: Residents,
}

impl<'a> Planner<'a> {
    fn new(kernel: &'a Kernel, request: &'a Request) -> Result<Self, Diagnostic> {
        let waiting = kernel.body.iter().find(|stmt| spans_grid(stmt));
        let arch = request.target.arch();
        if let Some(stmt) = waiting.filter(|_| arch.0 < 60) {
            let message =
                format!("this spans the grid, which needs sm_60, and the target is {arch}");
            let hint = "a `reduce`, a `scan` or a team's collective at the top of a kernel does, \
                        and so does a `Reduce` of columns; a `Reduce` of one value works everywhere";
            return Err(error_at(kernel, first_to_span_grid(stmt).site, &message).hint(hint));
        }
        let launched = request.launch.map(|sizes| sizes.block);
        // A kernel that picks work by its ids has counted on the block that any other would get.
        let counts_on_block =
            !kernel.entry.auto_grid && counts_blocks(kernel) && request.team.is_none();
        Ok(Self {
            kernel,
            request,
            given_block: kernel
                .entry
                .block
                .or(launched.filter(|&it| it != Teams::UNSETTLED))
                .or(counts_on_block.then_some(Dim3::DEFAULT_BLOCK)),
            is_cooperative: waiting.is_some(),
            residents: Residents::USUAL,
        })
    }

    /// So many teams of the kernel share its shared memory.
    fn room(&self, teams: usize) -> Room {
        let taken = self.kernel.symbols.shared_layout().1 + SPARE_SHARED_BYTES;
        // A kernel that counts its blocks would notice a grid that is rounded up to clusters.
        let may_cluster = !self.is_cooperative && !counts_blocks(self.kernel);
        Room {
            max_cluster: if may_cluster { self.max_cluster() } else { 1 },
            shared_bytes: self.request.target.max_shared().saturating_sub(taken) / teams as u64,
        }
    }

    fn max_cluster(&self) -> u64 {
        self.request.target.arch().max_cluster().into()
    }

    /// So many of the kernel's teams have `shared` arrays.
    fn wish<'s>(&self, survey: &'s Survey, classes: &Classes, with_arrays: usize) -> Wish<'s> {
        let mut wish = Wish::new(survey, classes, self.room(1));
        let block = self
            .given_block
            .map_or(self.usual_block(), |it| it.count() as u64);
        let for_copies = self.room(with_arrays.max(1)).shared_bytes;
        let most_bytes = MAX_SHARED_OF_TILES.min(survey.shared_bytes + for_copies);
        while wish.threads < block && survey.shared_bytes * (block / wish.threads) > most_bytes {
            wish.threads *= 2;
        }
        wish
    }

    fn usual_block(&self) -> u64 {
        let splits = Nest::all_in(&self.kernel.body).iter().any(Nest::is_split);
        let has_totals = self.kernel.entry.workspace_bytes() > 0 || has_scatter(self.kernel);
        if self.is_cooperative || has_totals {
            self.residents.block
        } else if splits {
            SMALL_TEAMS_BLOCK
        } else {
            Dim3::DEFAULT_BLOCK.count() as u64
        }
    }

    fn block(&self, wishes: &[Wish]) -> Dim3 {
        if let Some(block) = self.given_block {
            return block;
        }
        let largest = match self.request.team {
            Some((threads, _)) => threads.into(),
            None => wishes.iter().map(|wish| wish.threads).max().unwrap_or(1),
        };
        let threads = match largest {
            ..=WARP if largest.is_power_of_two() => self.usual_block(),
            _ => largest.min(MAX_BLOCK),
        };
        (threads as u32).into()
    }

    fn cluster(&self, wishes: &[Wish], block: u64) -> Result<u64, Diagnostic> {
        let Some((threads, span)) = self.request.team else {
            return Ok(wishes.iter().map(|wish| wish.cluster).max().unwrap_or(1));
        };
        let threads = u64::from(threads);
        let is_tile = threads.is_power_of_two() && threads <= widest_tile(block);
        if is_tile || threads == block {
            return Ok(1);
        }
        let blocks = threads / block;
        let is_cluster = threads.is_multiple_of(block)
            && blocks.is_power_of_two()
            && blocks <= Teams::MAX_CLUSTER.into();
        let arch = self.request.target.arch();
        let problem = if !is_cluster {
            format!("does not fit blocks of {block} threads")
        } else if blocks > self.max_cluster() {
            format!("is a cluster of {blocks} blocks, which {arch} has not got")
        } else if self.is_cooperative {
            "is a cluster, and the kernel also has a collective that spans the grid".to_owned()
        } else if wishes.iter().any(|wish| wish.shares_arrays) {
            "is a cluster, whose blocks cannot have one `shared` array".to_owned()
        } else {
            return Ok(if wishes.is_empty() { 1 } else { blocks });
        };
        let hint = "a team is a power of two of a warp's lanes, a whole block, \
                    or from sm_90 on a cluster of 2, 4, 8 or, up to sm_103, 16 blocks";
        Err(Diagnostic::new(span, format!("a team of {threads} threads {problem}")).hint(hint))
    }

    fn shape(&self, wish: &Wish, block: u64, cluster: u64) -> Shape {
        let tile = widest_tile(block);
        match self.request.team {
            Some((threads, _)) if u64::from(threads) <= tile => Shape::Tile(threads.into()),
            Some(_) if cluster > 1 => Shape::Cluster(cluster),
            Some(_) => Shape::Block,
            None if wish.cluster > 1 => Shape::Cluster(cluster),
            None if wish.threads <= tile => Shape::Tile(wish.threads),
            // Most of a much larger block would have no trips.
            None if wish.threads * 4 <= block && !wish.shares_arrays => Shape::Tile(tile),
            None => Shape::Block,
        }
    }

    /// The blocks that stay on each multiprocessor.
    fn resident(&self, wishes: &[Wish], block: u64, staged_bytes: u64) -> u32 {
        let shared_bytes = staged_bytes + self.kernel.symbols.shared_layout().1;
        let by_memory = self.request.target.max_shared() / (shared_bytes + SPARE_SHARED_BYTES);
        self.residents.blocks(wishes, block, by_memory)
    }
}

/// The loop or the collective for which a statement spans the grid.
fn first_to_span_grid(stmt: &Stmt) -> &Stmt {
    let inner = stmt.lists().flatten().find(|inner| spans_grid(inner));
    match inner {
        Some(inner) if !stmt.needs_whole_team() => first_to_span_grid(inner),
        _ => stmt,
    }
}
