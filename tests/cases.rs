//! Runs the tests that `.wr` files describe in their comments, as `wrc test` does, but on many
//! targets and with several schedules. `wrc test --help` lists those comments.

use std::{ffi::OsString, fs, path::Path};

use itertools::Itertools;
use libtest_mimic::Trial;
use wrc::testing::{Case, Outcome, Place, cases_in};

use crate::support::{
    SPANS_GRID, gpu_trial, is_library, is_wanted_on_gpu, outcome_of, sources_in, trial, wrc_process,
};

/// Old and new scheduling, with and without `redux` and member masks, and LLVM's newest forms.
const EMULATED: [&str; 5] = [
    "sm_53 --ptx-version 4.2",
    "sm_53",
    "sm_75",
    "sm_90 --ptx-version 8.1",
    "sm_120",
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for path in [sources_in("tests/cases"), sources_in("examples")].concat() {
        match checking_cases(&path) {
            Ok(cases) => trials.extend(cases.into_iter().flat_map(|case| trials_of(case, &path))),
            Err(why) => {
                let name = format!("cases::{}", path.display());
                trials.push(Trial::test(name, || Err(why.into())));
            }
        }
    }
    trials
}

/// The project's own files must have tests, each of which checks something.
fn checking_cases(path: &Path) -> Result<Vec<Case>, String> {
    let source = fs::read_to_string(path).unwrap();
    let cases = cases_in(path, &source).map_err(|mistake| mistake.to_string())?;
    if cases.is_empty() && !is_library(path) {
        return Err("the file has no run".to_owned());
    }
    match cases.iter().find(|case| !case.has_checks()) {
        Some(case) => Err(format!("the run on line {} checks nothing", case.line)),
        None => Ok(cases),
    }
}

fn trials_of(case: Case, path: &Path) -> Vec<Trial> {
    let is_gpu_only = case.only_on == Some(Place::Gpu);
    let group = if is_gpu_only { "huge::" } else { "" };
    let name = format!("cases::{group}{}:{}", path.display(), case.line);
    let mut trials = Vec::new();
    let is_too_new = matches!(case.only_on, Some(Place::Arch(arch)) if !is_wanted_on_gpu(arch.0));
    if !case.needs_emulator && !is_too_new {
        let case = case.clone();
        trials.push(gpu_trial(&name, move |_| on_gpu(&case)));
    }
    if !is_gpu_only {
        trials.push(trial(name, move || on_emulator(&case)));
    }
    trials
}

fn on_emulator(case: &Case) {
    if let Some(Place::Arch(arch)) = case.only_on {
        return check(case, &format!("--arch {arch} --seed 0"), wrc::capture);
    }
    for (seed, target) in EMULATED.iter().enumerate() {
        check(
            case,
            &format!("--arch {target} --seed {seed}"),
            wrc::capture,
        );
    }
    // Without `--arch`, a variant is compiled for the launch.
    check(case, "--device cpu", wrc::capture);
}

fn on_gpu(case: &Case) {
    if case.fails_or_prints() {
        let run_apart = |line| outcome_of(wrc_process("").args(line));
        return check(case, "--device gpu", run_apart);
    }
    check(case, "--device gpu", wrc::capture);
    if case.only_on.is_none() {
        check(case, "--device gpu --arch sm_53", wrc::capture);
    }
}

fn check(case: &Case, settings: &str, run: impl Fn(Vec<OsString>) -> Outcome) {
    let mut line = case.arguments.clone();
    line.extend(settings.split(' ').map(OsString::from));
    let shown = line.iter().map(|word| word.display()).join(" ");
    let outcome = run(line);
    if settings.contains("sm_53") && outcome.err.contains(SPANS_GRID) {
        return check(case, "--arch sm_60", run);
    }
    if let Err(problem) = case.judge(&outcome) {
        panic!("wrc {shown}\n{problem}");
    }
}
