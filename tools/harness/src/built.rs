//! Builds what a test is about to run, so that no test runs a file that is older than its sources.

use nix::fcntl::{Flock, FlockArg};
use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

/// The error is what `make` printed.
type Outcome = Result<(), String>;

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("tools/harness is two deep")
}

pub fn target_dir() -> PathBuf {
    project_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn module_path() -> PathBuf {
    env::var_os("DLOCK_MODULE").map_or_else(|| library("module", "release", "dlock"), PathBuf::from)
}

/// The module with the feature `inject-panics`.
pub fn faulty_module_path() -> PathBuf {
    library("test-programs", "debug", "dlock")
}

/// `clockshim` or `neighbour`.
pub fn built_library(name: &str) -> PathBuf {
    library("test-libraries", "release", &format!("dlock_{name}"))
}

/// A binary of the workspace, or `examples/NAME`.
pub fn built_program(name: &str) -> PathBuf {
    make("test-programs");
    target_dir().join("debug").join(name)
}

fn library(goal: &str, profile: &str, name: &str) -> PathBuf {
    make(goal);
    target_dir().join(profile).join(format!("lib{name}{}", env::consts::DLL_SUFFIX))
}

/// Makes a goal of the project's Makefile, once in each run of the tests.
pub fn make(goal: &str) {
    static GOALS: Mutex<BTreeMap<String, Arc<OnceLock<Outcome>>>> = Mutex::new(BTreeMap::new());
    let outcome = GOALS.lock().expect("the goals").entry(goal.into()).or_default().clone();
    if let Err(output) = outcome.get_or_init(|| make_once_among_processes(goal)) {
        panic!("`make {goal}` failed:\n{output}");
    }
}

/// nextest gives each test a process, so the first leaves its outcome in a file for the others.
fn make_once_among_processes(goal: &str) -> Outcome {
    let folder = target_dir().join("made");
    fs::create_dir_all(&folder).expect("making a folder");
    let lock = File::create(folder.join(format!("{goal}.lock"))).expect("a lock file");
    let _lock = Flock::lock(lock, FlockArg::LockExclusive).expect("locking a file");
    let Ok(run) = env::var("NEXTEST_RUN_ID") else { return run_make(goal) };
    let note = folder.join(goal);
    match fs::read_to_string(&note).unwrap_or_default().strip_prefix(&run) {
        Some("") => Ok(()),
        Some(output) => Err(output.into()),
        None => {
            let outcome = run_make(goal);
            fs::write(note, run + outcome.as_ref().err().map_or("", String::as_str))
                .expect("writing a file");
            outcome
        }
    }
}

fn run_make(goal: &str) -> Outcome {
    let mut make = Command::new("make");
    make.arg(goal).current_dir(project_root()).env_remove("MAKEFLAGS");
    // Cargo sets these for a test, and some build scripts run again when they change.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            make.env_remove(name);
        }
    }
    let output = make.output().map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(format!("{text}{}", output.status)) }
}
