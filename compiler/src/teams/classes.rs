//! Sorts a launch's inner lengths into classes, each of which gets code of its own.
//!
//! A class is a range of lengths, and what they are a multiple of. The classes of a kernel do not
//! overlap, so a length gets the same code whichever launches came before it.

use rustc_hash::{FxHashMap, FxHashSet};
use wr_abi::{Requirement, Size, Sizes};

use super::{lengths::Formula, widths::divisibility};

const SHORTEST_CLASS: u64 = 4;
/// Between these, each doubling of the length has two classes. That keeps at least two thirds of
/// the registers for a row in use.
const FINE_CLASSES: std::ops::RangeInclusive<u64> = 128..=16384;
/// All longer lengths are one class.
const LONGEST_CLASS: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub least: u64,
    pub most: u64,
}

#[derive(Default)]
pub struct Classes {
    spans: FxHashMap<Formula, Span>,
    multiples: FxHashMap<Formula, u64>,
    long_rows: FxHashSet<Formula>,
    /// What a launch of the class meets.
    pub requirements: Vec<Requirement>,
}

impl Span {
    fn around(len: u64) -> Self {
        if len > LONGEST_CLASS {
            return Self::of(LONGEST_CLASS + 1, u64::MAX);
        }
        let power = len.next_power_of_two();
        let three_quarters = power / 4 * 3;
        match len {
            ..=SHORTEST_CLASS => Self::of(0, SHORTEST_CLASS),
            _ if !FINE_CLASSES.contains(&power) => Self::of(power / 2 + 1, power),
            _ if len <= three_quarters => Self::of(power / 2 + 1, three_quarters),
            _ => Self::of(three_quarters + 1, power),
        }
    }

    fn of(least: u64, most: u64) -> Self {
        Self { least, most }
    }
}

impl Classes {
    pub fn note_span(&mut self, len: &Formula, launch: &Sizes) {
        if self.span(Some(len)).is_some() {
            return;
        }
        let span = Span::around(launch.value_of(len).unwrap_or(u64::MAX));
        self.spans.insert(len.clone(), span);
        self.requirements.push(Requirement::Within {
            size: len.clone(),
            min: span.least,
            max: span.most,
        });
    }

    /// Notes whether a length is a multiple of the widest chunk, or else of a quarter of that. The
    /// second lets halves travel in pairs.
    pub fn note_multiple(&mut self, len: &Formula, widest: u64, launch: &Sizes) {
        if matches!(len, Size::Number(_)) || self.multiples.contains_key(len) {
            return;
        }
        let mut multiple = 1;
        for divisor in [widest, widest / 4].into_iter().filter(|&it| it > 1) {
            let divides = launch.meets(&divisibility(len, divisor, true));
            self.requirements.push(divisibility(len, divisor, divides));
            if divides {
                multiple = divisor;
                break;
            }
        }
        self.multiples.insert(len.clone(), multiple);
    }

    /// Notes only whether a length is at least `least`.
    pub fn note_least(&mut self, len: &Formula, least: u64, launch: &Sizes) {
        if !self.note_most(len, least - 1, launch) {
            self.long_rows.insert(len.clone());
        }
    }

    /// Notes and tells whether a length is at most `most`.
    pub fn note_most(&mut self, len: &Formula, most: u64, launch: &Sizes) -> bool {
        let is_short = launch.value_of(len).is_some_and(|value| value <= most);
        self.requirements.push(Requirement::Within {
            size: len.clone(),
            min: if is_short { 0 } else { most + 1 },
            max: if is_short { most } else { u64::MAX },
        });
        is_short
    }

    /// Whether [`Self::note_least`] has found a length to be that long.
    pub fn is_long(&self, len: Option<&Formula>) -> bool {
        len.is_some_and(|len| self.long_rows.contains(len))
    }

    pub fn span(&self, len: Option<&Formula>) -> Option<Span> {
        match len? {
            &Size::Number(number) => Some(Span::of(number, number)),
            len => self.spans.get(len).copied(),
        }
    }

    /// The greatest power of two up to `widest` that is known to divide a length.
    pub fn multiple(&self, len: Option<&Formula>, widest: u64) -> u64 {
        let known = match len {
            Some(&Size::Number(number)) => 1 << (number | widest).trailing_zeros(),
            _ => len
                .and_then(|len| self.multiples.get(len))
                .copied()
                .unwrap_or(1),
        };
        known.min(widest)
    }
}

#[test]
fn classes_cover_all_lengths_once() {
    let mut least = 0;
    let mut count = 1;
    while Span::around(least).most < u64::MAX {
        let span = Span::around(least);
        assert_eq!(span.least, least);
        assert!(Span::around(span.most) == span);
        least = span.most + 1;
        count += 1;
    }
    assert_eq!(count, 26);
}
