//! The machine code that ptxas makes of our PTX is free of the faults that the compiler steers
//! around. The emulator cannot show those, and the same cases need a GPU to run.

use std::fs;

use itertools::Itertools;
use libtest_mimic::Trial;

use crate::support::{assemble, compile, target};

/// An instruction of `sm_90` starts with 12 bits of opcode, and 4 that name its predicate.
const INSTRUCTION_BYTES: usize = 16;
const ALWAYS: u64 = 7;
const REDUX: u64 = 0x3c4;
/// `BSSY`, which names the place where a warp that branches is to meet again.
const OPEN_BARRIER: u64 = 0x945;
/// `R2P`, whose bits 32 to 39 are those of a byte that it copies to predicates.
const BITS_TO_PREDICATES: u64 = 0x804;
/// `VIMNMX3`.
const EXTREME_OF_THREE: u64 = 0x20f;
/// From `f32` or a half, from `f64`, and from `f32` to a byte.
const FLOAT_TO_INTEGER: [u64; 3] = [0x305, 0x311, 0x243];

pub fn trials() -> Vec<Trial> {
    trials![
        no_redux_has_a_predicate,
        no_store_converts_a_float,
        no_test_of_bits_sets_predicate_6,
        no_extreme_of_three_takes_a_negation,
        checks_open_no_convergence_barrier,
    ]
}

fn no_redux_has_a_predicate() {
    let predicates = starts_of(&[REDUX]).map(|start| start >> 12 & 0xf);
    assert_eq!(predicates.unique().collect_vec(), [ALWAYS]);
}

fn no_store_converts_a_float() {
    assert_eq!(starts_of(&FLOAT_TO_INTEGER).count(), 0);
}

fn no_test_of_bits_sets_predicate_6() {
    let bytes = starts_of(&[BITS_TO_PREDICATES]).map(|start| start >> 32);
    assert_eq!(bytes.fold(0, |all, byte| all | byte) >> 5, 1);
}

fn no_extreme_of_three_takes_a_negation() {
    let extremes_of = |operands: &str| {
        let source = format!("kernel k(x: &[i32; 3], y: &mut i32) {{ *y = {operands}; }}");
        count_of(EXTREME_OF_THREE, &source)
    };
    assert_eq!(extremes_of("max(max(x[0], x[1]), x[2])"), 1);
    assert_eq!(extremes_of("max(max(-x[0], -x[1]), -x[2])"), 0);
}

/// The fault handler has barriers of its own, so a kernel with one check sets the standard.
fn checks_open_no_convergence_barrier() {
    let barriers_with = |value: &str| {
        let source = format!(
            "#[block(32)] kernel chain(x: &[u32], y: &mut [u32; 32]) {{
                y[thread_id()] = warp_reduce(mul, {value});
            }}"
        );
        count_of(OPEN_BARRIER, &source)
    };
    let of_one_check = barriers_with("x[thread_id()]");
    assert!(of_one_check > 0, "the opcode is not recognised");
    assert_eq!(barriers_with("x[x[x[thread_id()]]]"), of_one_check);
}

/// How many instructions have this opcode and no predicate.
fn count_of(opcode: u64, source: &str) -> usize {
    let starts = instruction_starts(source).into_iter();
    starts
        .filter(|start| start & 0xffff == ALWAYS << 12 | opcode)
        .count()
}

/// The start of each instruction in the cases that has one of these opcodes.
fn starts_of(opcodes: &[u64]) -> impl Iterator<Item = u64> {
    let source = fs::read_to_string("tests/cases/passes/assembler.wr").unwrap();
    let starts = instruction_starts(&source).into_iter();
    // These instructions leave bits 40 to 63 clear, which tells them from the file's other data.
    starts.filter(|start| start >> 40 == 0 && opcodes.contains(&(start & 0xfff)))
}

/// The first 64 bits of all that may be an instruction in the assembled file.
fn instruction_starts(source: &str) -> Vec<u64> {
    let code = assemble(&compile(source, target(90)));
    code.chunks_exact(INSTRUCTION_BYTES)
        .map(|bytes| u64::from_le_bytes(bytes[..8].try_into().unwrap()))
        .collect()
}
