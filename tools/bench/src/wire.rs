//! Just enough RESP2 to make load. It allocates nothing for a command or a reply: a general client
//! takes longer over each than the server does, and would be what is measured.

use dlock_harness::PATIENCE;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Null,
    Int(i64),
    /// A string or an array. No workload needs its content.
    Other,
}

/// Panics on an error reply, so that a refused command never counts as a fast one.
pub struct Wire {
    pub stream: TcpStream,
    output: Vec<u8>,
    input: Vec<u8>,
    parsed: usize,
    chunk: Box<[u8]>,
    pub commands_sent: u64,
}

impl Wire {
    /// Returns once the server has accepted the connection.
    pub fn open(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).expect("connecting");
        stream.set_nodelay(true).expect("turning Nagle off");
        stream.set_read_timeout(Some(PATIENCE)).expect("setting a timeout");
        let chunk = vec![0; 16 * 1024].into();
        let mut wire =
            Self { stream, output: vec![], input: vec![], parsed: 0, chunk, commands_sent: 0 };
        wire.push(&[b"PING"]);
        wire.round_trip();
        wire
    }

    /// Adds a command to the next write.
    pub fn push(&mut self, args: &[&[u8]]) {
        self.push_length(b'*', args.len());
        for arg in args {
            self.push_length(b'$', arg.len());
            self.output.extend_from_slice(arg);
            self.output.extend_from_slice(b"\r\n");
        }
        self.commands_sent += 1;
    }

    fn push_length(&mut self, kind: u8, length: usize) {
        self.output.push(kind);
        self.output.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.output.extend_from_slice(b"\r\n");
    }

    pub fn flush(&mut self) {
        self.stream.write_all(&self.output).expect("sending commands");
        self.output.clear();
    }

    /// Writes, then waits for one reply.
    pub fn round_trip(&mut self) -> Answer {
        self.flush();
        self.recv()
    }

    pub fn recv(&mut self) -> Answer {
        loop {
            if let Some(answer) = self.buffered() {
                return answer;
            }
            assert!(self.read() > 0, "the server did not reply in time");
        }
    }

    /// Reads all that a non-blocking socket has.
    pub fn drain(&mut self) {
        while self.read() == self.chunk.len() {}
    }

    /// The next reply, if all of it has been read.
    pub fn buffered(&mut self) -> Option<Answer> {
        let (answer, rest) = parse(&self.input[self.parsed..])?;
        self.parsed = self.input.len() - rest.len();
        Some(answer)
    }

    fn read(&mut self) -> usize {
        self.input.drain(..std::mem::take(&mut self.parsed));
        match self.stream.read(&mut self.chunk) {
            Ok(0) => panic!("the server closed the connection"),
            Ok(length) => {
                self.input.extend_from_slice(&self.chunk[..length]);
                length
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => panic!("reading replies: {error}"),
        }
    }
}

fn parse(input: &[u8]) -> Option<(Answer, &[u8])> {
    let end = input.iter().position(|&byte| byte == b'\n')?;
    let (line, rest) = (&input[1..end - 1], &input[end + 1..]);
    let number = || -> i64 {
        str::from_utf8(line).ok().and_then(|text| text.parse().ok()).expect("a RESP number")
    };
    match input[0] {
        b':' => Some((Answer::Int(number()), rest)),
        b'+' => Some((Answer::Other, rest)),
        b'$' | b'*' if line == b"-1" => Some((Answer::Null, rest)),
        b'$' => Some((Answer::Other, rest.get(number() as usize + 2..)?)),
        b'*' => (0..number())
            .try_fold(rest, |rest, _| Some(parse(rest)?.1))
            .map(|rest| (Answer::Other, rest)),
        _ => panic!("the server replied {}", input[..end - 1].escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_taken_whole_or_not_at_all() {
        let cases: [(&[u8], _); 5] = [
            (b":-12\r\n", Answer::Int(-12)),
            (b"+OK\r\n", Answer::Other),
            (b"$-1\r\n", Answer::Null),
            (b"$4\r\n\r\n:1\r\n", Answer::Other),
            (b"*2\r\n$1\r\na\r\n*1\r\n:1\r\n", Answer::Other),
        ];
        for (reply, answer) in cases {
            assert_eq!(parse(&[reply, b":7"].concat()), Some((answer, &b":7"[..])));
            assert!((0..reply.len()).all(|cut| parse(&reply[..cut]).is_none()));
        }
    }

    #[test]
    #[should_panic = "the server replied -ERR no"]
    fn an_error_reply_stops_the_run() {
        parse(b"-ERR no\r\n");
    }
}
