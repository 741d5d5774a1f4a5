//! Connections, and one exchange on one of them within a deadline.

use super::connect::{connect, time_to};
use crate::error::{Error, Result};
use crate::settings::Address;
use crate::threads::locked;
use redis::{Cmd, Connection, ConnectionAddr, ConnectionInfo, FromRedisValue, RedisResult, Value};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How far a socket's time limit may be from the deadline. To set it costs a system call.
const TOLERANCE: Duration = Duration::from_millis(50);

/// Lends each exchange a connection of its own. It closes none that works, so its callers must
/// limit how many exchanges run at once.
pub(crate) struct Pool {
    login: ConnectionInfo,
    idle: Mutex<Vec<Pooled>>,
}

struct Pooled {
    address: Address,
    connection: Connection,
    read_timeout: Duration,
}

impl Pool {
    pub fn new(login: ConnectionInfo) -> Self {
        Self { login, idle: Mutex::default() }
    }

    pub fn uses_tls(&self) -> bool {
        matches!(self.login.addr(), ConnectionAddr::TcpTls { .. })
    }

    /// A connection that is not the pool's.
    pub fn connect(&self, address: &Address, deadline: Instant) -> Result<Connection> {
        connect(&self.login, address, deadline)
    }

    pub fn query<T: FromRedisValue>(
        &self,
        address: &Address,
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T> {
        let mut reply = Value::Nil;
        self.exchange(address, &command.get_packed_command(), 1, deadline, |value| reply = value)?;
        let reply = reply.extract_error().and_then(|value| Ok(T::from_redis_value(value)?));
        reply.map_err(|error| Error::from_redis(address, &error))
    }

    /// Sends `count` packed commands, and passes on each reply. A server's error is a reply too.
    pub fn exchange(
        &self,
        address: &Address,
        commands: &[u8],
        count: usize,
        deadline: Instant,
        mut take: impl FnMut(Value),
    ) -> Result<()> {
        time_to(deadline).map_err(|_| Error::silence(address).unsent())?;
        let mut pooled = self.borrow(address, deadline)?;
        let mut is_spoiled = false;
        let mut talk = || {
            pooled.connection.send_packed_command(commands)?;
            for _ in 0..count {
                let reply = pooled.receive(deadline)?;
                if let Value::ServerError(error) = &reply {
                    is_spoiled |= Error::from_redis("", &error.clone().into()).spoils_connection();
                }
                take(reply);
            }
            Ok(())
        };
        let result = talk().map_err(|error| Error::from_redis(address, &error));
        let mut idle = locked(&self.idle);
        idle.push(pooled);
        // What spoiled this connection has probably spoiled the others.
        if is_spoiled || result.is_err() {
            idle.retain(|pooled| pooled.address != *address);
        }
        result
    }

    fn borrow(&self, address: &Address, deadline: Instant) -> Result<Pooled> {
        let mut idle = locked(&self.idle);
        if let Some(index) = idle.iter().rposition(|pooled| pooled.address == *address) {
            return Ok(idle.remove(index));
        }
        drop(idle);
        let connection = self.connect(address, deadline)?;
        Ok(Pooled { address: address.clone(), connection, read_timeout: Duration::MAX })
    }
}

impl Pooled {
    fn receive(&mut self, deadline: Instant) -> RedisResult<Value> {
        let left = time_to(deadline)?;
        if self.read_timeout.abs_diff(left) > TOLERANCE.min(left / 16) {
            self.connection.set_read_timeout(Some(left))?;
            self.read_timeout = left;
        }
        self.connection.recv_response()
    }
}
