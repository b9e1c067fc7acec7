//! An instruction as the text spells it.

use std::str::FromStr;

use wr_abi::Scalar;

pub struct Statement<'a> {
    /// A predicate, and the value for which the instruction runs.
    pub guard: Option<(&'a str, bool)>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone)]
pub enum Operand<'a> {
    Name(&'a str),
    Number(u64),
    /// A base, and perhaps an offset.
    Address(Vec<Operand<'a>>),
    List(Vec<Operand<'a>>),
}

/// Why a statement was not decoded.
pub enum Refusal {
    /// No instruction that wrc emits has this form.
    Unknown,
    Named(String),
}

pub type Decoded<T = ()> = Result<T, Refusal>;

/// Refuses a statement as unknown unless the condition holds.
pub fn require(condition: bool) -> Decoded {
    if condition {
        Ok(())
    } else {
        Err(Refusal::Unknown)
    }
}

/// The type that a word such as `s32` names.
pub fn scalar(word: &str) -> Option<Scalar> {
    if word == "pred" {
        return Some(Scalar::Bool);
    }
    match word.split_at_checked(1)? {
        ("b" | "u", width @ ("8" | "16" | "32" | "64")) => format!("u{width}").parse().ok(),
        ("s", width) => format!("i{width}").parse().ok(),
        _ => word
            .parse()
            .ok()
            .filter(|ty: &Scalar| ty.is_float() && !ty.is_fp8()),
    }
}

/// The parts of an opcode after the first. Each must be taken, so that none is silently ignored.
pub struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    /// Splits an opcode into its name and its modifiers.
    pub fn split(opcode: &'a str) -> (&'a str, Self) {
        let mut words = opcode.split('.');
        let name = words.next().unwrap_or_default();
        (name, Self(words.collect()))
    }

    pub fn are_all_taken(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the first modifier that `read` understands.
    fn take_with<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        for (position, word) in self.0.iter().enumerate() {
            if let Some(value) = read(word) {
                self.0.remove(position);
                return Some(value);
            }
        }
        None
    }

    /// Takes the first modifier that is among `words`, and gives its index there.
    pub fn take_one_of(&mut self, words: &[&str]) -> Option<usize> {
        self.take_with(|word| words.iter().position(|known| *known == word))
    }

    /// Takes a modifier, and says whether it was there.
    pub fn take(&mut self, word: &str) -> bool {
        self.take_one_of(&[word]).is_some()
    }

    /// Puts another modifier in the place of one, and says whether that was there.
    pub fn replace(&mut self, word: &str, other: &'a str) -> bool {
        let was_there = self.take(word);
        self.0.extend(was_there.then_some(other));
        was_there
    }

    pub fn take_parsed<T: FromStr>(&mut self) -> Option<T> {
        self.take_with(|word| word.parse().ok())
    }

    pub fn take_type(&mut self) -> Decoded<Scalar> {
        self.take_with(scalar).ok_or(Refusal::Unknown)
    }
}
