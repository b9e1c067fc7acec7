//! Writes kernels as LLVM functions, and describes them in the manifest.

use std::ops::RangeInclusive;

use itertools::Itertools;
use wr_abi::{Dim3, Manifest, Param, ParamKind, Scalar, Target};

use super::{function::Function, memory::dynamic_shared_bytes, module::Module};
use crate::{
    ir::{self, Kernel, Op, StmtKind},
    passes::loops::LOADS_IN_FLIGHT,
    source::Source,
};

/// With running totals of so many words, a loop fits 128 registers, but ptxas often takes a few
/// more. That halves the threads which keep memory busy.
const LARGE_STATE: RangeInclusive<u64> = 48..=80;
/// So many threads of 128 registers fill a multiprocessor.
const THREADS_WITH_LARGE_STATE: u128 = 512;

/// The manifest, and a module in LLVM's text form for each `group_size` kernels.
pub fn write(
    kernels: &[Kernel],
    group_size: usize,
    source: &Source,
    target: Target,
) -> (Vec<String>, Manifest) {
    let mut module = Module::new(source, target);
    let mut texts = Vec::new();
    for group in kernels.chunks(group_size) {
        texts.push(
            module.text(|module| group.iter().map(|kernel| define(kernel, module)).collect()),
        );
    }
    let manifest = Manifest {
        faults: module.into_faults(),
        ..describe(kernels, source, target)
    };
    (texts, manifest)
}

/// The manifest without its fault sites, which only code has.
pub fn describe(kernels: &[Kernel], source: &Source, target: Target) -> Manifest {
    Manifest {
        sources: source.files.iter().map(|file| file.name.clone()).collect(),
        arch: target.arch(),
        ptx_version: target.ptx_version(),
        kernels: kernels.iter().map(entry).collect(),
        faults: Vec::new(),
    }
}

fn entry(kernel: &Kernel) -> wr_abi::Kernel {
    let mut entry = kernel.entry.clone();
    entry.params.push(Param::new(
        "fault_record",
        ParamKind::FaultRecord,
        Scalar::U8.into(),
    ));
    entry.dynamic_shared = dynamic_shared_bytes(kernel).unwrap_or(0) as u32;
    entry
}

fn define(kernel: &Kernel, module: &mut Module) -> String {
    let mut function = Function::new(module, kernel);
    function.declare_regions();
    if function.list(&kernel.body) {
        function.effect("ret void");
    }

    let mut shape = match kernel.symbols.block {
        Some(block) => format!(r#""nvvm.reqntid"="{}""#, block.0.iter().join(",")),
        // The limit makes ptxas leave registers enough for any block.
        None => format!(r#""nvvm.maxntid"="{}""#, Dim3::MAX_BLOCK_THREADS),
    };
    let teams = kernel.entry.teams.as_ref();
    if let Some(teams) = teams.filter(|teams| teams.cluster > 1) {
        shape += &format!(r#" "nvvm.cluster_dim"="{},1,1""#, teams.cluster);
    }
    if let Some(blocks) = teams
        .filter(|_| kernel.symbols.shares_registers)
        .and_then(|it| it.resident)
    {
        // With more registers, these blocks would not all fit on a multiprocessor.
        shape += &format!(r#" "nvvm.minctasm"="{blocks}""#);
    } else if let Some(blocks) = resident_blocks(kernel) {
        shape += &format!(r#" "nvvm.minctasm"="{blocks}""#);
    }
    // `sanitize_thread` only stops LLVM from hoisting a load out of its guard, which would add a
    // race.
    let attributes = format!(
        r#"convergent nounwind sanitize_thread "no-jump-tables"="true" "no-builtins" {shape}"#
    );
    let params = function.params();
    function.finish(&params, &attributes)
}

/// For how many blocks on a multiprocessor ptxas should plan, where its own choice is poor.
fn resident_blocks(kernel: &Kernel) -> Option<u128> {
    if !kernel.entry.auto_grid || kernel.entry.workspace_bytes() == 0 {
        return None;
    }
    match kernel.symbols.block {
        Some(block) if LARGE_STATE.contains(&most_carried_words(kernel)) => {
            Some((THREADS_WITH_LARGE_STATE / block.count()).max(1))
        }
        // Otherwise ptxas keeps to 32 registers for the sake of occupancy, and holds loads back.
        _ => needs_loads_in_flight(kernel).then_some(1),
    }
}

/// The most registers that a loop keeps from one trip to the next.
fn most_carried_words(kernel: &Kernel) -> u64 {
    let mut most = 0;
    ir::walk(&kernel.body, &mut |stmt| {
        if let StmtKind::Loop(body) = &stmt.kind {
            let copies = body.iter().rev().take_while(|stmt| stmt.is_copy());
            let types = copies.map(|copy| kernel.symbols.scalar(copy.results()[0]));
            most = most.max(types.map(|ty| ty.size().div_ceil(4)).sum());
        }
    });
    most
}

/// The automatic grid of a reduction half fills a GPU, and relies on each thread's batch of loads.
fn needs_loads_in_flight(kernel: &Kernel) -> bool {
    let has_batch = |list: &[ir::Stmt]| {
        let loads = list
            .iter()
            .filter(|stmt| matches!(stmt.op(), Some(Op::Load { .. })));
        loads.count() >= LOADS_IN_FLIGHT
    };
    ir::any_stmt(&kernel.body, |stmt| stmt.lists().any(has_batch))
}
