//! Runs the programs that the snippets need.

use dlock_harness::{PATIENCE, built_program, make, project_root};
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;

pub fn dlock() -> PathBuf {
    built_program("dlock")
}

pub fn python() -> Command {
    make("client-python");
    limited(project_root().join("target/venv/bin/python"))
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
