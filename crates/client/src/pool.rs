//! Connections, and one exchange on one of them within a deadline.

use crate::locked;
use crate::settings::Address;
use redis::{Cmd, Connection, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisResult};
use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const MAX_IDLE: usize = 16;

/// Lends each exchange a connection of its own, so that a wait never holds up a release.
pub(crate) struct Pool {
    login: ConnectionInfo,
    idle: Mutex<HashMap<Address, Vec<Connection>>>,
}

impl Pool {
    pub fn new(login: ConnectionInfo) -> Self {
        Self { login, idle: Mutex::default() }
    }

    pub fn uses_tls(&self) -> bool {
        matches!(self.login.addr(), ConnectionAddr::TcpTls { .. })
    }

    #[cfg(feature = "cli")]
    pub fn database(&self) -> i64 {
        self.login.redis_settings().db()
    }

    pub fn query<T: FromRedisValue>(
        &self,
        address: &Address,
        command: &Cmd,
        deadline: Instant,
    ) -> RedisResult<T> {
        self.exchange(address, deadline, |connection| command.query(connection))
    }

    pub fn exchange<T>(
        &self,
        address: &Address,
        deadline: Instant,
        talk: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        let idle = locked(&self.idle).get_mut(address).and_then(Vec::pop);
        let mut connection = idle.map_or_else(|| self.connect(address, deadline), Ok)?;
        let result = set_deadline(&connection, deadline).and_then(|()| talk(&mut connection));
        let mut idle = locked(&self.idle);
        let idle = idle.entry(address.clone()).or_default();
        match &result {
            // No reply: what broke this connection has probably broken the others.
            Err(error) if error.code().is_none() => idle.clear(),
            // The address may lead to the new primary by now, but only for a new connection.
            Err(error) if error.code() == Some("READONLY") => idle.clear(),
            _ if idle.len() < MAX_IDLE => idle.push(connection),
            _ => {}
        }
        result
    }

    pub fn connect(&self, address: &Address, deadline: Instant) -> RedisResult<Connection> {
        let Address { host, port } = address.clone();
        let target = match self.login.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params }
            }
            socket @ ConnectionAddr::Unix(_) if port == 0 => socket,
            _ => ConnectionAddr::Tcp(host, port),
        };
        let client = redis::Client::open(self.login.clone().set_addr(target))?;
        let limit = time_to(deadline)?;
        // On a thread, since looking up a name takes no time limit.
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _ = sender.send(client.get_connection_with_timeout(limit));
        })?;
        let connection = receiver.recv_timeout(limit).map_err(|_| timed_out())??;
        set_deadline(&connection, deadline)?;
        Ok(connection)
    }
}

fn set_deadline(connection: &Connection, deadline: Instant) -> RedisResult<()> {
    let limit = Some(time_to(deadline)?);
    connection.set_write_timeout(limit)?;
    connection.set_read_timeout(limit)
}

fn time_to(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(timed_out()) } else { Ok(left) }
}

fn timed_out() -> io::Error {
    io::ErrorKind::TimedOut.into()
}
