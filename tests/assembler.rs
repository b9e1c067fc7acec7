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
/// From `f32` or a half, from `f64`, and from `f32` to a byte.
const FLOAT_TO_INTEGER: [u64; 3] = [0x305, 0x311, 0x243];

pub fn trials() -> Vec<Trial> {
    trials![
        no_redux_has_a_predicate,
        no_store_converts_a_float,
        checks_open_no_convergence_barrier,
    ]
}

fn no_redux_has_a_predicate() {
    let predicates = predicates_of(&[REDUX]);
    assert_eq!(predicates.into_iter().unique().collect_vec(), [ALWAYS]);
}

fn no_store_converts_a_float() {
    assert_eq!(predicates_of(&FLOAT_TO_INTEGER).len(), 0);
}

/// The fault handler has barriers of its own, so a kernel with one check sets the standard.
fn checks_open_no_convergence_barrier() {
    let barriers_with = |value: &str| {
        let source = format!(
            "#[block(32)] kernel chain(x: &[u32], y: &mut [u32; 32]) {{
                y[thread_id()] = warp_reduce(mul, {value});
            }}"
        );
        let starts = instruction_starts(&source).into_iter();
        let opens_barrier = |start: &u64| start & 0xffff == ALWAYS << 12 | OPEN_BARRIER;
        starts.filter(opens_barrier).count()
    };
    let of_one_check = barriers_with("x[thread_id()]");
    assert!(of_one_check > 0, "the opcode is not recognised");
    assert_eq!(barriers_with("x[x[x[thread_id()]]]"), of_one_check);
}

/// The predicate of each instruction in the cases that has one of these opcodes.
fn predicates_of(opcodes: &[u64]) -> Vec<u64> {
    let source = fs::read_to_string("tests/cases/passes/assembler.wr").unwrap();
    let starts = instruction_starts(&source).into_iter();
    // These instructions leave bits 40 to 63 clear, which tells them from the file's other data.
    let wanted = starts.filter(|start| start >> 40 == 0 && opcodes.contains(&(start & 0xfff)));
    wanted.map(|start| start >> 12 & 0xf).collect()
}

/// The first 64 bits of all that may be an instruction in the assembled file.
fn instruction_starts(source: &str) -> Vec<u64> {
    let code = assemble(&compile(source, target(90)));
    code.chunks_exact(INSTRUCTION_BYTES)
        .map(|bytes| u64::from_le_bytes(bytes[..8].try_into().unwrap()))
        .collect()
}
