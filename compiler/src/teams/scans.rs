//! Writes the batches of a `scan`: its trips' values, their prefixes, and the rest of the trips.

use itertools::Itertools;

use super::{
    lag::Halves,
    layout::{Shape, WARP},
    rounds::{Round, Rounds},
    totals::Total,
};
use crate::{
    builtins::Math,
    expand::{Expanded, Expander},
    ir::{BinaryOp, Local, Op, Operand, Range, Value},
};

/// For each round of a batch, a prefix for each trip of this thread's chunk.
type Prefixes = Vec<Vec<Value>>;

fn totals_of_chunks(in_chunks: &Prefixes) -> Vec<Value> {
    let lasts = in_chunks.iter().filter_map(|chunk| chunk.last());
    lasts.cloned().collect()
}

impl Rounds<'_> {
    pub(super) fn scan(
        &self,
        total: &Total,
        rounds: &mut [Round],
        expander: &mut Expander,
    ) -> Expanded<()> {
        let in_chunks = self.scan_chunks(total, rounds, expander)?;
        let before_chunks = total.scan(self.team, totals_of_chunks(&in_chunks), expander)?;
        self.hand_out(total, rounds, before_chunks, in_chunks, expander)
    }

    /// The total, if this is a scan whose blocks of whole warps span the grid, and which has more
    /// to it than a loop's last few trips.
    pub(super) fn scan_of_grid(&self) -> Option<&Total> {
        let is_grid = self.team.layout.shape == Shape::Grid && self.team.block.is_multiple_of(WARP);
        let is_rest = self.stretch.first_trip != Operand::usize(0);
        self.total.filter(|it| it.is_scan && is_grid && !is_rest)
    }

    /// Writes the loop of such a scan. The first half of a batch gives the prefixes within the
    /// block, and the second needs the other blocks. Whether that lags changes no bit.
    pub(super) fn scan_in_halves(
        &self,
        total: &Total,
        counter: Local,
        mut range: Range,
        expander: &mut Expander,
    ) -> Expanded<()> {
        let turns_ago = expander.code.variable(Operand::u32(0));
        let halves = self.halves(total, counter, turns_ago, expander)?;
        let code = &mut expander.code;
        let Some(handover) = halves.handover(code).filter(|_| total.may_lag) else {
            let rolled = code.nested(|code| code.effect(Op::KeepRolled));
            code.counted_loop(
                counter,
                range,
                [rolled, halves.first, halves.second].concat(),
            );
            return Ok(());
        };

        let mut setup = Vec::new();
        let body = code.nested(|code| {
            code.effect(Op::KeepRolled);
            let has_batch = code.binary(BinaryOp::Lt, counter.into(), range.end);
            let later_turns = code.select(has_batch, Operand::u32(1), Operand::u32(0));
            code.assign(turns_ago, later_turns);
            let lagging = halves.lagging(handover, range.step, has_batch, code);
            setup = lagging.setup;
            code.list.extend(lagging.body);
        });
        code.list.extend(setup);
        // No launch gets through so many chunks, and with more the sum might wrap.
        let chunks = code.math(Math::Min, &[range.end, Operand::usize(1 << 63)]);
        range.end = code.add(chunks, range.step);
        code.counted_loop(counter, range, body);
        Ok(())
    }

    fn halves(
        &self,
        total: &Total,
        counter: Local,
        turns_ago: Local,
        expander: &mut Expander,
    ) -> Expanded<Halves> {
        let outer = std::mem::take(&mut expander.code.list);
        let axes = &self.trip.axes;
        let spots = self.stretch.spots(axes, counter.into(), &mut expander.code);
        let mut rounds = self.start_batch(&spots, expander);
        let mut prefixes = self.scan_chunks(total, &mut rounds, expander)?;
        let in_block = total.scan_in_block(self.team, totals_of_chunks(&prefixes), expander)?;
        total.post(self.team, &in_block.own, expander)?;
        for (chunk, in_warp) in prefixes.iter_mut().zip(&in_block.before_chunks) {
            let monoid = &total.monoid;
            let before_chunk = monoid.combine(&in_block.before_warp, in_warp, expander)?;
            for prefix in chunk {
                *prefix = monoid.combine(&before_chunk, prefix, expander)?;
            }
        }
        let first = std::mem::take(&mut expander.code.list);

        let turns_ago = expander.code.snapshot(turns_ago);
        let before_block = total.before_block(self.team, &in_block.own, turns_ago, expander)?;
        let before_chunks = vec![before_block; rounds.len()];
        self.hand_out(total, &mut rounds, before_chunks, prefixes, expander)?;
        let second = std::mem::replace(&mut expander.code.list, outer);
        Ok(Halves {
            counter,
            first,
            second,
        })
    }

    /// Runs the trips up to their values, and gives the prefixes within each chunk.
    fn scan_chunks(
        &self,
        total: &Total,
        rounds: &mut [Round],
        expander: &mut Expander,
    ) -> Expanded<Prefixes> {
        let monoid = &total.monoid;
        let mut in_chunks = Vec::new();
        for round in rounds.iter_mut() {
            let trips = round.trips.iter();
            let prefixes = trips
                .map(|_| expander.code.variables(&total.padding))
                .collect_vec();
            let body = expander.nested(|expander| {
                self.in_lockstep(round, expander).list(&self.trip.before);
                let mut earlier: Option<Value> = None;
                for (value, prefix) in self
                    .values(total, round, expander)
                    .into_iter()
                    .zip(&prefixes)
                {
                    let through = match earlier {
                        Some(earlier) => monoid.combine(&earlier, &value, expander)?,
                        None => value,
                    };
                    expander.code.assign_all(prefix, &through);
                    earlier = Some(through);
                }
                Ok(())
            })?;
            expander.code.when(round.guard, body);
            in_chunks.push(
                prefixes
                    .iter()
                    .map(|it| expander.code.snapshots(it))
                    .collect_vec(),
            );
        }

        if monoid.is_lifted && total.padding != monoid.neutral {
            for prefix in in_chunks.iter_mut().flatten() {
                prefix.pop();
                prefix.push(Operand::TRUE);
            }
        }

        Ok(in_chunks)
    }

    /// Runs the rest of the trips. Each prefix is its chunk's `earlier` total and then its own.
    fn hand_out(
        &self,
        total: &Total,
        rounds: &mut [Round],
        earlier: Vec<Value>,
        own: Prefixes,
        expander: &mut Expander,
    ) -> Expanded<()> {
        let monoid = &total.monoid;
        for (round, in_chunk, before_chunk) in itertools::izip!(rounds, own, earlier) {
            let body = expander.nested(|expander| {
                for (names, within) in round.trips.iter_mut().zip(in_chunk) {
                    let prefix = monoid.combine(&before_chunk, &within, expander)?;
                    for (&local, part) in
                        self.trip.prefix.iter().zip(monoid.leave(&prefix, expander))
                    {
                        names.define(local, part, &mut expander.code);
                    }
                }
                self.in_lockstep(round, expander).list(&self.trip.after);
                Ok(())
            })?;
            expander.code.when(round.guard, body);
        }
        Ok(())
    }
}
