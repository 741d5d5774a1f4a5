//! The holds that a nested run is inside. They come down through the environment, and let the
//! server see a deadlock.

use crate::guard::Guard;
use crate::lock::Lock;
use crate::settings::{Address, Settings};
use nix::unistd::{Pid, getsid};
use serde_json::json;
use std::net::{SocketAddr, ToSocketAddrs};

pub const VARIABLE: &str = "DLOCK_HOLDING";

/// The host, port and Sentinel service of the URL under which a hold was taken, and its token.
type Hold = (String, u16, Option<String>, u64);

pub struct Holding(Vec<Hold>);

impl Holding {
    /// A daemon inherits the environment too, but no outer run waits for it. It can be told by its
    /// session, which is its own.
    pub fn inherited() -> Self {
        let text = std::env::var(VARIABLE).unwrap_or_default();
        match serde_json::from_str::<(i32, Vec<Hold>)>(&text) {
            Ok((outer, holds)) if session() == Some(outer) => Self(holds),
            _ => Self(Vec::new()),
        }
    }

    /// Leaves out the holds on other servers, whose tokens could equal a stranger's on this one.
    pub fn declare(&self, lock: Lock) -> Lock {
        let handle = lock.handle.clone();
        let here = self.0.iter().filter(|hold| is_on(hold, &handle.servers[0]));
        here.fold(lock, |lock, &(.., token)| lock.inside(token))
    }

    /// The variable's value for a command that runs under `guard` as well.
    pub fn with(mut self, lock: &Lock, guard: &Guard) -> String {
        let settings = &lock.handle.servers[0];
        let Address { host, port } = &settings.seeds[0];
        let hold = |token| (host.to_string(), *port, service(settings), token);
        self.0.extend(guard.token().map(hold));
        json!([session(), self.0]).to_string()
    }
}

fn session() -> Option<i32> {
    getsid(None).ok().map(Pid::as_raw)
}

fn service(settings: &Settings) -> Option<String> {
    settings.sentinel.as_ref().map(|sentinel| sentinel.service.clone())
}

fn is_on((host, port, held_at, _): &Hold, settings: &Settings) -> bool {
    let is_it = |seed: &Address| {
        seed.port == *port && (*seed.host == **host || are_aliases(&seed.host, host))
    };
    *held_at == service(settings) && settings.seeds.iter().any(is_it)
}

fn are_aliases(first: &str, second: &str) -> bool {
    let resolve = |host| -> Vec<SocketAddr> {
        (host, 0).to_socket_addrs().map(Iterator::collect).unwrap_or_default()
    };
    let known = resolve(first);
    resolve(second).iter().any(|address| known.contains(address))
}
