//! The emulator's checks can fail: each test damages a module that passes, and sees it refused.

use libtest_mimic::Trial;
use wr_abi::{Arch, PtxVersion, Target};
use wr_compiler::{Emit, LaunchClass, Options, Source};
use wr_runtime::{Arg, Device, Error, FindingKind, Launch};

use crate::support::{compile, target};

pub fn trials() -> Vec<Trial> {
    trials![
        a_full_mask_for_a_derived_one,
        a_full_mask_before_ptx_had_masks,
        a_dropped_ballot,
        a_lane_outside_its_own_mask,
        a_value_from_an_absent_lane,
        a_dropped_barrier,
        a_dropped_barrier_of_a_collective,
        a_dropped_warp_barrier,
        a_barrier_for_part_of_a_block,
        a_loop_that_threads_leave_alone,
        a_dropped_fence,
        a_misaligned_access,
        lanes_at_different_instructions,
        a_workspace_that_is_not_cleared,
        a_dropped_part_of_a_grids_barrier,
        a_grids_barrier_without_a_cooperative_launch,
        a_dropped_barrier_of_a_cluster,
        a_dropped_wait_for_a_copy,
    ]
}

/// Unlike a reduction, a broadcast leaves the other lanes out, and so needs a derived mask.
const GUARDED_BROADCAST: &str = "if x[t] % 3 != 0 { out[t] = broadcast(x[t]); }";

fn build(body: &str, target: Target) -> String {
    let text = format!(
        "fn xor_plus(a: u32, b: u32) -> u32 {{ (a ^ b) + 1 }}
        #[block(64)] kernel k(x: &[u32; 64], out: &mut [u32; 64], total: Reduce<add, u32>) {{
            let t = thread_id();
            {body}
        }}"
    );
    compile(&text, target)
}

fn run(ptx: &str, blocks: u32, seed: u64) -> Result<(), Error> {
    let device = Device::EMULATOR;
    let x = device.buffer(&[std::array::from_fn::<u32, 64, _>(|t| t as u32)])?;
    let mut out = device.buffer(&[[0u32; 64]])?;
    let mut total = device.buffer(&[0u32])?;
    let args = vec![(&x).into(), (&mut out).into(), (&mut total).into()];
    device.load(&[ptx])?.launch(
        "k",
        &Launch {
            seed,
            ..Launch::blocks(blocks)
        },
        args,
    )
}

/// Changes the first `count` lines that hold `text`.
fn damaged(ptx: &str, text: &str, count: usize, change: impl Fn(&str) -> String) -> String {
    let mut left = count;
    let mut result = String::new();
    for line in ptx.lines() {
        if left > 0 && line.contains(text) {
            left -= 1;
            result += &change(line);
        } else {
            result += line;
        }
        result.push('\n');
    }
    assert!(left < count, "no line holds `{text}`");
    result
}

fn with_operand(line: &str, position: usize, operand: &str) -> String {
    let mut operands: Vec<_> = line.trim_end_matches(';').split(", ").collect();
    operands[position] = operand;
    operands.join(", ") + ";"
}

fn result_of(line: &str) -> &str {
    line.split([' ', '\t', ','])
        .find(|word| word.starts_with('%'))
        .unwrap()
}

#[track_caller]
fn is_found(kind: FindingKind, blocks: u32, ptx: &str, damaged: &str) {
    is_found_by(|ptx, seed| run(ptx, blocks, seed), &[kind], ptx, damaged);
}

/// Some damage shows as one of several kinds, depending on who comes first.
#[track_caller]
fn is_found_by(
    run: impl Fn(&str, u64) -> Result<(), Error>,
    kinds: &[FindingKind],
    ptx: &str,
    damaged: &str,
) {
    for seed in 0..5 {
        run(ptx, seed).unwrap();
        let Err(Error::Kernel(failure)) = run(damaged, seed) else {
            panic!("the emulator finds nothing with the seed {seed}");
        };
        assert!(kinds.contains(&failure.check.unwrap()), "{failure}");
        assert!(!failure.places.is_empty(), "{failure}");
    }
}

fn a_full_mask_for_a_derived_one() {
    let ptx = build(GUARDED_BROADCAST, target(75));
    is_found(
        FindingKind::WrongMask,
        1,
        &ptx,
        &damaged(&ptx, "shfl.sync.idx", 1, |line| with_operand(line, 4, "-1")),
    );
}

fn a_full_mask_before_ptx_had_masks() {
    let ptx = build(
        &format!("{GUARDED_BROADCAST} out[t] += broadcast(x[t]);"),
        Target::new(Arch(53), Some(PtxVersion(42))).unwrap(),
    );
    // The absent lanes turn up at a later shuffle.
    is_found(
        FindingKind::Divergence,
        1,
        &ptx,
        &damaged(&ptx, "// wr.lanes %", usize::MAX, |_| {
            "// wr.lanes -1;".to_owned()
        }),
    );
}

fn a_dropped_ballot() {
    let ptx = build(GUARDED_BROADCAST, target(90));
    is_found(
        FindingKind::WrongMask,
        1,
        &ptx,
        &damaged(&ptx, "vote.sync", 1, |line| {
            format!("mov.b32 {}, -1;", result_of(line))
        }),
    );
}

fn a_lane_outside_its_own_mask() {
    let ptx = build(GUARDED_BROADCAST, target(75));
    is_found(
        FindingKind::WrongMask,
        1,
        &ptx,
        &damaged(&ptx, "vote.sync", 1, |line| with_operand(line, 2, "1")),
    );
}

fn a_value_from_an_absent_lane() {
    let ptx = build(
        "if x[t] % 32 != 0 { out[t] = broadcast(x[t]); }",
        target(75),
    );
    is_found(
        FindingKind::Undefined,
        1,
        &ptx,
        &damaged(&ptx, "shfl.sync.idx", 1, |line| with_operand(line, 2, "0")),
    );
}

fn a_dropped_barrier() {
    let ptx = build(
        "out[t] = 1; sync_block(); total.push(out[63 - t]);",
        target(75),
    );
    is_found(
        FindingKind::Race,
        1,
        &ptx,
        &damaged(&ptx, "bar.sync", 1, |_| String::new()),
    );
}

fn a_dropped_barrier_of_a_collective() {
    // The first two leave the scratch written, so that the third reads no undefined value.
    let ptx = build(
        &"out[t] += block_reduce(xor_plus, out[t]);".repeat(3),
        target(75),
    );
    let barriers: Vec<_> = ptx.match_indices("bar.sync").map(|(at, _)| at).collect();
    let (before, rest) = ptx.split_at(barriers[2]);
    let without = before.to_owned() + &damaged(rest, "bar.sync", 1, |_| String::new());
    is_found(FindingKind::Race, 1, &ptx, &without);
}

fn a_dropped_warp_barrier() {
    let ptx = build(
        "out[t] = 1; sync_warp(); total.push(out[t ^ 1]);",
        target(75),
    );
    is_found(
        FindingKind::Race,
        1,
        &ptx,
        &damaged(&ptx, "bar.warp.sync", 1, |_| String::new()),
    );
}

fn a_barrier_for_part_of_a_block() {
    let ptx = build("sync_block(); out[t] = 1;", target(75));
    let guarded = |line: &str| {
        format!(
            ".reg .pred %low;\nsetp.lt.u32 %low, %tid.x, 32;\n@%low {}",
            line.trim()
        )
    };
    is_found(
        FindingKind::MissedBarrier,
        1,
        &ptx,
        &damaged(&ptx, "bar.sync", 1, guarded),
    );
}

fn a_loop_that_threads_leave_alone() {
    let ptx = build("for _ in 0..x[t] / 32 + 1 { sync_block(); }", target(75));
    let own_vote = |line: &str| {
        format!(
            "mov.pred {}, {}",
            result_of(line),
            line.rsplit(' ').next().unwrap()
        )
    };
    is_found(
        FindingKind::MissedBarrier,
        1,
        &ptx,
        &damaged(&ptx, "bar.red.or", 1, own_vote),
    );
}

fn a_dropped_fence() {
    let handover = "
        if t == 0 && block_id() == 0 { out[0] = 7; fence(); atomic_store(&mut out[1], 1); }
        if t == 0 && block_id() == 1 {
            while atomic_load(&mut out[1]) == 0 {}
            fence();
            out[2] = out[0];
        }";
    let ptx = build(handover, target(75));
    is_found(
        FindingKind::Race,
        2,
        &ptx,
        &damaged(&ptx, "fence.", 1, |_| String::new()),
    );
}

fn a_misaligned_access() {
    let ptx = build("out[t] = x[t];", target(75));
    is_found(
        FindingKind::BadAccess,
        1,
        &ptx,
        &damaged(&ptx, "ld.global.nc", 1, |line| line.replace(']', "+2]")),
    );
}

/// From `sm_70` the same damage is allowed.
fn lanes_at_different_instructions() {
    let split = |line: &str| {
        let line = line.trim();
        format!(".reg .pred %low;\nsetp.lt.u32 %low, %laneid, 16;\n@%low {line}\n@!%low {line}")
    };
    let [old, new] = [53, 70].map(|arch| build("out[t] = broadcast(x[t]);", target(arch)));
    is_found(
        FindingKind::Divergence,
        1,
        &old,
        &damaged(&old, "shfl.sync.idx", 1, split),
    );
    run(&damaged(&new, "shfl.sync.idx", 1, split), 1, 0).unwrap();
}

fn a_workspace_that_is_not_cleared() {
    let ptx = build("total.push(1);", target(75));
    run(&ptx, 3, 0).unwrap();
    let kept = damaged(&ptx, "st.relaxed", usize::MAX, |line| {
        line.replace(", 0;", ", 1;")
    });
    assert!(
        run(&kept, 3, 0)
            .unwrap_err()
            .to_string()
            .contains("workspace")
    );
}

/// The width of the one row that a kernel with teams gets. It is too wide for a block's registers.
const COLS: u64 = 40_000;

fn build_with_teams(attributes: &str, body: &str) -> String {
    let text = format!(
        "{attributes} kernel k(x: &[u32; rows, cols], y: &mut [u32; rows, cols]) {{ {body} }}"
    );
    let options = Options {
        target: target(90),
        ..Options::default()
    };
    let class = LaunchClass(vec![("cols".to_owned(), COLS)]);
    let built =
        wr_compiler::compile_for(&Source::new("test.wr", text), &options, &[class], Emit::Ptx);
    built.unwrap_or_else(|errors| panic!("{errors}")).0
}

fn run_with_teams(ptx: &str, seed: u64) -> Result<(), Error> {
    let device = Device::EMULATOR;
    let x = device.buffer(&Vec::from_iter(0..COLS as u32))?;
    let mut y = device.buffer(&vec![0u32; COLS as usize])?;
    let args = vec![
        Arg::from(&x).reshape(&[1, COLS])?,
        Arg::from(&mut y).reshape(&[1, COLS])?,
    ];
    let launch = Launch {
        seed,
        ..Launch::default()
    };
    device.load(&[ptx])?.launch("k", &launch, args)
}

fn without(ptx: &str, text: &str) -> String {
    damaged(ptx, text, usize::MAX, |_| String::new())
}

/// The team's second loop changes what other threads have written in the first.
const MIRROR: &str = "
    for c in par(cols) { y[r][c] = x[r][c]; }
    sync_team();
    for c in par(cols) { y[r][cols - 1 - c] += 1; }";

fn mirror_on_the_grid() -> String {
    build_with_teams("", &format!("let r = 0; {MIRROR}"))
}

fn a_dropped_part_of_a_grids_barrier() {
    let ptx = mirror_on_the_grid();
    let is_a_race =
        |damaged: &str| is_found_by(run_with_teams, &[FindingKind::Race], &ptx, damaged);
    is_a_race(&without(&ptx, "wr.block sync_block"));

    is_a_race(&without(&ptx, "fence."));
    is_a_race(&ptx.replace("ld.acquire", "ld.relaxed"));

    // The blocks' arrivals no longer add up.
    let unsignalled = ptx.replace("atom.global.add", "atom.global.and");
    is_found_by(run_with_teams, &[FindingKind::Deadlock], &ptx, &unsignalled);
}

fn a_grids_barrier_without_a_cooperative_launch() {
    let ptx = mirror_on_the_grid();
    let independent = ptx.replace(r#""is_cooperative":true"#, r#""is_cooperative":false"#);
    is_found_by(run_with_teams, &[FindingKind::Deadlock], &ptx, &independent);
}

fn a_dropped_barrier_of_a_cluster() {
    let ptx = build_with_teams(
        "#[team(2048)]",
        &format!("for r in par(rows) {{ {MIRROR} }}"),
    );
    let unordered = without(&ptx, "barrier.cluster");
    is_found_by(run_with_teams, &[FindingKind::Race], &ptx, &unordered);

    // Here the one barrier tells each block that the others have started.
    let ptx = above_least();
    let early = without(&ptx, "barrier.cluster");
    let kinds = [FindingKind::BadAccess, FindingKind::Race];
    is_found_by(run_with_teams, &kinds, &ptx, &early);
}

fn above_least() -> String {
    let body = "for r in par(rows) {
        let least = reduce(min, cols, |c| x[r][c]);
        for c in par(cols) { y[r][c] = x[r][c] - least; }
    }";
    build_with_teams("", body)
}

fn a_dropped_wait_for_a_copy() {
    let ptx = above_least();
    let impatient = without(&ptx, "cp.async.wait_all");
    is_found_by(run_with_teams, &[FindingKind::Undefined], &ptx, &impatient);
}
