//! The commands in a server's AOF, which are also those that it sends to its replicas.

use dlock_harness::{Conn, Server, wait_until};

pub const ALWAYS: &str = "appendonly yes\nappendfsync always";

pub type Command = Vec<Vec<u8>>;

/// All that was logged before any rewrite, without `SELECT`.
pub fn commands(server: &Server) -> Vec<Command> {
    let file = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let (mut rest, mut commands) = (&file[..], Vec::new());
    while !rest.is_empty() {
        let command: Command = (0..length(&mut rest)).map(|_| argument(&mut rest)).collect();
        commands.extend((command[0] != b"SELECT").then_some(command));
    }
    commands
}

/// The names of [`commands`], in upper case.
pub fn names(server: &Server) -> Vec<String> {
    commands(server).iter().map(|args| String::from_utf8_lossy(&args[0]).to_uppercase()).collect()
}

fn length(rest: &mut &[u8]) -> usize {
    let end = rest.iter().position(|&byte| byte == b'\r').unwrap();
    let length = str::from_utf8(&rest[1..end]).unwrap().parse().unwrap();
    *rest = &rest[end + 2..];
    length
}

fn argument(rest: &mut &[u8]) -> Vec<u8> {
    let length = length(rest);
    let argument = rest[..length].to_vec();
    *rest = &rest[length + 2..];
    argument
}

pub fn encode(commands: &[&Command]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands {
        bytes.extend(format!("*{}\r\n", command.len()).bytes());
        for argument in *command {
            bytes.extend(
                [format!("${}\r\n", argument.len()).as_bytes(), argument, b"\r\n"].concat(),
            );
        }
    }
    bytes
}

#[track_caller]
pub fn rewrite(conn: &mut Conn) {
    assert_eq!(conn.call("BGREWRITEAOF").code(), None);
    wait_until("the rewrite", || {
        let busy = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        busy.iter().all(|field| conn.info_int("persistence", field) == 0)
    });
    assert_eq!(conn.info("persistence", "aof_last_bgrewrite_status").as_deref(), Some("ok"));
}
