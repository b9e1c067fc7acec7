//! Keeps what one leaf loads or stores for the later leaves of its team that load it again.
//!
//! Leaves with equal bounds give each trip to the same thread, so the copy needs no barrier once it
//! is there. Every store to the track also goes to the copy.

use rustc_hash::FxHashMap;
use wr_abi::{Placement, Scalar};

use super::{
    rounds::Trip,
    streams::{Accesses, Stream, Track},
    stretch::Stretch,
    survey::differs_by_team,
    widths::Form,
};
use crate::{
    analysis::Origin,
    builtins::LangItem,
    expand::{Expanded, Expander},
    ir::{BinaryOp, Class, Local, Op, Operand, Region, Space, UnaryOp},
    types::Type,
};

/// The most registers of a thread that hold rows.
const MAX_HELD_PARTS: usize = 64;

#[derive(Clone)]
pub enum Held {
    /// The parts of the thread's chunk in each round.
    Registers(Vec<Vec<Local>>),
    /// The address of the first record of the block's stretch.
    Shared(Operand),
    /// Only within each batch, in the registers of the stream at this position.
    InBatch(usize),
}

#[derive(Default)]
pub struct Holdings {
    /// The tracks that are worth holding.
    reused: Vec<Track>,
    /// The copies that every thread has made on its way here.
    copies: Vec<(Track, Held)>,
    /// The tracks whose copy in shared memory starts aligned, wherever the track itself does.
    unshifted: Vec<Track>,
    free_shared_bytes: u64,
    pub uses_shared_memory: bool,
}

/// One leaf's side of the holdings.
#[derive(Default)]
pub struct Uses {
    /// By the position of each stream that has a copy.
    pub held: FxHashMap<usize, Held>,
    /// The streams that start each batch with their loads.
    pub leading: Vec<usize>,
}

/// A leaf that may hold its streams.
pub struct Holder<'a> {
    pub trip: &'a Trip,
    pub streams: &'a [Stream],
    pub forms: &'a [Form],
    pub stretch: Stretch,
    /// The most chunks of the stretch.
    pub most_chunks: u64,
    /// For each stream, whether its address is a multiple of 16.
    pub are_aligned: &'a [bool],
    /// Whether the team may run it again before its trip ends.
    pub is_in_loop: bool,
}

impl Uses {
    /// Adds what needs no other leaf: loads that lead, and trips that use an element again.
    pub fn completed(mut self, accesses: &Accesses) -> Self {
        let streams = &accesses.streams;
        for (position, stream) in streams.iter().enumerate() {
            if self.held.contains_key(&position) {
                continue;
            }
            let on_track = streams.iter().filter(|other| other.track == stream.track);
            let is_used_again = on_track.count() > 1 && accesses.is_stable(&stream.track);
            let source = source_of(streams, &stream.track).filter(|_| is_used_again);
            self.held
                .extend(source.map(|source| (position, Held::InBatch(source))));
            if stream.lead.is_some() && source.is_none_or(|source| source == position) {
                self.leading.push(position);
            }
        }
        self
    }
}

/// The stream that gives all of a track's records their values before any other uses them.
fn source_of(streams: &[Stream], track: &Track) -> Option<usize> {
    let on_track = || streams.iter().enumerate().filter(|it| it.1.track == *track);
    let leading = on_track().find(|(_, stream)| stream.lead.is_some());
    let first = on_track()
        .next()
        .filter(|(_, it)| it.is_store && it.is_certain);
    leading.or(first).map(|(position, _)| position)
}

impl Holdings {
    pub fn new(reused: Vec<Track>, shared_bytes: u64) -> Self {
        Self {
            reused,
            free_shared_bytes: shared_bytes,
            ..Self::default()
        }
    }

    pub fn is_reused(&self, track: &Track) -> bool {
        self.reused.contains(track)
    }

    /// Whether a track has a copy there, or may be about to get one.
    pub fn is_in_shared_memory(&self, track: &Track) -> bool {
        self.is_reused(track) && differs_by_team(track)
    }

    /// Whether a chunk that is aligned in a track is so in any copy of it.
    pub fn keeps_alignment(&self, track: &Track) -> bool {
        !self.unshifted.contains(track)
    }

    pub fn mark(&self) -> usize {
        self.copies.len()
    }

    /// Forgets the copies since `mark`, as the code that follows may not have made them.
    pub fn rewind(&mut self, mark: usize) {
        self.copies.truncate(mark);
    }

    /// Makes the copies that a leaf can, and tells it of all that there are.
    pub fn enter(&mut self, leaf: &Holder, expander: &mut Expander) -> Expanded<Uses> {
        let mut uses = Uses::default();
        let mut has_staged = false;
        for track in self.reused.clone() {
            let Some(source) =
                source_of(leaf.streams, &track).filter(|_| self.find(&track).is_none())
            else {
                continue;
            };
            let loads = !leaf.streams[source].is_store;
            let held = if leaf.stretch.is_one_batch {
                let held = self.in_registers(leaf, source, expander);
                uses.leading
                    .extend(Some(source).filter(|_| loads && held.is_some()));
                held
            } else {
                let held = self.in_shared_memory(leaf, source, expander)?;
                has_staged |= loads && held.is_some();
                held
            };
            self.copies.extend(held.map(|held| (track, held)));
        }
        if has_staged {
            expander.call(LangItem::AwaitStaged, &[], None, &[])?;
        }
        for (position, stream) in leaf.streams.iter().enumerate() {
            uses.held
                .extend(self.find(&stream.track).map(|it| (position, it.clone())));
        }
        Ok(uses)
    }

    fn find(&self, track: &Track) -> Option<&Held> {
        let (_, held) = self.copies.iter().find(|(other, _)| other == track)?;
        Some(held)
    }

    fn in_registers(&self, leaf: &Holder, source: usize, expander: &mut Expander) -> Option<Held> {
        let parts_of = |(_, held): &(Track, Held)| match held {
            Held::Registers(rounds) => rounds.iter().map(Vec::len).sum(),
            _ => 0,
        };
        let form = &leaf.forms[source];
        let taken: usize = self.copies.iter().map(parts_of).sum();
        let fits = taken + leaf.stretch.batch as usize * form.part_count() <= MAX_HELD_PARTS;
        let rounds = (0..leaf.stretch.batch).map(|_| form.declare(&mut expander.code));
        fits.then(|| Held::Registers(rounds.collect()))
    }

    fn in_shared_memory(
        &mut self,
        leaf: &Holder,
        source: usize,
        expander: &mut Expander,
    ) -> Expanded<Option<Held>> {
        let stream = &leaf.streams[source];
        let bytes = leaf
            .most_chunks
            .saturating_mul(leaf.stretch.width * stream.track.record);
        // All of the stretch is loaded at once, before any trip's check.
        let is_safe = stream.is_store || stream.checks.is_empty();
        if !is_safe
            || !differs_by_team(&stream.track)
            || bytes > self.free_shared_bytes
            || bytes == 0
        {
            return Ok(None);
        }
        self.free_shared_bytes -= bytes;
        self.uses_shared_memory = true;
        let is_shifted = !stream.is_store && !leaf.are_aligned[source];
        let code = &mut expander.code;
        let array = code.symbols.regions.alloc(Region {
            name: "row".to_owned(),
            span: stream.site.span,
            space: Space::Shared,
            size: bytes + u64::from(is_shifted) * Placement::ALIGNMENT,
            align: Placement::ALIGNMENT,
        });
        let array = code.value(Op::Address(array), Class::Pointer);
        if stream.is_store {
            self.unshifted.push(stream.track.clone());
            return Ok(Some(Held::Shared(array)));
        }
        leaf.stage(stream, array, is_shifted, expander)
            .map(|it| Some(Held::Shared(it)))
    }
}

impl Holder<'_> {
    /// Starts to copy the block's stretch of a stream, and gives the address of the copy. That is
    /// as far past a multiple of 16 as the stream is, so that 16 bytes can move at once.
    fn stage(
        &self,
        stream: &Stream,
        array: Operand,
        is_shifted: bool,
        expander: &mut Expander,
    ) -> Expanded<Operand> {
        let shift = expander.code.variable(Operand::usize(0));
        let sizes = stream.track.fields.iter().map(|field| field.scalar);
        let unit = sizes
            .min_by_key(|scalar| scalar.size())
            .expect("a record has a field");
        let unit = if unit == Scalar::Bool {
            Scalar::U8
        } else {
            unit.unsigned()
        };
        let is_written = !matches!(stream.track.origin, Origin::Param { mutable: false, .. });
        let copy = expander.nested(|expander| {
            // Slow threads may still be reading the last copy. A written row waits for them anyway.
            if self.is_in_loop && !is_written {
                expander.call(LangItem::ReleaseStaged, &[], None, &[])?;
            }
            let code = &mut expander.code;
            let lead = stream.lead.as_ref().expect("it can lead");
            let from = self
                .trip
                .address(stream, lead, &[self.stretch.first_trip], code);
            if is_shifted {
                let address = code.unary(UnaryOp::Reinterpret, from, Scalar::Usize);
                let excess = code.and(address, Operand::usize(Placement::ALIGNMENT - 1));
                code.assign(shift, excess);
            }
            let excess = code.snapshot(shift);
            let to = code.unchecked_element(array, excess, 1);
            let per_chunk = self.stretch.width * stream.track.record / unit.size();
            let len = code.mul(self.stretch.chunks, Operand::usize(per_chunk));
            let slices = [to, from].map(|start| [start, len, Operand::usize(1)]);
            let args = [
                &slices[0][..],
                &slices[1],
                &[excess],
                &[Operand::bool(is_written)],
            ];
            expander
                .call(LangItem::Stage, &[Type::Scalar(unit)], None, &args)
                .map(drop)
        })?;
        let code = &mut expander.code;
        let has_chunks = code.binary(BinaryOp::Ne, self.stretch.chunks, Operand::usize(0));
        code.when(has_chunks, copy);
        let excess = code.snapshot(shift);
        Ok(code.unchecked_element(array, excess, 1))
    }
}
