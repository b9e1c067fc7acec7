//! Writes the rounds in which a team runs a stretch of a loop's trips.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    holding::Held,
    layout::Shape,
    lockstep::{Lockstep, Replica},
    nest::{self, Axis},
    streams::{Accesses, Stream},
    stretch::{Spot, Stretch},
    team::Team,
    totals::Total,
    widths::Form,
};
use crate::{
    expand::{Expanded, Expander},
    ir::{self, BinaryOp, Builder, Local, Op, Operand, Range, Renaming, Stmt, TeamOp, Value},
};

/// A larger batch gains little by a second copy without guards.
const MAX_UNGUARDED_SIZE: usize = 1024;
const ROUNDS_IN_LAST_BATCH: usize = 4;

/// The code of one trip, cut where it hands over its value.
#[derive(Default)]
pub struct Trip {
    pub axes: Vec<Axis>,
    pub before: Vec<Stmt>,
    pub combiner: Option<ir::Combiner>,
    pub value: Value,
    /// Whether this thread speaks for the trip, if several run it.
    pub speaks: Option<Operand>,
    pub prefix: Vec<Local>,
    pub after: Vec<Stmt>,
    /// If the code reads it: the trip's number among those that its thread runs in one batch.
    pub position: Option<Local>,
}

impl Trip {
    pub fn new(axes: &[Axis], mut body: Vec<Stmt>) -> Self {
        let mut trip = Self {
            axes: axes.to_vec(),
            ..Self::default()
        };
        for (position, stmt) in body.iter().enumerate() {
            if let Some(TeamOp::Combine { combiner, value }) = nest::team_op(stmt) {
                trip.combiner = Some(combiner.clone());
                trip.value = value.clone();
                trip.prefix = stmt.results().to_vec();
                trip.after = body.split_off(position + 1);
                body.pop();
                break;
            }
        }
        trip.before = body;
        trip
    }

    /// The names for the trip that is so many steps along each axis, and `more` along the last.
    pub fn names(&self, steps: &[Operand], more: u64, code: &mut Builder) -> Renaming {
        let mut names = Renaming::with_own_slots();
        for (number, (axis, &steps)) in self.axes.iter().zip(steps).enumerate() {
            let more = if number + 1 == self.axes.len() {
                more
            } else {
                0
            };
            let steps = code.add(steps, Operand::usize(more));
            names.replace(axis.counter, axis.value_at(steps, code));
        }
        names
    }

    /// Runs the code for a stream's address in some trip, and gives the start of that one's record.
    pub fn address(
        &self,
        stream: &Stream,
        list: &[Stmt],
        steps: &[Operand],
        code: &mut Builder,
    ) -> Operand {
        let mut names = self.names(steps, 0, code);
        let copy = names.copy(list, code.symbols, |_| false);
        code.list.extend(copy);
        stream.record_start(&names, code)
    }
}

pub struct Round {
    /// Whether this thread has a chunk.
    pub guard: Operand,
    pub trips: Vec<Renaming>,
    replicas: FxHashMap<usize, Replica>,
    /// By the position of a stream, the address of its chunk, where that is known beforehand.
    starts: FxHashMap<usize, Operand>,
}

/// Has the cache fetch what the same threads will load next. A block that stays would otherwise
/// leave memory idle whenever it waits for a collective.
#[derive(Default)]
pub struct Lookahead {
    /// The position of each stream, with the bytes from its chunk to the one to fetch.
    pub distances: Vec<(usize, Operand)>,
    /// Whether the team has another trip. Without it, what is fetched is the next batch.
    pub has_next_trip: Option<Operand>,
}

pub struct Rounds<'a> {
    pub team: &'a Team,
    pub trip: &'a Trip,
    pub total: Option<&'a Total>,
    pub stretch: Stretch,
    pub accesses: &'a Accesses,
    pub forms: &'a [Form],
    /// By the position of each stream that the team holds.
    pub held: &'a FxHashMap<usize, Held>,
    /// The streams that start a batch with their loads.
    pub leading: &'a [usize],
    pub lookahead: &'a Lookahead,
}

impl Rounds<'_> {
    pub fn write(&self, expander: &mut Expander) -> Expanded<()> {
        let chunks = self.stretch.chunks;
        if self.stretch.is_one_batch {
            return self.batch_from(Operand::usize(0), expander);
        }
        // All takers count the batches alike, as a collective may wait for them.
        let range = Range {
            step: self.stretch.step(&mut expander.code),
            ..Range::up_to(chunks)
        };
        let symbols = &mut *expander.code.symbols;
        let counter = symbols.locals.alloc(symbols.class(chunks));
        if let Some(total) = self.scan_of_grid() {
            return self.scan_in_halves(total, counter, range, expander);
        }
        let body = expander.nested(|expander| {
            expander.code.effect(Op::KeepRolled);
            self.batch_from(counter.into(), expander)
        })?;
        expander.code.counted_loop(counter, range, body);
        Ok(())
    }

    fn batch_from(&self, base: Operand, expander: &mut Expander) -> Expanded<()> {
        let stretch = &self.stretch;
        let spots = stretch.spots(&self.trip.axes, base, &mut expander.code);
        let size = ir::size(&self.trip.before) * (stretch.width * stretch.batch) as usize;
        let is_scan = self.total.is_some_and(|total| total.is_scan);
        // Most batches are whole, unless they end with each row.
        let is_mostly_whole = !stretch.is_one_batch && stretch.runs_in_row.is_none();
        let gains = is_mostly_whole && !is_scan && size <= MAX_UNGUARDED_SIZE;
        let Some((last, earlier @ [_, ..])) = spots.split_last().filter(|_| gains) else {
            return self.batch(&spots, expander);
        };
        let mut unguarded = spots.clone();
        for spot in &mut unguarded {
            spot.guard = Operand::TRUE;
        }
        let whole = expander.nested(|expander| self.batch(&unguarded, expander))?;
        let partial = expander.nested(|expander| self.last_batch(earlier, expander))?;
        expander.code.branch(last.guard, whole, partial);
        Ok(())
    }

    /// Rounds that a thread lacks take their instructions all the same. For single trips that costs
    /// more than to wait for a few loads at a time.
    fn last_batch(&self, spots: &[Spot], expander: &mut Expander) -> Expanded<()> {
        if self.stretch.width > 1 || self.team.layout.shape == Shape::Grid {
            return self.batch(spots, expander);
        }
        let (first, later) = spots.split_at(spots.len().min(ROUNDS_IN_LAST_BATCH));
        let body = expander.nested(|expander| {
            self.batch(first, expander)?;
            match later {
                [] => Ok(()),
                _ => self.last_batch(later, expander),
            }
        })?;
        expander.code.when(first[0].guard, body);
        Ok(())
    }

    /// Names the trips of a batch, and starts its leading loads.
    pub(super) fn start_batch(&self, spots: &[Spot], expander: &mut Expander) -> Vec<Round> {
        let mut rounds: Vec<Round> = Vec::new();
        for (number, spot) in spots.iter().enumerate() {
            let mut round = self.name_round(number, spot, expander);
            round.starts = self.starts(spot, spots.first().zip(rounds.first()), &mut expander.code);
            self.declare_leading(&mut round, &mut expander.code);
            rounds.push(round);
        }
        // A batch that has been fetched is near, so the next one's turn can come first.
        if self.lookahead.has_next_trip.is_none() {
            self.look_ahead(&rounds, spots, &mut expander.code);
        }
        self.lead_all(&rounds, &mut expander.code);
        if self.lookahead.has_next_trip.is_some() {
            self.look_ahead(&rounds, spots, &mut expander.code);
        }
        rounds
    }

    fn batch(&self, spots: &[Spot], expander: &mut Expander) -> Expanded<()> {
        let mut rounds = self.start_batch(spots, expander);
        if let Some(total) = self.total.filter(|total| total.is_scan) {
            return self.scan(total, &mut rounds, expander);
        }
        for round in &mut rounds {
            let body = expander.nested(|expander| {
                self.in_lockstep(round, expander).list(&self.trip.before);
                if let Some(total) = self.total {
                    let values = self.values(total, round, expander);
                    let of_chunk = total.monoid.combine_all(&values, expander)?;
                    total.add(&of_chunk, expander)?;
                }
                self.in_lockstep(round, expander).list(&self.trip.after);
                Ok(())
            })?;
            expander.code.when(round.guard, body);
        }
        Ok(())
    }

    /// The addresses that need no guard. Those of later rounds are written as distances from the
    /// first, which an instruction can hold.
    fn starts(
        &self,
        spot: &Spot,
        first: Option<(&Spot, &Round)>,
        code: &mut Builder,
    ) -> FxHashMap<usize, Operand> {
        let mut starts = FxHashMap::default();
        for (position, stream) in self.accesses.streams.iter().enumerate() {
            let Some(address) = &stream.address else {
                continue;
            };
            let start =
                match first.and_then(|(at, round)| Some((spot.trips_after(at, code)?, round))) {
                    Some((ahead, first)) => {
                        code.unchecked_element(first.starts[&position], ahead, stream.track.record)
                    }
                    None => self.trip.address(stream, address, &spot.steps, code),
                };
            starts.insert(position, start);
        }
        starts
    }

    /// Only a whole batch is fetched, as a test for each round would crowd the loads' own tests out
    /// of their registers.
    fn look_ahead(&self, rounds: &[Round], spots: &[Spot], code: &mut Builder) {
        for (round, last) in rounds.iter().cartesian_product(spots.last()) {
            let fetches = code.nested(|code| {
                for &(stream, distance) in &self.lookahead.distances {
                    let pointer = code.unchecked_element(round.starts[&stream], distance, 1);
                    code.effect(Op::Prefetch { pointer });
                }
            });
            let exists = match self.lookahead.has_next_trip {
                Some(has_next) => code.and(has_next, round.guard),
                None => {
                    let step = self.stretch.step(code);
                    let next = code.add(last.chunk, step);
                    code.binary(BinaryOp::Lt, next, self.stretch.chunks)
                }
            };
            code.when(exists, fetches);
        }
    }

    /// Names the trips of a chunk, and the copies of its streams.
    fn name_round(&self, number: usize, spot: &Spot, expander: &mut Expander) -> Round {
        let width = self.stretch.width;
        let earlier_trips = expander.code.mul(spot.chunk, Operand::usize(width));
        let mut round = Round {
            guard: spot.guard,
            trips: Vec::new(),
            replicas: FxHashMap::default(),
            starts: FxHashMap::default(),
        };
        for place in 0..width {
            let mut names = self.trip.names(&spot.steps, place, &mut expander.code);
            if let Some(position) = self.trip.position {
                names.replace(position, Operand::usize(number as u64 * width + place));
            }
            round.trips.push(names);
        }
        for (&stream, held) in self.held.iter().sorted_by_key(|it| it.0) {
            let replica = match held {
                &Held::InBatch(source) => {
                    let declared =
                        || Replica::Registers(self.forms[source].declare(&mut expander.code));
                    round
                        .replicas
                        .entry(source)
                        .or_insert_with(declared)
                        .clone()
                }
                Held::Registers(rounds) => Replica::Registers(rounds[number].clone()),
                &Held::Shared(start) => {
                    let record = self.forms[stream].record;
                    Replica::Shared(
                        expander
                            .code
                            .unchecked_element(start, earlier_trips, record),
                    )
                }
            };
            round.replicas.insert(stream, replica);
        }
        round
    }

    fn declare_leading(&self, round: &mut Round, code: &mut Builder) {
        for &stream in self.leading {
            let declared = || Replica::Registers(self.forms[stream].declare(code));
            round.replicas.entry(stream).or_insert_with(declared);
        }
    }

    /// Starts a batch's leading loads.
    fn lead_all(&self, rounds: &[Round], code: &mut Builder) {
        let guarded = |rounds: &[Round], code: &mut Builder| {
            for round in rounds {
                self.lead(round, round.guard, code);
            }
        };
        let scans_on = self.total.is_some_and(|it| it.is_scan) && !self.stretch.is_one_batch;
        let Some((last, earlier @ [_, ..])) = rounds.split_last().filter(|_| scans_on) else {
            return guarded(rounds, code);
        };
        // Short of registers, ptxas would wait for each load in turn. A branch keeps them together.
        let whole = code.nested(|code| {
            for round in rounds {
                self.lead(round, Operand::TRUE, code);
            }
        });
        let partial = code.nested(|code| guarded(earlier, code));
        code.branch(last.guard, whole, partial);
    }

    fn lead(&self, round: &Round, guard: Operand, code: &mut Builder) {
        for &stream in self.leading {
            let Replica::Registers(parts) = &round.replicas[&stream] else {
                unreachable!("what is in shared memory has been loaded");
            };
            // The trips compute the address again under names of their own.
            let mut trips = round.trips.clone();
            let load = code.nested(|code| {
                let mut lockstep = Lockstep {
                    code,
                    accesses: self.accesses,
                    forms: self.forms,
                    replicas: &round.replicas,
                    starts: &round.starts,
                    trips: &mut trips,
                };
                lockstep.lead(stream, parts);
            });
            code.when(guard, load);
        }
    }

    pub(super) fn in_lockstep<'a, 'e>(
        &'a self,
        round: &'a mut Round,
        expander: &'a mut Expander<'e, '_, '_>,
    ) -> Lockstep<'a, 'e> {
        Lockstep {
            code: &mut expander.code,
            accesses: self.accesses,
            forms: self.forms,
            replicas: &round.replicas,
            starts: &round.starts,
            trips: &mut round.trips,
        }
    }

    /// What each trip of a chunk hands over.
    pub(super) fn values(
        &self,
        total: &Total,
        round: &Round,
        expander: &mut Expander,
    ) -> Vec<Value> {
        let mut values = Vec::new();
        for names in &round.trips {
            let given = self
                .trip
                .value
                .iter()
                .map(|&it| names.get(it))
                .collect_vec();
            let value = total.monoid.enter(&given, expander);
            let speaks = self.trip.speaks.unwrap_or(Operand::TRUE);
            values.push(expander.padded(&value, speaks, &total.monoid.neutral));
        }
        values
    }
}
