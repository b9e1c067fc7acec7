//! How wide the accesses of a stream may be, and those accesses themselves.
//!
//! Nothing is tested at run time. A variant takes the alignment that its launches have, and leaves
//! it to the host to test that.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wr_abi::{Field, LaunchSizes, Placement, Quantity, Requirement, Scalar, Size, SizeOp};

use super::{
    lengths::{Formula, Lengths, formula},
    shifted,
    streams::Track,
};
use crate::{
    analysis::Atom,
    ir::{self, Builder, Kernel, Local, Op, Operand, TeamOp},
    passes::groups::words::{WORD, pack_values, unpack},
};

/// Says that a formula is a multiple of a number, or that it is none.
pub fn divisibility(size: &Formula, divisor: u64, is_multiple: bool) -> Requirement {
    Requirement::Within {
        size: formula(SizeOp::Rem, size.clone(), Size::Number(divisor)),
        min: if is_multiple { 0 } else { 1 },
        max: if is_multiple { 0 } else { u64::MAX },
    }
}

/// What is known of the address that a stream is computed from.
#[derive(Clone, Copy)]
enum Root {
    Argument(u16),
    Aligned(u64),
}

pub struct Alignments<'a> {
    launch: Option<&'a LaunchSizes>,
    roots: FxHashMap<Operand, Root>,
    /// What the host must test.
    pub requirements: Vec<Requirement>,
}

impl<'a> Alignments<'a> {
    pub fn new(kernel: &Kernel, launch: Option<&'a LaunchSizes>) -> Self {
        let mut roots = FxHashMap::default();
        for (instr, _) in ir::instrs(&kernel.body) {
            let root = match (&instr.op, instr.op.team()) {
                (&Op::Param { index, part: 0 }, _) => Root::Argument(index as u16),
                (&Op::Address(region), _) => Root::Aligned(kernel.symbols.regions[region].align),
                (_, Some(TeamOp::Scratch { .. })) => Root::Aligned(Placement::ALIGNMENT),
                _ => continue,
            };
            roots.insert(instr.results[0].into(), root);
        }
        Self {
            launch,
            roots,
            requirements: Vec::new(),
        }
    }

    /// The form of a track's chunks of so many trips.
    pub fn form(&mut self, track: &Track, trips: u64, lengths: &Lengths) -> Form {
        let bytes = trips * track.record;
        let sizes = track.fields.iter().map(|field| field.scalar.size());
        let largest = sizes.max().expect("a record has a field");
        let widths = [16, 8, WORD].into_iter();
        let mut gains = widths.filter(|&width| width > largest && bytes.is_multiple_of(width));
        Form {
            record: track.record,
            fields: track.fields.clone(),
            trips,
            width: gains.find(|&width| self.starts_aligned(track, width, lengths)),
            excess: None,
        }
    }

    /// Whether the first trip's address is a multiple of `width`.
    pub fn starts_aligned(&mut self, track: &Track, width: u64, lengths: &Lengths) -> bool {
        let Some(conditions) = self.conditions(track, width, lengths) else {
            return false;
        };
        let mut required = Vec::new();
        for (candidates, divisor) in conditions {
            let holds = |size: &&Formula| self.holds(&divisibility(size, divisor, true));
            match candidates.iter().find(holds) {
                Some(size) => required.push(divisibility(size, divisor, true)),
                None => {
                    // This keeps an aligned launch from settling for the slower code.
                    let opposite = divisibility(&candidates[0], divisor, false);
                    if self.holds(&opposite) {
                        opposite.add_to(&mut self.requirements);
                    }
                    return false;
                }
            }
        }
        for requirement in required {
            requirement.add_to(&mut self.requirements);
        }
        true
    }

    /// Whether a loop's trips can be numbered in 31 bits.
    pub fn is_short(&mut self, trips: Option<&Formula>) -> bool {
        trips.is_some_and(|trips| self.is_at_most(trips, Quantity::MAX_SMALL as u64))
    }

    /// Whether a size is no more than a number, in all launches that the code will accept.
    pub fn is_at_most(&mut self, size: &Formula, max: u64) -> bool {
        let size = size.clone();
        let requirement = Requirement::Within { size, min: 0, max };
        let is_met = self.holds(&requirement);
        if is_met {
            requirement.add_to(&mut self.requirements);
        }
        is_met
    }

    fn holds(&self, requirement: &Requirement) -> bool {
        self.launch.is_some_and(|launch| launch.meets(requirement))
    }

    /// For each term of the address that is not aligned by itself: its factors, of which one must
    /// be a multiple of the number. Later extents come first, as they are those of inner axes.
    fn conditions(
        &self,
        track: &Track,
        width: u64,
        lengths: &Lengths,
    ) -> Option<Vec<(Vec<Formula>, u64)>> {
        let mut conditions = Vec::new();
        match *self.roots.get(&track.root)? {
            Root::Argument(param) => {
                conditions.push((vec![Size::Name(Quantity::Misalignment(param))], width));
            }
            Root::Aligned(align) if align >= width => {}
            Root::Aligned(_) => return None,
        }
        for (factors, coefficient) in track.start.terms() {
            let divisor = width.checked_shr(coefficient.trailing_zeros()).unwrap_or(0);
            if divisor <= 1 {
                continue;
            }
            let known = factors.iter().rev().filter_map(|&atom| match atom {
                Atom::Launch(Quantity::Grid(_) | Quantity::Block(_)) => None,
                Atom::Launch(quantity) => Some(Size::Name(quantity)),
                Atom::Local(local) => lengths.of_operand(local.into()),
            });
            let candidates = Some(known.collect_vec()).filter(|it| !it.is_empty())?;
            conditions.push((candidates, divisor));
        }
        Some(conditions)
    }
}

/// How the records of a chunk pass between memory and registers. In registers they are *parts*:
/// words where the accesses are wide, and else the scalars themselves.
#[derive(Clone)]
pub struct Form {
    pub record: u64,
    fields: Vec<Field>,
    trips: u64,
    /// The bytes of each access, if that takes several scalars.
    pub width: Option<u64>,
    /// If its loads are [`shifted`], how many bytes past an aligned address each chunk starts.
    pub excess: Option<Operand>,
}

impl Form {
    /// New variables for the parts, which start with no value.
    pub fn declare(&self, code: &mut Builder) -> Vec<Local> {
        let parts = self.parts().into_iter();
        let unused = parts.map(|part| Operand::Unused(part.scalar.into()));
        unused.map(|value| code.variable(value)).collect()
    }

    pub fn load(&self, start: Operand, parts: &[Local], code: &mut Builder) {
        if let Some(excess) = self.excess {
            let words = shifted::load(start, excess, code);
            return code.assign_all(parts, &words);
        }
        for (offset, parts) in self.accesses(parts) {
            let pointer = code.offset(start, offset);
            let classes = parts.iter().map(|&it| code.symbols.class(it)).collect_vec();
            let values = code.instr(Op::Load { pointer }, &classes);
            code.assign_all(parts, &values);
        }
    }

    pub fn store(&self, start: Operand, parts: &[Local], code: &mut Builder) {
        for (offset, parts) in self.accesses(parts) {
            let pointer = code.offset(start, offset);
            let values = parts.iter().map(|&part| part.into()).collect();
            code.effect(Op::Store { pointer, values });
        }
    }

    /// A field of one trip's record.
    pub fn get(&self, parts: &[Local], trip: usize, field: Field, code: &mut Builder) -> Operand {
        let offset = trip as u64 * self.record + field.offset;
        if self.width.is_some() && field.scalar.size() < WORD {
            // LLVM would see a vector of halves, and take two instructions to widen the upper ones.
            let word = code.opaque(parts[(offset / WORD) as usize].into());
            let offset = offset % WORD;
            return unpack(&[code.variable(word)], Field { offset, ..field }, code);
        }
        if self.width.is_some() {
            return unpack(parts, Field { offset, ..field }, code);
        }
        let position = self.scalars().position(|scalar| scalar.offset == offset);
        parts[position.expect("the record has the field")].into()
    }

    /// Assigns the parts, from every field of every record in the order of their addresses.
    pub fn set(&self, parts: &[Local], values: &[Operand], code: &mut Builder) {
        match self.width {
            Some(_) => pack_values(parts, &self.scalars().collect_vec(), values, code),
            None => code.assign_all(parts, values),
        }
    }

    /// Whether an aligned chunk would take fewer accesses than it has scalars.
    pub fn is_worth_a_word(&self) -> bool {
        self.trips * self.record >= WORD
    }

    pub fn part_count(&self) -> usize {
        self.parts().len()
    }

    fn scalars(&self) -> impl Iterator<Item = Field> {
        let places = (0..self.trips).cartesian_product(&self.fields);
        places.map(|(trip, &field)| Field {
            offset: trip * self.record + field.offset,
            ..field
        })
    }

    fn parts(&self) -> Vec<Field> {
        if self.width.is_none() {
            return self.scalars().collect();
        }
        let word = |number| Field {
            offset: number * WORD,
            scalar: Scalar::U32,
        };
        (0..self.trips * self.record / WORD).map(word).collect()
    }

    /// The offset and the parts of each access.
    fn accesses<'p>(&self, parts: &'p [Local]) -> Vec<(u64, &'p [Local])> {
        let each = self.width.map_or(1, |width| (width / WORD) as usize);
        let offsets = self.parts().into_iter().step_by(each).map(|it| it.offset);
        offsets.zip(parts.chunks(each)).collect()
    }
}
