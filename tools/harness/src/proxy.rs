//! A TCP relay that loses what it is told to.

use crate::port::Port;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

#[derive(Default)]
struct Switches {
    closed: AtomicBool,
    cut: AtomicBool,
    mute: AtomicBool,
    drop_next_reply: AtomicBool,
    clients: Mutex<Vec<Weak<TcpStream>>>,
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
        let switches = Arc::new(Switches::default());
        let shared = switches.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst))
            {
                let client = Arc::new(client);
                let mut clients = shared.clients.lock().expect("the client list");
                if shared.cut.load(SeqCst) {
                    continue;
                }
                if let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).map(Arc::new)
                {
                    clients.retain(|client| client.strong_count() > 0);
                    clients.push(Arc::downgrade(&client));
                    relay(client.clone(), server.clone(), None);
                    relay(server, client, Some(shared.clone()));
                }
            }
        });
        Self { port, switches }
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    /// Closes every connection and refuses new ones, until [`Self::heal`].
    pub fn cut(&self) {
        self.switches.cut.store(true, SeqCst);
        let mut clients = self.switches.clients.lock().expect("the client list");
        for client in clients.drain(..).filter_map(|client| client.upgrade()) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Discards what the server sends but keeps connections open, until [`Self::heal`].
    pub fn mute(&self) {
        self.switches.mute.store(true, SeqCst);
    }

    /// Ends a cut or a mute. Connections that were muted are closed, as they have lost bytes.
    pub fn heal(&self) {
        if self.switches.mute.load(SeqCst) {
            self.cut();
            self.switches.mute.store(false, SeqCst);
        }
        self.switches.cut.store(false, SeqCst);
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
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()));
    }
}

fn relay(from: Arc<TcpStream>, to: Arc<TcpStream>, faults: Option<Arc<Switches>>) {
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
            match &faults {
                Some(faults) if faults.drop_next_reply.swap(false, SeqCst) => break,
                Some(faults) if faults.mute.load(SeqCst) => {}
                _ if (&*to).write_all(&buffer[..length]).is_err() => break,
                _ => {}
            }
        }
        let _ = from.shutdown(Shutdown::Both);
        let _ = to.shutdown(Shutdown::Both);
    });
}
