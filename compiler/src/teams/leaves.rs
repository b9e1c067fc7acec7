//! Deals out a leaf: its whole chunks, and then the trips that are left, one to a thread.

use itertools::Itertools;
use wr_abi::{Placement, Size, SizeOp};

use super::{
    dealer::{Crew, Dealer},
    explain,
    holding::{Holder, Uses},
    lag,
    layout::{Order, SEGMENT_STEP, Shape, WARP},
    lengths::formula,
    monoid::Monoid,
    nest::{self, Nest},
    rounds::{Lookahead, Rounds, Trip},
    streams::Stream,
    stretch::Stretch,
    survey::Leaf,
    team::Team,
    totals::Total,
    widths::Form,
};
use crate::{
    analysis::Origin,
    builtins::Math,
    expand::Expanded,
    ir::{self, BinaryOp, Id, LoopKind, Operand, Stmt, TeamOp},
};

const TRIPS_IN_NEAR_BATCH: u64 = 32;
/// A short loop at the top of a kernel gets up to so many blocks before it gets batches.
const BLOCKS_BEFORE_BATCHES: u64 = 512;

impl Dealer<'_, '_, '_, '_> {
    /// `trips` is the number of its trips.
    pub fn leaf(
        &mut self,
        nest: &Nest,
        trips: Operand,
        crew: &mut Crew,
    ) -> Expanded<Option<Total>> {
        let symbols = &*self.expander.code.symbols;
        let leaf = Leaf::of(nest, &self.addresses, &self.lengths, symbols);
        let layout = crew.team.layout;
        let multiple = self
            .plan
            .classes
            .multiple(leaf.last_axis.as_ref(), layout.width);
        let width = if leaf.has_several_axes {
            multiple
        } else {
            layout.width
        };
        let has_rest = multiple < width;
        let (mut stretch, most_chunks) = self.whole_chunks(&leaf, trips, width, &crew.team);
        if leaf.has_several_axes {
            stretch.is_short = self.alignments.is_short(leaf.trips.as_ref());
            if layout.shape == Shape::Grid && self.plan.classes.is_long(leaf.last_axis.as_ref()) {
                stretch.pad_rows(&nest.axes, &mut self.expander.code);
            }
        }

        let mut body = nest.body.to_vec();
        self.place_scratch_of_threads(&mut body, &crew.team)?;
        let can_hold = !leaf.has_several_axes && !has_rest;
        let position = self.place_pushes(nest, &mut body, can_hold.then_some(stretch), crew)?;
        let trip = Trip {
            position,
            ..Trip::new(&nest.axes, body)
        };
        self.expander.code.site = nest.site;
        let mut total = self.start_total(nest, &trip)?;
        // Nothing may follow a filler, which would spoil the total.
        let is_last = !has_rest && !crew.team.has_several_blocks();
        if let Some(total) = &mut total
            && is_last
            && !self.wanted_totals.contains(&nest.mark)
            && let Some(filler) = total.monoid.filler(&self.expander)
        {
            total.padding = filler;
        }

        let streams = &leaf.accesses.streams;
        let forms = self.forms(&leaf, width);
        let is_exact = total.as_ref().is_none_or(|it| it.monoid.is_exact());
        // A row in registers has been loaded trip by trip.
        let peeling = match stretch.is_one_batch {
            true => None,
            false => self.peeling(nest, &leaf, is_exact, crew),
        };
        let uses = if can_hold {
            let is_staged = layout.staged_bytes > 0;
            let mut is_aligned = |track| {
                is_staged
                    && self
                        .alignments
                        .starts_aligned(track, Placement::ALIGNMENT, &self.lengths)
            };
            let holder = Holder {
                trip: &trip,
                streams,
                forms: &forms,
                stretch,
                most_chunks,
                is_in_loop: crew.is_in_loop,
                are_aligned: &streams.iter().map(|it| is_aligned(&it.track)).collect_vec(),
            };
            crew.holdings.enter(&holder, &mut self.expander)?
        } else {
            Uses::default()
        };
        let uses = uses.completed(&leaf.accesses);
        // Shared memory is too near to be worth the registers of a long batch.
        let is_near = uses.leading.is_empty() && !uses.held.is_empty();
        if is_near && !stretch.is_one_batch && !stretch.is_in_runs {
            stretch.batch = stretch.batch.min(TRIPS_IN_NEAR_BATCH.div_ceil(width));
        }
        let rounds = Rounds {
            team: &crew.team,
            trip: &trip,
            total: total.as_ref(),
            stretch,
            accesses: &leaf.accesses,
            forms: &forms,
            held: &uses.held,
            leading: &uses.leading,
            lookahead: &self.lookahead(nest, &leaf, &uses.leading, stretch, crew),
        };
        if let Some(peeling) = peeling {
            let (stretch, forms) = self.write_peeled(peeling, &rounds)?;
            let forms = &forms;
            let chunks = Rounds {
                stretch,
                forms,
                ..rounds
            };
            self.explanations.push(explain::leaf(nest, &leaf, &chunks));
            return Ok(total);
        }
        rounds.write(&mut self.expander)?;
        self.explanations.push(explain::leaf(nest, &leaf, &rounds));
        if has_rest {
            let rest = Rounds {
                stretch: self.rest(trips, width, &crew.team),
                forms: &self.forms(&leaf, 1),
                lookahead: &Lookahead::default(),
                ..rounds
            };
            rest.write(&mut self.expander)?;
        }
        if layout.shape == Shape::Grid {
            self.note_work(nest, &leaf, stretch, &crew.team);
        }
        Ok(total)
    }

    pub fn start_total(&mut self, nest: &Nest, trip: &Trip) -> Expanded<Option<Total>> {
        let Some(combiner) = &trip.combiner else {
            return Ok(None);
        };
        let monoid = Monoid::new(combiner, &mut self.expander)?;
        let is_scan = nest.mark.kind == LoopKind::Scan;
        let mut total = Total::new(monoid, is_scan, &mut self.expander);
        total.may_lag = is_scan && lag::suits(nest, trip, &self.addresses.origins);
        Ok(Some(total))
    }

    pub fn forms(&mut self, leaf: &Leaf, width: u64) -> Vec<Form> {
        let tracks = leaf.accesses.streams.iter().map(|stream| &stream.track);
        tracks
            .map(|track| self.alignments.form(track, width, &self.lengths))
            .collect()
    }

    /// The stretch of this thread's team or block, and the most chunks that it may have.
    fn whole_chunks(
        &mut self,
        leaf: &Leaf,
        trips: Operand,
        width: u64,
        team: &Team,
    ) -> (Stretch, u64) {
        let layout = team.layout;
        let span = self.plan.classes.span(leaf.trips.as_ref());
        let most_chunks = span.map_or(u64::MAX, |span| span.most / width);
        let rounds = team
            .size
            .bits()
            .map_or(u64::MAX, |size| most_chunks.div_ceil(size));
        let (batch, is_one_batch) = match layout.order {
            Order::Runs { batch } => (batch, rounds <= batch),
            Order::Cyclic { .. } if rounds <= layout.most_rounds => (rounds, true),
            Order::Cyclic { bytes_in_flight } => (leaf.batch(width, bytes_in_flight), false),
        };
        let multiple = self.plan.classes.multiple(leaf.last_axis.as_ref(), width);
        let least_trips = span.map_or(0, |span| span.least.next_multiple_of(multiple));
        let code = &mut self.expander.code;
        let mut stretch = Stretch {
            first_trip: Operand::usize(0),
            chunks: code.binary(BinaryOp::Div, trips, Operand::usize(width)),
            least_chunks: least_trips / width,
            width,
            rank: team.rank,
            takers: team.size,
            batch,
            is_in_runs: matches!(layout.order, Order::Runs { .. }),
            is_one_batch,
            is_short: false,
            runs_in_row: None,
        };
        let (Shape::Cluster(blocks), Order::Cyclic { .. }) = (layout.shape, layout.order) else {
            return (stretch, most_chunks);
        };

        // Each block of a cluster takes one segment, which it can hold in its own shared memory.
        let steps = code.div_ceil(stretch.chunks, Operand::usize(blocks * SEGMENT_STEP));
        let segment = code.mul(steps, Operand::usize(SEGMENT_STEP));
        let block = code.id(Id::Block);
        let own = code.binary(BinaryOp::Rem, block, Operand::usize(blocks));
        let first_chunk = code.mul(own, segment);
        let left = code.saturating_sub(stretch.chunks, first_chunk);
        stretch.first_trip = code.mul(first_chunk, Operand::usize(width));
        stretch.chunks = code.math(Math::Min, &[left, segment]);
        stretch.least_chunks = 0;
        stretch.rank = code.id(Id::Thread);
        stretch.takers = Operand::usize(team.block);
        (
            stretch,
            most_chunks.div_ceil(blocks * SEGMENT_STEP) * SEGMENT_STEP,
        )
    }

    /// The trips after the last whole chunk.
    fn rest(&mut self, trips: Operand, width: u64, team: &Team) -> Stretch {
        let code = &mut self.expander.code;
        let left = code.binary(BinaryOp::Rem, trips, Operand::usize(width));
        Stretch::of_single_trips(
            code.binary(BinaryOp::Sub, trips, left),
            left,
            team.rank,
            team.size,
        )
    }

    fn note_work(&mut self, nest: &Nest, _leaf: &Leaf, stretch: Stretch, team: &Team) {
        let rounds = if stretch.is_in_runs { stretch.batch } else { 1 };
        let run = Size::Number(WARP * stretch.width * rounds);
        let runs = if stretch.runs_in_row.is_some() {
            let (&last, outer) = nest.axes.split_last().expect("a loop has an axis");
            let shape = self.lengths.of_axes(outer).zip(self.lengths.of_axis(last));
            shape.map(|(rows, row)| formula(SizeOp::Mul, rows, formula(SizeOp::DivCeil, row, run)))
        } else {
            let trips = self.lengths.most_trips(&nest.axes);
            trips.map(|trips| formula(SizeOp::DivCeil, trips, run))
        };
        let runs_in_block = Size::Number((team.block / WARP).max(1));
        let mut blocks = runs.map(|runs| formula(SizeOp::DivCeil, runs, runs_in_block));
        if !stretch.is_in_runs && self.plan.launch.resident.is_none() {
            blocks = blocks.map(|unbatched| {
                let batched = formula(
                    SizeOp::DivCeil,
                    unbatched.clone(),
                    Size::Number(stretch.batch),
                );
                let few = formula(SizeOp::Min, unbatched, Size::Number(BLOCKS_BEFORE_BATCHES));
                formula(SizeOp::Max, batched, few)
            });
        }
        self.work.push(blocks);
    }

    /// A team that stays fetches ahead for its next trip, and a scan for its next batch.
    fn lookahead(
        &mut self,
        nest: &Nest,
        leaf: &Leaf,
        leading: &[usize],
        stretch: Stretch,
        crew: &Crew,
    ) -> Lookahead {
        let code = &mut self.expander.code;
        let mut lookahead = Lookahead::default();
        let next_trip = crew.next_trip.filter(|_| stretch.is_one_batch);
        let scans_on = nest.mark.kind == LoopKind::Scan && !stretch.is_one_batch;
        for &position in leading {
            let Stream { track, address, .. } = &leaf.accesses.streams[position];
            if address.is_none() || !matches!(track.origin, Origin::Param { .. }) {
                continue;
            }
            let (steps, bytes) = if let Some(next) = next_trip
                && let Some(bytes) = track.slope(next.counter)
            {
                lookahead.has_next_trip = Some(next.exists);
                (crew.team.count, self.lengths.write(&bytes, code))
            } else if scans_on {
                (
                    stretch.step(code),
                    Operand::usize(stretch.width * track.record),
                )
            } else {
                continue;
            };
            lookahead.distances.push((position, code.mul(steps, bytes)));
        }
        lookahead
    }

    /// In a leaf, each thread of the grid has a `scratch` array of its own.
    fn place_scratch_of_threads(&mut self, body: &mut Vec<Stmt>, team: &Team) -> Expanded<()> {
        let is_scratch = |stmt: &Stmt| matches!(nest::team_op(stmt), Some(TeamOp::Scratch { .. }));
        if !ir::any_stmt(body, is_scratch) {
            return Ok(());
        }
        *body = self.nested(|this| {
            for mut stmt in std::mem::take(body) {
                let Some(&TeamOp::Scratch { region, len }) = nest::team_op(&stmt) else {
                    let is_guarded = std::mem::replace(&mut this.is_guarded, true);
                    for inner in stmt.lists_mut() {
                        this.place_scratch_of_threads(inner, team)?;
                    }
                    this.is_guarded = is_guarded;
                    this.expander.code.list.push(stmt);
                    continue;
                };
                let start = this.scratch_of_thread(region, len, team)?;
                this.expander.code.assign_all(stmt.results(), &[start]);
            }
            Ok(())
        })?;
        Ok(())
    }
}
