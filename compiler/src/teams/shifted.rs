//! Loads a chunk of 16 bytes that is aligned only as its elements are.
//!
//! It takes the two aligned *slots* of that size in which the chunk lies. So the 16 bytes on either
//! side of the chunk must exist, and must not change.

use itertools::Itertools;
use wr_abi::{Placement, Scalar};

use crate::{
    ir::{BinaryOp, Builder, Class, Op, Operand, UnaryOp, Value},
    passes::groups::words::WORD,
};

const SLOT: u64 = Placement::ALIGNMENT;
const WORDS: usize = (SLOT / WORD) as usize;

/// For an element of so many bytes. It is the same for all chunks of a row.
pub fn bytes_past_slot(pointer: Operand, size: u64, code: &mut Builder) -> Operand {
    let address = code.unary(UnaryOp::Reinterpret, pointer, Scalar::Usize);
    let low = code.cast(address, Scalar::U32);
    code.and(low, Operand::u32((SLOT - size) as u32))
}

/// Gives the words of a chunk that starts `excess` bytes past a slot's start.
pub fn load(start: Operand, excess: Operand, code: &mut Builder) -> Value {
    let back = code.cast(excess, Scalar::Usize);
    let back = code.binary(BinaryOp::Sub, Operand::usize(0), back);
    let first_slot = code.unchecked_element(start, back, 1);
    let mut words = Vec::new();
    for offset in [0, SLOT] {
        let pointer = code.offset(first_slot, offset);
        words.extend(code.instr(Op::Load { pointer }, &[Class::Scalar(Scalar::U32); WORDS]));
    }
    without_first_bytes(words, excess, code)
}

/// The words of a slot's length that start so many bytes, fewer than that length, into `words`.
fn without_first_bytes(mut words: Value, bytes: Operand, code: &mut Builder) -> Value {
    for dropped in [2, 1] {
        let bit = code.and(bytes, Operand::u32(dropped as u32 * WORD as u32));
        let drops = code.binary(BinaryOp::Ne, bit, Operand::u32(0));
        let choices = words.iter().zip(&words[dropped..]);
        let chosen = choices.map(|(&kept, &later)| code.select(drops, later, kept));
        words = chosen.collect();
    }
    let within_word = code.and(bytes, Operand::u32(WORD as u32 - 1));
    let bits = code.mul(within_word, Operand::u32(8));
    let pairs = words.into_iter().tuple_windows().take(WORDS);
    let shifted = pairs.map(|(low, high)| {
        let both = code.join_words(&mut [low, high].into_iter(), Scalar::U64);
        let moved = code.binary(BinaryOp::Shr, both, bits);
        code.cast(moved, Scalar::U32)
    });
    shifted.collect()
}
