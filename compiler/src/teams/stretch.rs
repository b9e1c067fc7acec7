//! Works out which chunk each thread has in each round of a batch.

use wr_abi::Scalar;

use super::{layout::WARP, nest::Axis};
use crate::{
    builtins::Math,
    ir::{BinaryOp, Builder, Operand},
};

/// Some neighbouring trips of a loop, and those who take them.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub first_trip: Operand,
    pub chunks: Operand,
    /// So many chunks are known to exist.
    pub least_chunks: u64,
    pub width: u64,
    /// The number of this taker, which is a thread or a smaller team, and how many there are.
    pub rank: Operand,
    pub takers: Operand,
    /// The rounds of a batch.
    pub batch: u64,
    pub is_in_runs: bool,
    pub is_one_batch: bool,
    /// Whether the number of every trip is known to fit 31 bits.
    pub is_short: bool,
    /// For a loop over a tuple whose last axis is padded to whole runs: the runs of that axis. A
    /// batch then needs to divide only once. `chunks` counts the padding too.
    pub runs_in_row: Option<Operand>,
}

/// A taker's chunk in one round.
#[derive(Clone)]
pub struct Spot {
    pub chunk: Operand,
    /// Whether the chunk exists. If it does, so do those of the batch's earlier rounds.
    pub guard: Operand,
    /// How many steps along each axis lead to its first trip.
    pub steps: Vec<Operand>,
    /// The trips since the batch's first round, if they lie along the last axis alone.
    trips_ahead: Option<Operand>,
}

impl Spot {
    /// The trips since an earlier round of the batch, if they lie along the last axis alone.
    pub fn trips_after(&self, earlier: &Self, code: &mut Builder) -> Option<Operand> {
        Some(code.binary(BinaryOp::Sub, self.trips_ahead?, earlier.trips_ahead?))
    }
}

impl Stretch {
    /// One in which a taker has one trip at a time.
    pub fn of_single_trips(
        first_trip: Operand,
        trips: Operand,
        rank: Operand,
        takers: Operand,
    ) -> Self {
        Self {
            first_trip,
            chunks: trips,
            least_chunks: 0,
            width: 1,
            rank,
            takers,
            batch: 1,
            is_in_runs: false,
            is_one_batch: false,
            is_short: false,
            runs_in_row: None,
        }
    }

    /// The takers that share a run.
    fn group(&self) -> u64 {
        self.takers.bits().map_or(WARP, |takers| takers.min(WARP))
    }

    fn has_runs(&self) -> bool {
        self.is_in_runs && self.batch > 1
    }

    /// Lets no run reach from one row of a loop over a tuple into the next.
    pub fn pad_rows(&mut self, axes: &[Axis], code: &mut Builder) {
        if !self.has_runs() {
            return;
        }
        let (last, outer) = axes.split_last().expect("a loop has an axis");
        let run = Operand::usize(self.group() * self.batch);
        let row = self.chunks_in_row(*last, code);
        let runs = code.div_ceil(row, run);
        let rows = super::nest::trip_count(outer, code);
        let padded = code.mul(runs, run);
        self.chunks = code.mul(rows, padded);
        self.runs_in_row = Some(runs);
    }

    fn chunks_in_row(&self, last: Axis, code: &mut Builder) -> Operand {
        let len = last.len(code);
        code.binary(BinaryOp::Div, len, Operand::usize(self.width))
    }

    /// The chunks from one batch to the next.
    pub fn step(&self, code: &mut Builder) -> Operand {
        code.mul(self.takers, Operand::usize(self.batch))
    }

    /// This taker's chunks in the batch that starts at `base`.
    pub fn spots(&self, axes: &[Axis], base: Operand, code: &mut Builder) -> Vec<Spot> {
        let group = Operand::usize(self.group());
        let run_len = Operand::usize(self.group() * self.batch);
        let (run_start, within, stride) = if self.has_runs() {
            let run = code.binary(BinaryOp::Div, self.rank, group);
            let earlier = code.mul(run, run_len);
            let within = code.binary(BinaryOp::Rem, self.rank, group);
            (code.add(base, earlier), within, group)
        } else {
            (base, self.rank, self.takers)
        };
        let first = code.add(run_start, within);
        let width = Operand::usize(self.width);

        let mut spots = Vec::new();
        for round in 0..self.batch {
            let ahead = code.mul(stride, Operand::usize(round));
            let chunk = code.add(first, ahead);
            let (guard, steps) = if let Some(runs) = self.runs_in_row {
                let run = code.binary(BinaryOp::Div, run_start, run_len);
                let in_run = code.add(within, ahead);
                let has_run = code.binary(BinaryOp::Lt, run_start, self.chunks);
                let (has_chunk, steps) = self.in_padded_row(axes, run, runs, in_run, code);
                (code.and(has_run, has_chunk), steps)
            } else {
                let guard = match self.is_full(round) {
                    true => Operand::TRUE,
                    false => code.binary(BinaryOp::Lt, chunk, self.chunks),
                };
                let earlier_trips = code.mul(chunk, width);
                let trip = code.add(self.first_trip, earlier_trips);
                (guard, steps_to(axes, trip, self.is_short, code))
            };
            let stays_in_row = axes.len() == 1 || self.runs_in_row.is_some();
            spots.push(Spot {
                chunk,
                guard,
                steps,
                trips_ahead: (stays_in_row || round == 0).then(|| code.mul(ahead, width)),
            });
        }
        spots
    }

    /// Whether a row has this chunk of a run, and the steps to it.
    fn in_padded_row(
        &self,
        axes: &[Axis],
        run: Operand,
        runs_in_row: Operand,
        in_run: Operand,
        code: &mut Builder,
    ) -> (Operand, Vec<Operand>) {
        let (&last, outer) = axes.split_last().expect("a loop has an axis");
        let (row, in_row) = divide(run, runs_in_row, self.is_short, code);
        let mut steps = steps_to(outer, row, self.is_short, code);
        let earlier = code.mul(in_row, Operand::usize(self.group() * self.batch));
        let chunk = code.add(earlier, in_run);
        steps.push(code.mul(chunk, Operand::usize(self.width)));
        let chunks = self.chunks_in_row(last, code);
        (code.binary(BinaryOp::Lt, chunk, chunks), steps)
    }

    /// Whether every taker has a chunk in this round.
    fn is_full(&self, round: u64) -> bool {
        let Some(takers) = self.takers.bits().filter(|_| self.is_one_batch) else {
            return false;
        };
        let needed = match self.has_runs() {
            true => (takers - self.group()) * self.batch + (round + 1) * self.group(),
            false => (round + 1) * takers,
        };
        needed <= self.least_chunks
    }
}

/// How many steps along each axis lead to the trip with this number.
pub fn steps_to(axes: &[Axis], trip: Operand, is_short: bool, code: &mut Builder) -> Vec<Operand> {
    let mut steps = Vec::new();
    let mut rest = trip;
    for axis in axes[1..].iter().rev() {
        let len = axis.len(code);
        let (quotient, remainder) = divide(rest, len, is_short, code);
        steps.push(remainder);
        rest = quotient;
    }
    steps.push(rest);
    steps.reverse();
    steps
}

/// The quotient and the remainder, which for short numbers take far fewer instructions.
fn divide(number: Operand, len: Operand, is_short: bool, code: &mut Builder) -> (Operand, Operand) {
    let ty = if is_short { Scalar::U32 } else { Scalar::Usize };
    let number = code.cast(number, ty);
    let len = code.cast(len, ty);
    // A loop with an empty axis has no trips, but this may run before the test for that.
    let len = code.math(Math::Max, &[len, Operand::integer(ty, 1)]);
    let [quotient, remainder] = [BinaryOp::Div, BinaryOp::Rem].map(|op| {
        let result = code.binary(op, number, len);
        code.cast(result, Scalar::Usize)
    });
    (quotient, remainder)
}
