//! What the suites share.

use std::{
    cell::OnceCell,
    ffi::{OsStr, OsString},
    fs, panic,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        LazyLock,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use libtest_mimic::Trial;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wr_abi::{Arch, Target};
use wr_compiler::{Emit, Options, Source};
use wr_runtime::{Device, DeviceChoice};
use wrc::testing::Outcome;

/// Held for the whole run, so that the context is made once.
pub static GPU: LazyLock<Option<Device>> =
    LazyLock::new(|| Device::open(DeviceChoice::Gpu(0)).ok());

/// The error of a kernel whose oldest target is `sm_60`. Tests then take that for their oldest.
pub const SPANS_GRID: &str = "this spans the grid, which needs sm_60";

/// A test that shows no progress for this long has hung.
static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(setting("WRC_PATIENCE", 600)));

thread_local! {
    /// The line from a test's thread to the thread that waits for it.
    static PROGRESS: OnceCell<Sender<String>> = const { OnceCell::new() };
}

/// A trial for each function, named after it and its module.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {{
        let module = module_path!().trim_start_matches("suite::");
        vec![$($crate::support::trial(format!("{module}::{}", stringify!($test)), $test)),*]
    }};
}

/// A test that fails where it would hang. Its thread then runs on until the suite ends.
pub fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        let (sender, progress) = mpsc::channel();
        let runner = thread::spawn(|| {
            PROGRESS.with(|cell| cell.set(sender)).unwrap();
            test();
        });
        let mut attempt = String::new();
        loop {
            match progress.recv_timeout(*PATIENCE) {
                Ok(next) => attempt = next,
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    return Err(format!("the test has hung for {:?}\n{attempt}", *PATIENCE).into());
                }
            }
        }
        if let Err(payload) = runner.join() {
            panic::resume_unwind(payload);
        }
        Ok(())
    })
}

/// A test that tries any number of inputs calls this for each, so that it is not taken for hung.
pub fn note_progress() {
    note_attempt(String::new());
}

/// Notes progress too. Should the test hang before its next note, its message has this text.
pub fn note_attempt(text: String) {
    PROGRESS.with(|cell| _ = cell.get().expect("this is a test's thread").send(text));
}

pub fn gpu_trial(name: &str, test: impl FnOnce(&Device) + Send + 'static) -> Trial {
    trial(format!("gpu::{name}"), || {
        test(GPU.as_ref().expect("this test needs a GPU"))
    })
    .with_ignored_flag(GPU.is_none())
}

pub fn on_both_devices(name: &str, test: impl Fn(&Device) + Clone + Send + 'static) -> [Trial; 2] {
    [
        gpu_trial(name, test.clone()),
        trial(name.to_owned(), move || test(&Device::EMULATOR)),
    ]
}

/// The `.wr` files under a directory, at any depth.
pub fn sources_in(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            sources.extend(sources_in(path));
        } else if path.extension() == Some("wr".as_ref()) {
            sources.push(path);
        }
    }
    sources.sort();
    sources
}

/// Whether a file is there only to be imported.
pub fn is_library(path: &Path) -> bool {
    path.components().any(|part| part.as_os_str() == "lib")
}

pub fn target(arch: u32) -> Target {
    Target::new(Arch(arch), None).unwrap()
}

pub fn try_compile(text: &str, target: Target) -> Result<String, wr_compiler::Errors> {
    wr_compiler::compile(
        &Source::new("test.wr", text),
        &Options {
            target,
            ..Options::default()
        },
        Emit::Ptx,
    )
}

pub fn compile(text: &str, target: Target) -> String {
    try_compile(text, target).unwrap_or_else(|errors| panic!("{errors}"))
}

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl From<Outcome> for Output {
    fn from(Outcome { status, out, err }: Outcome) -> Self {
        Self { status, out, err }
    }
}

/// Runs a process to its end.
pub fn outcome_of(command: &mut Command) -> Outcome {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let status = output.status.code().unwrap_or(-1);
    Outcome::new(status, &output.stdout, &output.stderr)
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        outcome_of(command).into()
    }

    /// Standard output, of a command that must succeed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn fails(&self, status: i32, text: &str) {
        assert!(
            self.status == status && self.err.contains(text),
            "wanted status {status} and `{text}`, got {}:\n{}",
            self.status,
            self.err
        );
    }
}

/// Runs the command in this process. The line is split at spaces.
pub fn wrc(line: &str) -> Output {
    wrc::capture(line.split_whitespace().map(OsString::from)).into()
}

/// The built binary. `WRC` names it where the tests run away from their build.
pub fn wrc_binary() -> OsString {
    std::env::var_os("WRC").unwrap_or(env!("CARGO_BIN_EXE_wrc").into())
}

/// A process that is killed if it hangs. `timeout` passes on to it the signals that a test sends.
pub fn process(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", "--signal=KILL"]);
    command.arg(PATIENCE.as_secs().to_string()).arg(program);
    command
}

pub fn wrc_process(line: &str) -> Command {
    let mut command = process(wrc_binary());
    command.args(line.split_whitespace());
    command
}

/// A directory that goes when the test ends.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

/// Has NVIDIA's assembler check a module. `scripts/setup` installs one that knows the old targets.
/// Gives the machine code.
pub fn assemble(ptx: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    let arch = wr_abi::Manifest::from_ptx(ptx).unwrap().arch.to_string();
    let installed = "target/tools/nvidia/cuda_nvcc/bin/ptxas";
    let mut ptxas = process(std::env::var_os("PTXAS").unwrap_or(installed.into()));
    ptxas.args(["--warning-as-error", "-arch", &arch]);
    ptxas.args(["-o", &scratch.path("out"), &scratch.file("in.ptx", ptx)]);
    Output::of(&mut ptxas).succeeds();
    fs::read(scratch.path("out")).unwrap()
}

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

/// `WRC_NEWEST_SM` keeps the tests that name a newer target off the GPU.
pub fn is_wanted_on_gpu(arch: u32) -> bool {
    u64::from(arch) <= setting("WRC_NEWEST_SM", u64::MAX)
}

/// Runs the same cases every time, unless `WRC_SEED` asks for others. Each `stream` has its own.
pub fn seeded_runner(cases: u64, stream: u64) -> TestRunner {
    let rng_seed = RngSeed::Fixed(setting("WRC_SEED", 0) << 16 | stream);
    TestRunner::new(Config {
        cases: cases as u32,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 3000,
        max_shrink_time: (*PATIENCE / 2).as_millis() as u32,
        ..Config::default()
    })
}
