//! A TCP relay that loses or delays what it is told to.

use crate::port::Port;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

#[derive(Default)]
struct Switches {
    target: AtomicU16,
    closed: AtomicBool,
    cut: AtomicBool,
    cut_sources: Mutex<Vec<IpAddr>>,
    mute: AtomicBool,
    drop_next_reply: AtomicBool,
    accepted: AtomicUsize,
    /// Connections are numbered as they come, and those below this number carry nothing.
    stalled_below: AtomicUsize,
    delayed_requests: AtomicUsize,
    clients: Mutex<Vec<Weak<TcpStream>>>,
}

impl Switches {
    fn is_cut(&self, client: &TcpStream) -> bool {
        let sources = self.cut_sources.lock().expect("the source list");
        self.cut.load(SeqCst) || client.peer_addr().is_ok_and(|peer| sources.contains(&peer.ip()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

pub struct Proxy {
    port: Port,
    switches: Arc<Switches>,
}

impl Proxy {
    /// Relays to a loopback port.
    pub fn to(target: u16) -> Self {
        let port = Port::claim();
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.number)).expect("listening");
        let switches = Arc::new(Switches { target: target.into(), ..Switches::default() });
        let shared = switches.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst))
            {
                let client = Arc::new(client);
                let mut clients = shared.clients.lock().expect("the client list");
                if shared.is_cut(&client) {
                    continue;
                }
                let target = (Ipv4Addr::LOCALHOST, shared.target.load(SeqCst));
                if let Ok(server) = TcpStream::connect(target).map(Arc::new) {
                    clients.retain(|client| client.strong_count() > 0);
                    clients.push(Arc::downgrade(&client));
                    let number = shared.accepted.fetch_add(1, SeqCst);
                    relay(client.clone(), server.clone(), Direction::Requests, number, &shared);
                    relay(server, client, Direction::Replies, number, &shared);
                }
            }
        });
        Self { port, switches }
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Sends new connections to another port, as when an address moves. Open ones stay.
    pub fn retarget(&self, target: u16) {
        self.switches.target.store(target, SeqCst);
    }

    /// Closes every connection and refuses new ones, until [`Self::heal`].
    pub fn cut(&self) {
        self.switches.cut.store(true, SeqCst);
        let mut clients = self.switches.clients.lock().expect("the client list");
        for client in clients.drain(..).filter_map(|client| client.upgrade()) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// The same, but only for connections from one address, such as [`crate::Server::source`].
    pub fn cut_from(&self, source: Ipv4Addr) {
        self.switches.cut_sources.lock().expect("the source list").push(source.into());
        let clients = self.switches.clients.lock().expect("the client list");
        for client in clients.iter().filter_map(Weak::upgrade) {
            if self.switches.is_cut(&client) {
                let _ = client.shutdown(Shutdown::Both);
            }
        }
    }

    /// Discards what the server sends but keeps connections open, until [`Self::heal`].
    pub fn mute(&self) {
        self.switches.mute.store(true, SeqCst);
    }

    /// Holds back all that the open connections carry, until [`Self::heal`]. New ones work.
    pub fn stall(&self) {
        self.switches.stalled_below.store(self.switches.accepted.load(SeqCst), SeqCst);
    }

    /// Stalls new connections too. To TCP, that is a network which drops packets for a while.
    pub fn silence(&self) {
        self.switches.stalled_below.store(usize::MAX, SeqCst);
    }

    /// How many connections have a request that a stall has kept from the server.
    pub fn delayed_requests(&self) -> usize {
        self.switches.delayed_requests.load(SeqCst)
    }

    /// Ends every fault. Connections that were muted are closed, as they have lost bytes.
    pub fn heal(&self) {
        if self.switches.mute.load(SeqCst) {
            self.cut();
            self.switches.mute.store(false, SeqCst);
        }
        self.switches.cut.store(false, SeqCst);
        self.switches.cut_sources.lock().expect("the source list").clear();
        self.switches.stalled_below.store(0, SeqCst);
    }

    /// Closes the next connection that the server answers, in place of the answer.
    pub fn drop_next_reply(&self) {
        self.switches.drop_next_reply.store(true, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.switches.closed.store(true, SeqCst);
        self.cut();
        self.switches.stalled_below.store(0, SeqCst);
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()));
    }
}

fn relay(
    from: Arc<TcpStream>,
    to: Arc<TcpStream>,
    direction: Direction,
    number: usize,
    switches: &Arc<Switches>,
) {
    let switches = switches.clone();
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let mut buffer = [0; 16 * 1024];
        let is_stalled = || number < switches.stalled_below.load(SeqCst);
        loop {
            let length = (&*from).read(&mut buffer).unwrap_or(0);
            let delayed =
                usize::from(length > 0 && direction == Direction::Requests && is_stalled());
            switches.delayed_requests.fetch_add(delayed, SeqCst);
            while is_stalled() {
                thread::sleep(Duration::from_millis(5));
            }
            let goes_on = match direction {
                _ if length == 0 => false,
                Direction::Replies if switches.drop_next_reply.swap(false, SeqCst) => false,
                Direction::Replies if switches.mute.load(SeqCst) => true,
                _ => (&*to).write_all(&buffer[..length]).is_ok(),
            };
            switches.delayed_requests.fetch_sub(delayed, SeqCst);
            if !goes_on {
                break;
            }
        }
        let _ = from.shutdown(Shutdown::Both);
        let _ = to.shutdown(Shutdown::Both);
    });
}
