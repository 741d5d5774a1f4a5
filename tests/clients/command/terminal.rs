//! `dlock run` on a terminal.

use crate::clients::support::*;
use dlock_harness::{Server, wait_for, wait_until};
use nix::pty::openpty;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::thread;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

/// A script in a session of its own, with `run` for `dlock run job --`.
struct Session {
    shell: Child,
    keyboard: File,
    screen: Arc<Mutex<String>>,
}

impl Session {
    fn start(server: &Server, script: &str) -> Self {
        let pty = openpty(None, None).unwrap();
        let end = || pty.slave.try_clone().unwrap();
        let shell = Command::new("env")
            .args(["--default-signal", "setsid", "--ctty", "bash", "-c"])
            .arg(format!("run() {{ \"$0\" run {KEY} -- \"$@\"; }}; {script}"))
            .arg(program())
            .env("DLOCK_URL", server.url())
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let keyboard = File::from(pty.master);
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut bytes = [0; 256];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..length]));
            }
        });
        Self { shell, keyboard, screen }
    }

    #[track_caller]
    fn answer(&mut self, prompt: &str, keys: &str) {
        wait_until(prompt, || self.screen.lock().unwrap().contains(prompt));
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn ending(&mut self) -> ExitStatus {
        wait_for("the script to end", || self.shell.try_wait().unwrap())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn the_command_reads_the_terminal_and_gives_it_back() {
    let server = Server::start();
    let ask = "sh -c 'echo name?; read name; echo hello $name'";
    // With SIGTTIN ignored, a read from the background would fail.
    let scripts = [format!("run env --ignore-signal=TTIN {ask}"), format!("run {ask} | cat")];
    for script in scripts {
        let script = format!("run no-such-program; {script}; read status; exit $status");
        let mut session = Session::start(&server, &script);
        session.answer("name?", &format!("{CTRL_Z}ada\n"));
        session.answer("hello ada", "9\n");
        assert_eq!(session.ending().code(), Some(9));
    }
}

#[test]
fn ctrl_c_ends_the_command_and_the_script_around_it() {
    let server = Server::start();
    let script = "run awk 'BEGIN { print \"ready\"; fflush(); getline }'; exit 9";
    let mut session = Session::start(&server, script);
    session.answer("ready", CTRL_C);
    assert_eq!(session.ending().signal(), Some(2));
    assert!(is_free(&server));

    occupy(&server);
    let mut session = Session::start(&server, script);
    await_waiters(&server, 1);
    session.answer("", CTRL_C);
    assert_eq!(session.ending().signal(), Some(2));
    assert_eq!(count(&server, "waiters"), 0);
}
