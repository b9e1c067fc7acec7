//! Steers around patterns of valid PTX that ptxas, and so the driver, compiles wrongly. CUDA 13.0
//! has all of these faults.
//!
//! LLVM's back end makes these patterns, so they can only be found in its finished text.

use std::fmt::Write;

use itertools::Itertools;
use rustc_hash::FxHashSet;

const FLOAT_TYPES: [&str; 4] = ["f16", "bf16", "f32", "f64"];
const EXTREMES_AND_MOVES: [&str; 5] = ["min", "max", "mov", "selp", "cvt"];

/// The prefixes of LLVM's registers and their widths, with the longer prefixes first.
const REGISTER_WIDTHS: [(&str, u32); 3] = [("%rd", 64), ("%rs", 16), ("%r", 32)];

pub fn applied(ptx: &str) -> String {
    let ptx = with_truncated_floats_as_bits(ptx);
    let ptx = with_negations_spelt_out(&ptx);
    let ptx = with_sixth_bits_apart(&ptx);
    with_branches_around_redux(&ptx)
}

/// A store may take the low bits of a wider register. But if a float instruction wrote that
/// register, ptxas converts the float to an integer instead. A move makes it plain bits again.
fn with_truncated_floats_as_bits(ptx: &str) -> String {
    let instructions = ptx.lines().filter_map(Instruction::parse);
    let floats: FxHashSet<_> = instructions
        .filter(Instruction::has_float_type)
        .filter_map(|instruction| instruction.registers().next())
        .collect();

    let mut text = String::new();
    for line in ptx.lines() {
        let truncated = Instruction::parse(line).map_or(Vec::new(), Instruction::truncated);
        for (register, width) in truncated {
            if floats.contains(register) {
                _ = writeln!(text, "\tmov.b{width} \t{register}, {register};");
            }
        }
        _ = writeln!(text, "{line}");
    }
    text
}

/// ptxas gets two things about signs wrong. From `sm_90` it joins two integer `min`s or `max`es into
/// one instruction, and drops a negation of its middle operand. And it works out `neg` and `abs` of
/// 16 bits in 32, so that the least integer does not wrap. It sees neither in these longer forms.
fn with_negations_spelt_out(ptx: &str) -> String {
    let instructions = ptx.lines().filter_map(Instruction::parse);
    let may_reach_extreme: FxHashSet<_> = instructions
        .filter(|instruction| EXTREMES_AND_MOVES.contains(&instruction.name()))
        .flat_map(Instruction::registers)
        .collect();

    replaced(ptx, |opcode, operands| match (opcode, operands) {
        ("neg.s32", &[to, from]) if may_reach_extreme.contains(to) => Some(format!(
            "\tnot.b32 \t{to}, {from};\n\tadd.s32 \t{to}, {to}, 1;"
        )),
        ("neg.s16", &[to, from]) => Some(format!(
            "\tnot.b16 \t{to}, {from};\n\tadd.s16 \t{to}, {to}, 1;"
        )),
        ("abs.s16", &[to, from]) => Some(format!(
            "\tabs.s16 \t{to}, {from};\n\tand.b16 \t{to}, {to}, 0xffff;"
        )),
        _ => None,
    })
}

/// ptxas tests the bits of a byte all at once, each into the predicate of its number. But from
/// `sm_90`, its code for a collective of a warp that has come apart overwrites predicate 6. It then
/// gives a wrong result, or gives up. This form of that bit's test is left alone, and is as fast.
fn with_sixth_bits_apart(ptx: &str) -> String {
    replaced(ptx, |opcode, operands| {
        let ty = opcode.strip_prefix("and.")?;
        let &[to, from, mask] = operands else {
            return None;
        };
        let bit = mask.parse::<u64>().ok().filter(|it| it.is_power_of_two())?;
        (bit.ilog2() % 8 == 6).then(|| {
            format!(
                "\tnot.{ty} \t{to}, {from};\n\tand.{ty} \t{to}, {to}, {mask};\n\
                 \txor.{ty} \t{to}, {to}, {mask};"
            )
        })
    })
}

/// Puts in each instruction's place the lines, if any, that are given for its opcode and operands.
fn replaced(ptx: &str, lines_for: impl Fn(&str, &[&str]) -> Option<String>) -> String {
    let mut text = String::new();
    for line in ptx.lines() {
        let replacement = Instruction::parse(line).and_then(|instruction| {
            let operands = instruction.operands.trim().strip_suffix(';')?;
            lines_for(instruction.opcode, &operands.split(", ").collect_vec())
        });
        _ = writeln!(text, "{}", replacement.as_deref().unwrap_or(line));
    }
    text
}

/// ptxas replaces a short branch by predicates on its instructions. If it keeps the condition in a
/// uniform predicate, a `redux` reads the ordinary predicate of the same number, which holds
/// something else. It leaves a branch alone if that skips a `pmevent`, and this one has no effect.
fn with_branches_around_redux(ptx: &str) -> String {
    let mut text = String::new();
    // An entry's first basic block is under no branch, and one event serves a whole block.
    let mut place_for_event = None;
    for line in ptx.lines() {
        _ = writeln!(text, "{line}");
        if line.starts_with(".visible .entry") {
            place_for_event = None;
        } else if line.ends_with(':') || line.contains(" bra ") {
            place_for_event = Some(text.len());
        } else if line.starts_with("\tredux.")
            && let Some(place) = place_for_event.take()
        {
            text.insert_str(place, "\tpmevent.mask \t0;\n");
        }
    }
    text
}

#[derive(Clone, Copy)]
struct Instruction<'a> {
    opcode: &'a str,
    operands: &'a str,
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (opcode, operands) = line.trim_start().split_once(char::is_whitespace)?;
        Some(Self { opcode, operands })
    }

    fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    fn has_float_type(&self) -> bool {
        let mut modifiers = self.opcode.split('.');
        modifiers.any(|modifier| FLOAT_TYPES.contains(&modifier))
    }

    fn registers(self) -> impl Iterator<Item = &'a str> {
        let words = self.operands.split([' ', '\t', ',', ';', '{', '}']);
        words.filter(|word| word.starts_with('%'))
    }

    /// The registers of which a store takes only the low bits, with their widths.
    fn truncated(self) -> Vec<(&'a str, u32)> {
        let Some(stored_width) = self.stored_width() else {
            return Vec::new();
        };
        let if_wider = |register: &'a str| {
            let mut classes = REGISTER_WIDTHS.into_iter();
            let (_, width) = classes.find(|(prefix, _)| register.starts_with(prefix))?;
            (width > stored_width).then_some((register, width))
        };
        self.registers().filter_map(if_wider).collect()
    }

    fn stored_width(self) -> Option<u32> {
        let (_, ty) = self.opcode.strip_prefix("st.")?.rsplit_once('.')?;
        ty.trim_start_matches(char::is_alphabetic).parse().ok()
    }
}
