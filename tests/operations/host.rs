//! A folder that stands for an operator's machine, and the processes that run on it.

use dlock_harness::{built_program, target_dir, wait_for};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};
use tempfile::{NamedTempFile, TempDir};

pub fn dlock() -> PathBuf {
    built_program("dlock")
}

pub struct Host {
    dir: TempDir,
    url: String,
}

impl Host {
    pub fn new(url: &str) -> Self {
        Self { dir: TempDir::new().unwrap(), url: url.into() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Puts a shell script on this host's `PATH`.
    pub fn install(&self, name: &str, script: &str) {
        // If this process wrote it, a fork on another thread could keep it open: ETXTBSY.
        self.write("source", &format!("#!/bin/sh\n{script}\n"));
        self.run(&format!("install source {name}"));
    }

    /// Starts one simple command, which takes the place of its shell.
    pub fn start(&self, line: &str) -> Process {
        let ours = [self.dir.path().into(), dlock().parent().map(Path::to_owned).unwrap()];
        let system = env::var_os("PATH").unwrap();
        let path = ours.into_iter().chain(env::split_paths(&system));
        let path = env::join_paths(path.chain([target_dir().join("unpacked/usr/bin")])).unwrap();
        let output = NamedTempFile::new().unwrap();
        let file = File::options().append(true).open(&output).unwrap();
        let child = Command::new("/bin/sh")
            .args(["-c", &format!("exec {line}")])
            .current_dir(&self.dir)
            .env_clear()
            .env("PATH", path)
            .env("DLOCK_URL", &self.url)
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        Process { line: line.into(), child, output }
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut process = self.start(line);
        assert_eq!(process.wait(), 0, "{line}");
        process.output()
    }
}

/// Killed on drop, which prints its output if the test is failing.
pub struct Process {
    line: String,
    child: Child,
    output: NamedTempFile,
}

impl Process {
    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn status(&mut self) -> Option<i32> {
        self.child.try_wait().unwrap().map(|status| status.code().expect("an exit by itself"))
    }

    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        wait_for(&self.line.clone(), || self.status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            eprintln!("$ {}\n{}", self.line, self.output());
        }
    }
}
