//! One running example, started as a user would start it.

use dlock_harness::{PATIENCE, make, project_root, wait_for};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;

/// Killed on drop.
pub struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    /// `path` is relative to examples/.
    pub fn start(path: &str, args: &[&str]) -> Self {
        // `examples/run` would install too, but parallel tests would do so over each other.
        make("test-examples");
        let mut command = Command::new(project_root().join("examples/run"));
        command.arg(path).args(args).env("PYTHONUNBUFFERED", "1").env_remove("PYTHONOPTIMIZE");
        command.env("PYTHONPATH", project_root().join("examples/python"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (sender, lines) = channel();
        each_line(child.stdout.take().unwrap(), move |line| drop(sender.send(line)));
        each_line(child.stderr.take().unwrap(), |line| eprintln!("{line}"));
        Self { child, lines }
    }

    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    pub fn hear(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("a line from the program")
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.say(line);
        self.hear()
    }

    pub fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// The rest of the output of a program that must succeed.
    #[track_caller]
    pub fn finish(mut self) -> Vec<String> {
        let mut output = Vec::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => output.push(line),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the program is stuck after {output:?}"),
            }
        }
        let status = wait_for("the program to exit", || self.child.try_wait().unwrap());
        assert!(status.success(), "{status} after {output:?}");
        output
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn each_line(pipe: impl Read + Send + 'static, handle: impl FnMut(String) + Send + 'static) {
    thread::spawn(|| BufReader::new(pipe).lines().map_while(Result::ok).for_each(handle));
}
