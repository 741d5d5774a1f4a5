//! Runs a command beside a throwaway server, whose port is in `DLOCK_TEST_PORT`.

use dlock_harness::Server;
use std::env;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut words = env::args_os().skip(1);
    let Some(program) = words.next() else {
        eprintln!("usage: with-server COMMAND [ARGUMENT...]");
        return ExitCode::from(64);
    };
    let server = Server::start();
    let mut command = Command::new(&program);
    match command.args(words).env("DLOCK_TEST_PORT", server.port().to_string()).status() {
        Ok(status) => ExitCode::from(status.code().map_or(1, |code| code as u8)),
        Err(error) => {
            eprintln!("cannot run {}: {error}", program.display());
            ExitCode::from(127)
        }
    }
}
