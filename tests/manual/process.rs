//! Runs the programs that the snippets need.

use dlock_harness::{PATIENCE, project_root};
use std::env;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;

/// A file of the checkout that `make test` builds or installs.
#[track_caller]
pub fn built(path: impl AsRef<OsStr>) -> PathBuf {
    let path = project_root().join(path.as_ref());
    assert!(path.exists(), "{} is missing: `make test` builds it", path.display());
    path
}

pub fn dlock() -> PathBuf {
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    built(PathBuf::from(target).join("debug/dlock"))
}

pub fn python() -> Command {
    limited(built("target/venv/bin/python"))
}

/// A program that is stopped if it hangs.
pub fn limited(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("timeout");
    command.arg(PATIENCE.as_secs().to_string()).arg(program);
    command
}

/// Its standard output. It must succeed.
#[track_caller]
pub fn output(what: impl Display, command: &mut Command) -> String {
    let result = command.output().unwrap_or_else(|error| panic!("{what}: {error}"));
    let [out, errors] = [&result.stdout, &result.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(result.status.success(), "{what}: {}\n{out}{errors}", result.status);
    out.into_owned()
}
