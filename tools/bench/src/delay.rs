//! A relay that adds to the round trip, since loopback hides the cost of an extra command.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Replies take all of it, which costs fewer threads than half in each direction. A sleep
/// overshoots and the relay takes time too, so a little more is added.
const ADDED: Duration = Duration::from_millis(1);

/// Where the clients are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    Loopback,
    Delayed,
}

impl Network {
    pub const ALL: [Self; 2] = [Self::Loopback, Self::Delayed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Loopback => "loopback",
            Self::Delayed => "+1 ms",
        }
    }

    /// The name of a row.
    pub fn qualify(self, name: &str) -> String {
        if self == Self::Loopback { name.into() } else { format!("{name}, {}", self.name()) }
    }

    /// The way to the server at `port`. It is open until it is dropped.
    pub fn route(self, port: u16) -> Route {
        if self == Self::Loopback {
            return Route { port, is_closed: None };
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listening");
        let is_closed = Arc::new(AtomicBool::new(false));
        let own_port = listener.local_addr().expect("the relay's address").port();
        let route = Route { port: own_port, is_closed: Some(is_closed.clone()) };
        spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_closed.load(Relaxed)) {
                // The client sees its connection close.
                let _ = relay(client, port);
            }
        });
        route
    }
}

pub struct Route {
    pub port: u16,
    is_closed: Option<Arc<AtomicBool>>,
}

impl Drop for Route {
    fn drop(&mut self) {
        if let Some(is_closed) = &self.is_closed {
            is_closed.store(true, Relaxed);
            // Wakes the thread that waits in accept.
            let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
        }
    }
}

fn relay(client: TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (requests, to_server) = (client.try_clone()?, server.try_clone()?);
    spawn(move || {
        each_chunk(&requests, |chunk| (&to_server).write_all(chunk).is_ok());
        to_server.shutdown(Shutdown::Both)
    });
    let (sender, delayed) = mpsc::channel();
    spawn(move || {
        each_chunk(&server, |chunk| sender.send((Instant::now() + ADDED, chunk.to_vec())).is_ok());
    });
    spawn(move || {
        let _ = delayed.into_iter().try_for_each(|(due, chunk): (Instant, Vec<u8>)| {
            sleep(due - Instant::now());
            (&client).write_all(&chunk)
        });
        client.shutdown(Shutdown::Both)
    });
    Ok(())
}

fn each_chunk(mut from: &TcpStream, mut pass_on: impl FnMut(&[u8]) -> bool) {
    let mut buffer = [0; 16 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && pass_on(&buffer[..length])
    {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use dlock_harness::{Conn, Server};

    #[test]
    fn a_reply_comes_whole_and_no_sooner_than_the_delay() {
        let server = Server::start();
        let route = Network::Delayed.route(server.port());
        let mut conn = Conn::open(route.port).unwrap();
        let (text, start) = ("x".repeat(100_000), Instant::now());
        (0..20).for_each(|_| assert_eq!(conn.call(&format!("ECHO {text}")), text.as_str()));
        assert!(start.elapsed() >= 20 * ADDED);
    }
}
