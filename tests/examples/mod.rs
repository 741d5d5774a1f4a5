//! The programs under examples/, run with the real client libraries.

mod program;
mod programs;
mod recipes;
mod traps;

use dlock_harness::Server;

/// A server that grants nothing until [`end_grace`].
fn server_in_grace() -> Server {
    Server::builder().config("dlock.restart-grace-ms 600000").start()
}

fn end_grace(server: &Server) {
    server.conn().ok("CONFIG SET dlock.restart-grace-ms 0");
}

/// The `calls` of `INFO commandstats`, which counts the commands of scripts too.
fn calls(server: &Server, command: &str) -> usize {
    let stats = server.conn().info("commandstats", &format!("cmdstat_{command}"));
    stats.map_or(0, |stats| stats.split(['=', ',']).nth(1).unwrap().parse().unwrap())
}
