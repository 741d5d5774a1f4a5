//! Opening a connection and logging in, within a deadline.

use crate::error::{Error, ErrorKind, Result};
use crate::settings::Address;
use crate::threads::spawn;
use redis::{Connection, ConnectionAddr, ConnectionInfo, RedisConnectionInfo, RedisResult, cmd};
use std::io;
use std::net::IpAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Logs in by its own commands, since the redis crate hides why `AUTH` or `SELECT` failed.
pub(super) fn connect(
    login: &ConnectionInfo,
    address: &Address,
    deadline: Instant,
) -> Result<Connection> {
    let explain = |error| Error::from_redis(address, &error).unsent();
    let mut connection = open(login, address, deadline).map_err(explain)?;
    set_deadline(&connection, deadline).map_err(explain)?;
    let settings = login.redis_settings();
    if let Some(password) = settings.password() {
        let reply = cmd("AUTH").arg(settings.username()).arg(password).exec(&mut connection);
        reply.map_err(|error| match explain(error) {
            error if error.is_transient() || error.code() == Some("DENIED") => error,
            // The server's own words could quote the arguments.
            _ => Error::new(
                ErrorKind::Denied,
                format!("{address} refused the user name or password"),
            ),
        })?;
    }
    if settings.db() != 0 {
        set_deadline(&connection, deadline).map_err(explain)?;
        cmd("SELECT").arg(settings.db()).exec(&mut connection).map_err(explain)?;
    }
    Ok(connection)
}

fn open(login: &ConnectionInfo, address: &Address, deadline: Instant) -> RedisResult<Connection> {
    let (host, port) = (address.host.to_string(), address.port);
    let target = match login.addr().clone() {
        ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
            ConnectionAddr::TcpTls { host, port, insecure, tls_params }
        }
        socket @ ConnectionAddr::Unix(_) if port == 0 => socket,
        _ => ConnectionAddr::Tcp(host, port),
    };
    let anonymous = RedisConnectionInfo::default().set_skip_set_lib_name();
    let client = redis::Client::open(login.clone().set_addr(target).set_redis_settings(anonymous))?;
    let limit = time_to(deadline)?;
    if address.host.parse::<IpAddr>().is_ok() {
        return client.get_connection_with_timeout(limit);
    }
    // On a thread, since neither looking up a name nor a Unix socket takes a time limit.
    let (sender, receiver) = mpsc::channel();
    spawn("dlock-connect", move || drop(sender.send(client.get_connection_with_timeout(limit))))
        .map_err(io::Error::other)?;
    receiver.recv_timeout(limit).map_err(|_| timed_out())?
}

fn set_deadline(connection: &Connection, deadline: Instant) -> RedisResult<()> {
    let limit = Some(time_to(deadline)?);
    connection.set_write_timeout(limit)?;
    connection.set_read_timeout(limit)
}

pub(super) fn time_to(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(timed_out()) } else { Ok(left) }
}

fn timed_out() -> io::Error {
    io::ErrorKind::TimedOut.into()
}
