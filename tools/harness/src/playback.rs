//! A stand-in for a primary, which sends a real replica the stream that it is given.

use crate::port::Port;
use crate::{Builder, PATIENCE, Reply, Server, wait_for, wait_until};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

pub struct Playback {
    pub replica: Server,
    link: TcpStream,
    offset: i64,
    _port: Port,
}

impl Playback {
    /// Starts a replica, and gives it an empty snapshot.
    pub fn to(builder: Builder) -> Self {
        let port = Port::claim();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.number)).expect("listening");
        listener.set_nonblocking(true).expect("polling the listener");
        let replica = builder.config(&format!("replicaof 127.0.0.1 {}", port.number)).start();
        replica.conn().ok("SAVE");
        let rdb = std::fs::read(replica.dir().join("dump.rdb")).expect("an empty snapshot");

        let (mut link, _) = wait_for("the replica to connect", || listener.accept().ok());
        link.set_nonblocking(false).expect("blocking on the link");
        link.set_read_timeout(Some(PATIENCE)).expect("setting a timeout");
        let mut parser = redis::Parser::new();
        while Reply::from(parser.parse_value(&mut link).expect("the handshake")).items()[0]
            != "PSYNC"
        {
            link.write_all(b"+OK\r\n").expect("answering the handshake");
        }
        let header = format!("+FULLRESYNC {} 0\r\n${}\r\n", "1".repeat(40), rdb.len());
        link.write_all(&[header.as_bytes(), &rdb].concat()).expect("sending the snapshot");
        replica.wait_for_link();
        Self { replica, link, offset: 0, _port: port }
    }

    /// Sends commands in RESP, and waits until the replica has applied them.
    #[track_caller]
    pub fn play(&mut self, stream: &[u8]) {
        self.link.write_all(stream).expect("sending the stream");
        self.offset += stream.len() as i64;
        let mut conn = self.replica.conn();
        wait_until("the replica to apply the stream", || {
            conn.info_int("replication", "slave_repl_offset") >= self.offset
        });
    }
}
