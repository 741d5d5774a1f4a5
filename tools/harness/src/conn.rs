//! One bare connection: no retries, no redirects, nothing sent unasked.

use crate::{PATIENCE, Reply};
use socket2::{Domain, Socket, Type};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

/// Methods that take a `line` split it at white space. Those without `try_` panic on I/O errors.
pub struct Conn {
    stream: TcpStream,
    parser: redis::Parser,
}

impl Conn {
    pub fn open(port: u16) -> io::Result<Self> {
        Self::over(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?)
    }

    /// Connects from another loopback address, by which a firewall can tell clients apart.
    pub fn open_from(source: Ipv4Addr, port: u16, timeout: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.bind(&SocketAddr::from((source, 0)).into())?;
        socket.connect_timeout(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into(), timeout)?;
        let conn = Self::over(socket.into())?;
        conn.set_timeout(timeout)?;
        Ok(conn)
    }

    fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let conn = Self { stream, parser: redis::Parser::new() };
        conn.set_timeout(PATIENCE)?;
        Ok(conn)
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(timeout))?;
        self.stream.set_write_timeout(Some(timeout))
    }

    pub fn try_send_args<A: AsRef<[u8]>>(
        &mut self,
        args: impl IntoIterator<Item = A>,
    ) -> io::Result<()> {
        self.stream.write_all(&pack(args))
    }

    pub fn try_recv(&mut self) -> io::Result<Reply> {
        let value = self.parser.parse_value(&mut self.stream);
        value.map(Reply::from).map_err(io::Error::other)
    }

    pub fn try_call(&mut self, line: &str) -> io::Result<Reply> {
        self.try_send_args(line.split_whitespace())?;
        self.try_recv()
    }

    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.try_send_args(line.split_whitespace()).expect("sending a command");
    }

    #[track_caller]
    pub fn recv(&mut self) -> Reply {
        self.try_recv().expect("reading a reply")
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> Reply {
        self.send(line);
        self.recv()
    }

    /// For arguments that are binary, empty or have spaces.
    #[track_caller]
    pub fn call_args(&mut self, args: &[&[u8]]) -> Reply {
        self.try_send_args(args).expect("sending a command");
        self.recv()
    }

    /// Calls a command that must reply `OK`.
    #[track_caller]
    pub fn ok(&mut self, line: &str) {
        assert_eq!(self.call(line), "OK", "{line}");
    }

    /// Sends the lines in batches, each as one write, and returns a reply for each.
    #[track_caller]
    pub fn pipeline<L: AsRef<str>>(&mut self, lines: impl IntoIterator<Item = L>) -> Vec<Reply> {
        let commands: Vec<_> =
            lines.into_iter().map(|line| pack(line.as_ref().split_whitespace())).collect();
        let mut replies = Vec::with_capacity(commands.len());
        for batch in commands.chunks(1_000) {
            self.stream.write_all(&batch.concat()).expect("sending a batch");
            replies.extend(batch.iter().map(|_| self.recv()));
        }
        replies
    }

    /// One field of `INFO <section>`.
    #[track_caller]
    pub fn info(&mut self, section: &str, field: &str) -> Option<String> {
        let text = self.call(&format!("INFO {section}")).text();
        text.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned()))
    }

    #[track_caller]
    pub fn info_int(&mut self, section: &str, field: &str) -> i64 {
        let value = self.info(section, field).and_then(|value| value.parse().ok());
        value.unwrap_or_else(|| panic!("INFO {section} has no number {field}"))
    }
}

fn pack<A: AsRef<[u8]>>(args: impl IntoIterator<Item = A>) -> Vec<u8> {
    let mut command = redis::Cmd::new();
    for arg in args {
        command.arg(arg.as_ref());
    }
    command.get_packed_command()
}
