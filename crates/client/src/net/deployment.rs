//! One server, Sentinel service or Cluster: sends commands to it, and follows redirections.

use super::topology::Topology;
use crate::error::{Error, Result};
use crate::machine::Backoff;
use crate::settings::{Address, Settings};
use redis::cluster_routing::Slot;
use redis::{Cmd, RedisError, Value};
use std::thread;
use std::time::Instant;

const MAX_REDIRECTS: usize = 4;
const ASKING: &[u8] = b"*1\r\n$6\r\nASKING\r\n";

/// A key's slot, and a packed command.
type Command<'a> = (Slot, &'a [u8]);

pub(crate) struct Deployment {
    pub topology: Topology,
}

/// Where some of a batch's commands go next.
struct Hop {
    address: Address,
    asking: bool,
    redirects: usize,
    indices: Vec<usize>,
}

impl Deployment {
    pub fn new(settings: &Settings) -> Self {
        Self { topology: Topology::new(settings) }
    }

    /// Sends one command on a pooled connection.
    pub fn send(&self, command: Command<'_>, deadline: Instant) -> Result<Value> {
        let mut reply = Ok(Value::Nil);
        self.send_batch(&[command], deadline, |_, result| reply = result);
        reply
    }

    /// The same for one that is safe to repeat, until it has a reply or the time is over.
    pub fn call(&self, key: &[u8], command: &Cmd) -> Result<Value> {
        let (slot, command) = (Slot::for_key(key), command.get_packed_command());
        self.retry(|deadline| self.send((slot, &command), deadline))
    }

    /// Repeats `attempt`, which is given its own deadline, while it fails in a way that may pass.
    pub fn retry<T>(&self, attempt: impl Fn(Instant) -> Result<T>) -> Result<T> {
        let timeout = self.topology.timeout;
        let (deadline, mut backoff) = (Instant::now() + timeout, Backoff::default());
        loop {
            let error = match attempt(deadline.min(Instant::now() + timeout / 2)) {
                Err(error) if error.is_transient() => error,
                result => return result,
            };
            let pause = backoff.next(&mut fastrand::Rng::new());
            if error.is_hopeless_after(backoff.count) || Instant::now() + pause * 2 >= deadline {
                return Err(error);
            }
            thread::sleep(pause);
        }
    }

    /// Pipelines commands that are thought to belong on one node, and passes on each one's result
    /// with its index.
    pub fn send_batch(
        &self,
        commands: &[Command<'_>],
        deadline: Instant,
        mut take: impl FnMut(usize, Result<Value>),
    ) {
        let owner = self.topology.owner_of(commands[0].0);
        let address = match owner.map_or_else(|| self.topology.entrance(deadline), Ok) {
            Ok(address) => address,
            Err(error) => {
                return (0..commands.len()).for_each(|i| take(i, Err(error.clone().unsent())));
            }
        };
        let indices = (0..commands.len()).collect();
        let mut next = Some(Hop { address, asking: false, redirects: 0, indices });
        let mut later = Vec::new();
        while let Some(hop) = next {
            let refusals = self.visit(&hop, commands, deadline, &mut take);
            // Asked once, however many commands a demoted primary has refused.
            let is_demoted = refusals.iter().any(|(_, error)| error.code() == Some("READONLY"));
            let successor = is_demoted.then(|| self.topology.successor(&hop.address, deadline));
            for (index, error) in refusals {
                let target = match error.redirect_node() {
                    Some((target, _)) => Address::parse(target),
                    None if error.code() == Some("READONLY") => successor.clone().flatten(),
                    None => None,
                };
                match target.filter(|_| hop.redirects < MAX_REDIRECTS) {
                    Some(target) => {
                        let target = target.relative_to(&hop.address);
                        if error.code() == Some("MOVED") {
                            self.topology.learn_owner(commands[index].0, target.clone());
                        }
                        let asking = error.code() == Some("ASK");
                        add(&mut later, target, asking, hop.redirects + 1, index);
                    }
                    None => {
                        let error = Error::from_redis(&hop.address, &error);
                        take(index, Err(self.topology.failed(&hop.address, error)));
                    }
                }
            }
            next = later.pop();
        }
    }

    /// Makes one exchange. Returns the server's errors, and passes on every other result.
    fn visit(
        &self,
        hop: &Hop,
        commands: &[Command<'_>],
        deadline: Instant,
        take: &mut impl FnMut(usize, Result<Value>),
    ) -> Vec<(usize, RedisError)> {
        let (prefix, stride) = if hop.asking { (ASKING, 2) } else { (&[][..], 1) };
        let mut packed = Vec::new();
        for &index in &hop.indices {
            packed.extend_from_slice(prefix);
            packed.extend_from_slice(commands[index].1);
        }
        let (mut refusals, mut received, mut asking_error) = (Vec::new(), 0, None);
        let count = hop.indices.len() * stride;
        let result = self.topology.pool.exchange(&hop.address, &packed, count, deadline, |reply| {
            let index = hop.indices[received / stride];
            received += 1;
            match reply.extract_error() {
                reply if received % stride != 0 => asking_error = reply.err(),
                Ok(value) => {
                    if hop.redirects == 0 {
                        self.topology.confirm_guess(commands[index].0, &hop.address);
                    }
                    take(index, Ok(value));
                }
                Err(error) => refusals.push((index, asking_error.take().unwrap_or(error))),
            }
        });
        if let Err(error) = result {
            let error = self.topology.failed(&hop.address, error);
            hop.indices[received / stride..].iter().for_each(|&i| take(i, Err(error.clone())));
        }
        refusals
    }
}

fn add(hops: &mut Vec<Hop>, address: Address, asking: bool, redirects: usize, index: usize) {
    let is_it = |hop: &&mut Hop| {
        hop.address == address && hop.asking == asking && hop.redirects == redirects
    };
    match hops.iter_mut().find(is_it) {
        Some(hop) => hop.indices.push(index),
        None => hops.push(Hop { address, asking, redirects, indices: vec![index] }),
    }
}
