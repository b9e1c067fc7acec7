//! Gives wide accesses to rows that start anywhere, in leaves whose dealing no result can show.
//!
//! A row of odd length is dealt one trip at a time, so that a float's sum does not depend on where
//! the row lies. But a `par`, or a search for a maximum, comes out the same in any order. Such a
//! leaf *peels* the trips before the first aligned address, and deals the rest in chunks. Barriers
//! around it stand in for the rule that an index always goes to the same thread.
//!
//! What is out of step with the row, as its weights are, is loaded [`shifted`]. That reaches past a
//! chunk, so one more chunk's trips are then peeled at either end.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::{Placement, Scalar};

use super::{
    dealer::{Crew, Dealer},
    holding::{Held, Uses},
    layout::{Order, Shape},
    nest::{self, Nest},
    rounds::{Lookahead, Rounds},
    shifted,
    streams::{Stream, Track},
    stretch::Stretch,
    survey::{Leaf, differs_by_team},
    widths::Form,
};
use crate::{
    analysis::{Origin, Polynomial},
    builtins::{CollectiveKind, Math},
    expand::Expanded,
    ir::{self, BinaryOp, Builder, LoopKind, Op, Operand, Stmt, UnaryOp},
};

/// A shorter row would lose more by its ends than it gains.
const MIN_TRIPS: u64 = 256;
const MIN_WIDTH: u64 = 4;
/// Wider elements lose less by going one at a time than a shift costs.
const MIN_SHIFTED_WIDTH: u64 = 8;
/// The rounds of a batch.
const BATCH: u64 = 2;

/// How a leaf is peeled.
pub struct Peeling {
    width: u64,
    /// The position of the stream whose chunks are aligned, and those of the streams that shift.
    aligned: usize,
    shifting: Vec<usize>,
    forms: Vec<Form>,
}

/// Whether a trip can tell which thread runs it, or in which order.
fn shows_dealing(stmt: &Stmt) -> bool {
    nest::is_column_push(stmt)
        || matches!(
            stmt.op(),
            Some(Op::Id(_) | Op::Collective(_) | Op::Accumulator(_))
        )
}

/// Whether two streams start equally many elements past their roots.
fn are_in_step(first: &Track, second: &Track) -> bool {
    first.start.scaled(second.record.into()) == second.start.scaled(first.record.into())
}

impl Dealer<'_, '_, '_, '_> {
    /// `is_exact` says whether its operator, if it has one, gives the same bits in any order.
    pub fn peeling(
        &mut self,
        nest: &Nest,
        leaf: &Leaf,
        is_exact: bool,
        crew: &Crew,
    ) -> Option<Peeling> {
        let layout = crew.team.layout;
        let streams = &leaf.accesses.streams;
        let of_row = streams.iter().position(|it| differs_by_team(&it.track));
        let aligned = of_row.unwrap_or(0);
        let first = streams
            .get(aligned)
            .filter(|first| first.address.is_some())?;
        let width = Placement::ALIGNMENT / streams.iter().map(|it| it.track.record).max()?;
        let span = self.plan.classes.span(leaf.trips.as_ref())?;
        let is_out_of_step = |stream: &Stream| !are_in_step(&first.track, &stream.track);
        let can_shift = |stream: &Stream| {
            matches!(stream.track.origin, Origin::Param { mutable: false, .. })
                && stream.is_certain
                && stream.checks.is_empty()
                && stream.address.is_some()
                && stream.track.record * width == Placement::ALIGNMENT
                && width >= MIN_SHIFTED_WIDTH
                && !crew.holdings.is_in_shared_memory(&stream.track)
        };
        let is_plain = |stream: &Stream| {
            let updates_copy = stream.is_store && crew.holdings.is_reused(&stream.track);
            stream.track.fields.len() == 1
                && (!is_out_of_step(stream) || can_shift(stream))
                && !updates_copy
                && crew.holdings.keeps_alignment(&stream.track)
        };
        let gains = match nest.mark.kind {
            LoopKind::Par => streams.iter().any(|stream| stream.is_store),
            _ => is_exact,
        };
        let suits_team = layout.width == 1
            && layout.staged_bytes > 0
            && layout.shape != Shape::Grid
            && matches!(layout.order, Order::Cyclic { .. })
            && crew.team.size.bits()?.min(crew.team.block) >= 2 * width;
        let suits_leaf = !leaf.has_several_axes
            && leaf.against_chunks.is_none()
            && leaf.widest_affordable() >= width
            && width >= MIN_WIDTH
            && span.least >= MIN_TRIPS
            && streams.iter().all(is_plain)
            && !ir::any_stmt(nest.body, shows_dealing);
        if !(gains && suits_team && suits_leaf) {
            return None;
        }

        let from_root = |stream: &Stream| Track {
            start: Polynomial::default(),
            ..stream.track.clone()
        };
        let tracks = streams.iter().map(from_root);
        let forms = tracks
            .map(|it| self.alignments.form(&it, width, &self.lengths))
            .collect_vec();
        let is_whole = |form: &Form| form.width == Some(width * form.record);
        forms.iter().all(is_whole).then(|| Peeling {
            width,
            aligned,
            shifting: streams.iter().positions(is_out_of_step).collect(),
            forms,
        })
    }

    /// Runs the trips that `plain` would, and gives the stretch and the forms of the whole chunks.
    pub fn write_peeled(
        &mut self,
        mut peeling: Peeling,
        plain: &Rounds,
    ) -> Expanded<(Stretch, Vec<Form>)> {
        let Stretch {
            first_trip,
            chunks: trips,
            rank,
            takers,
            ..
        } = plain.stretch;
        let code = &mut self.expander.code;
        let width = Operand::usize(peeling.width);
        let margin = Operand::usize(if peeling.shifting.is_empty() {
            0
        } else {
            peeling.width
        });
        let streams = &plain.accesses.streams;
        let address_in = |stream: &Stream, trip, code: &mut Builder| {
            let address_code = stream
                .address
                .as_ref()
                .expect("the peeling has seen to that");
            plain.trip.address(stream, address_code, &[trip], code)
        };
        let first = &streams[peeling.aligned];
        let start = address_in(first, first_trip, code);
        let address = code.unary(UnaryOp::Reinterpret, start, Scalar::Usize);
        let elements = code.binary(BinaryOp::Div, address, Operand::usize(first.track.record));
        let missing = code.binary(BinaryOp::Sub, Operand::usize(0), elements);
        let missing = code.binary(BinaryOp::Rem, missing, width);
        let wanted_head = code.add(missing, margin);
        let head = code.math(Math::Min, &[wanted_head, trips]);
        let left = code.binary(BinaryOp::Sub, trips, head);
        let in_chunks = code.saturating_sub(left, margin);
        let chunks = code.binary(BinaryOp::Div, in_chunks, width);
        let in_chunks = code.mul(chunks, width);
        let before_tail = code.add(head, in_chunks);
        let tail = code.binary(BinaryOp::Sub, trips, before_tail);
        for &position in &peeling.shifting {
            let stream = &streams[position];
            let after_head = code.add(first_trip, head);
            let start = address_in(stream, after_head, code);
            let excess = shifted::bytes_past_slot(start, stream.track.record, code);
            peeling.forms[position].excess = Some(excess);
        }

        let edge = |trips| Stretch {
            is_one_batch: true,
            ..Stretch::of_single_trips(first_trip, trips, rank, takers)
        };
        let body = Stretch {
            chunks,
            width: peeling.width,
            batch: BATCH,
            is_one_batch: false,
            ..edge(trips)
        };
        let parts = [
            (head, body, &peeling.forms[..]),
            (Operand::usize(0), edge(head), plain.forms),
            (before_tail, edge(tail), plain.forms),
        ];
        self.order_with_other_leaves(plain);
        for (skipped, stretch, forms) in parts {
            self.write_part(plain, skipped, stretch, forms)?;
        }
        self.order_with_other_leaves(plain);
        Ok((body, peeling.forms))
    }

    /// Writes a stretch that starts so many trips into the plain one.
    fn write_part(
        &mut self,
        plain: &Rounds,
        skipped: Operand,
        stretch: Stretch,
        forms: &[Form],
    ) -> Expanded<()> {
        let code = &mut self.expander.code;
        let mut held = FxHashMap::default();
        for (&stream, copy) in plain.held.iter().sorted_by_key(|it| it.0) {
            if let &Held::Shared(start) = copy {
                let start = code.unchecked_element(start, skipped, forms[stream].record);
                held.insert(stream, Held::Shared(start));
            }
        }
        let uses = Uses {
            held,
            leading: Vec::new(),
        }
        .completed(plain.accesses);
        let rounds = Rounds {
            stretch: Stretch {
                first_trip: code.add(stretch.first_trip, skipped),
                ..stretch
            },
            forms,
            held: &uses.held,
            leading: &uses.leading,
            lookahead: &Lookahead::default(),
            ..*plain
        };
        rounds.write(&mut self.expander)
    }

    /// A block of a cluster keeps to its own segment, so it need not wait for the others.
    fn order_with_other_leaves(&mut self, plain: &Rounds) {
        let is_constant = |origin| matches!(origin, Origin::Param { mutable: false, .. });
        let only_reads_constants = ir::instrs(&plain.trip.before).iter().all(|(instr, _)| {
            let pointer = instr.op.loads_from().or(instr.op.stores_to());
            pointer.is_none_or(|it| self.addresses.origins.get(it).all(is_constant))
        });
        if !only_reads_constants {
            let sync =
                plain
                    .team
                    .among()
                    .collective(CollectiveKind::Sync, Vec::new(), None, Vec::new());
            self.expander.code.effect(sync);
        }
    }
}
