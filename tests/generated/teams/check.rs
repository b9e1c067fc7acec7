//! Compares what a team's generated programs do with the oracle's verdicts.

use std::panic::{self, AssertUnwindSafe};

use itertools::Itertools;
use libtest_mimic::Trial;
use wr_runtime::{Device, Grid, Launch};

use super::{
    choices::Choices,
    draw,
    layout::{bits_in, buffer_of},
    oracle::{self, Fault, Memory},
    program::{Program, Role},
    source::source,
};
use crate::{
    generated::build::{Prepared, own_fault},
    support::{is_wanted_on_gpu, note_attempt, on_both_devices, setting},
};

/// The programs are spread over this many trials, which run side by side.
const SHARDS: u64 = 16;

pub fn trials() -> Vec<Trial> {
    let count = setting("WRC_PROGRAMS", 320).div_ceil(SHARDS);
    let trials_of = |shard| {
        let name = format!("generated::teams_{shard:02}");
        on_both_devices(&name, move |device| check_shard(device, count, shard))
    };
    (0..SHARDS).flat_map(trials_of).collect()
}

fn check_shard(device: &Device, count: u64, shard: u64) {
    for number in 0..count {
        let seed = setting("WRC_SEED", 0) << 32 | (number * SHARDS + shard);
        let mut choices = Choices::random(seed);
        let Err(mut report) = check(&draw::program(&mut choices), device) else {
            continue;
        };
        choices.shrink(setting("WRC_SHRINK", 1000), |simpler| {
            let outcome = check(&draw::program(simpler), device);
            outcome.map_err(|shorter| report = shorter).is_err()
        });
        panic!("program {number} of this shard fails. At its simplest:\n\n{report}");
    }
}

fn check(program: &Program, device: &Device) -> Result<(), String> {
    let verdict = oracle::run(program);
    let newest = device.limits().map_or(u32::MAX, |(arch, _)| arch.0);
    let is_too_new = program.build.arch > newest || !is_wanted_on_gpu(program.build.arch);
    // On a GPU a fault would end CUDA for the whole suite.
    if is_too_new || (verdict.is_err() && device.is_gpu()) {
        return Ok(());
    }
    let source = source(program);
    note_attempt(report(program, &source, "it does not end"));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| launch(program, &source, device)));
    let problem = match (outcome, verdict) {
        (Err(_), _) => Some("wrc panics".to_owned()),
        (Ok(Ok(found)), Ok(wanted)) => first_difference(program, &found, &wanted),
        (Ok(Ok(_)), Err(fault)) => Some(format!("the launch must fault with {fault:?}")),
        (Ok(Err(error)), Err(fault)) if is_fault(&error, fault) => None,
        (Ok(Err(error)), _) => Some(error.to_string()),
    };
    problem.map_or(Ok(()), |problem| Err(report(program, &source, &problem)))
}

fn is_fault(error: &anyhow::Error, fault: Fault) -> bool {
    let is_about_bounds = own_fault(error).map(|message| message.contains("out of bounds"));
    is_about_bounds == Some(fault == Fault::OutOfBounds)
}

/// Gives the memory of the parameters afterwards.
fn launch(program: &Program, source: &str, device: &Device) -> anyhow::Result<Memory> {
    let initial = oracle::initial_memory(program);
    let pairs = program.arrays.iter().zip(&initial);
    let params = pairs.filter(|(array, _)| array.is_param());
    let mut buffers = params
        .map(|(array, bits)| (array, buffer_of(device, array.element, bits)))
        .collect_vec();
    let args = buffers
        .iter_mut()
        .map(|(array, buffer)| array.layout.view(buffer));
    let launch = Launch {
        grid: program
            .blocks
            .map_or(Grid::Auto, |blocks| Grid::Blocks(blocks.into())),
        block: program.launched_block,
        seed: program.seed,
    };
    Prepared::new(source, program.build, device)?.run(&launch, args.collect())?;
    Ok(buffers
        .iter()
        .map(|(array, buffer)| bits_in(buffer, array.element))
        .collect())
}

fn first_difference(program: &Program, found: &Memory, wanted: &Memory) -> Option<String> {
    let arrays = program.arrays.iter().zip(wanted);
    let params = arrays.filter(|(array, _)| array.is_param());
    params.zip_eq(found).find_map(|((array, wanted), found)| {
        let position = found.iter().zip_eq(wanted).position(|(a, b)| a != b)?;
        Some(format!(
            "element {position} of the buffer of `{}` has the bits {:#x}, not {:#x}",
            array.name, found[position], wanted[position]
        ))
    })
}

/// The `// run:` line has the same shapes, but neither the same data nor the layouts.
fn report(program: &Program, source: &str, problem: &str) -> String {
    let mut line = format!("// run: --arch sm_{}", program.build.arch);
    if let Some(blocks) = program.blocks {
        line += &format!(" --grid {blocks}");
    }
    if let Some(block) = program.launched_block {
        line += &format!(" --block {}", block.0.iter().join(","));
    }
    let mut layouts = String::new();
    for array in program.arrays.iter().filter(|array| array.is_param()) {
        let limit = match array.role {
            Role::Below(limit) => limit.max(1),
            _ => 16,
        };
        layouts += &format!("// {}: {:?}\n", array.name, array.layout);
        if !array.layout.shape.is_empty() {
            let shape = array.layout.shape.iter().join("x");
            line += &format!(" {}=rand:{shape}:0:{limit}", array.name);
        }
    }
    format!(
        "{problem}\n\n{source}\n// {:?}\n{layouts}{line}\n",
        program.build
    )
}
