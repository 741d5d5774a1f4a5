//! What a URL says. No error here quotes the URL, as any part of a mistyped one may be a password.

use crate::error::{Error, Result};
use crate::text::inert;
use redis::io::tcp::TcpSettings;
use redis::{
    ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo,
    RedisError, TlsCertificates,
};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const ESCAPE_HINT: &str = "percent-encode / ? # and @ in a password";

/// A host and a port. A Unix socket is its path, with port 0.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: Arc<str>,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
    }

    /// A cluster node that does not know a host means the one that it was reached on.
    pub fn relative_to(self, asked: &Self) -> Self {
        match &*self.host {
            "" | "?" => Self { host: asked.host.clone(), port: self.port },
            _ => self,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = inert(&*self.host);
        match self.port {
            0 => write!(out, "{host}"),
            port if host.contains(':') => write!(out, "[{host}]:{port}"),
            port => write!(out, "{host}:{port}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Sentinel {
    pub service: String,
    pub login: ConnectionInfo,
}

#[derive(Clone)]
pub(crate) struct Settings {
    /// The addresses in the URL: servers, or else Sentinels. Never empty.
    pub seeds: Vec<Address>,
    /// Credentials, database and TLS for every server that is found from them.
    pub login: ConnectionInfo,
    pub sentinel: Option<Sentinel>,
    pub timeout: Duration,
    /// Whether a key of another type counts as a busy lock.
    pub foreign_is_busy: bool,
}

#[derive(Default)]
struct Parameters {
    more_seeds: Vec<Address>,
    service: Option<String>,
    sentinel_login: RedisConnectionInfo,
    timeout: Option<Duration>,
    foreign_is_busy: bool,
    cacert: Option<Vec<u8>>,
    cert: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self> {
        let url = redis::parse_redis_url(text).filter(|url| url.fragment().is_none());
        let url = url.ok_or_else(|| {
            bad_url(format!("expected redis://[USER:PASSWORD@]HOST[:PORT][/DB]; {ESCAPE_HINT}"))
        })?;
        let mut parameters = Parameters::of(&url)?;
        let login = url.into_connection_info().map_err(unusable)?;
        let redis = login.redis_settings();
        if redis.username().is_some() && redis.password().is_none() {
            return Err(bad_url("a user needs a password; write a password alone as :PASSWORD@"));
        }
        let login =
            parameters.add_tls(login)?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let first = match login.addr().clone() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Address { host: host.into(), port }
            }
            socket => Address { host: socket.to_string().into(), port: 0 },
        };
        let sentinel_login = parameters.sentinel_login;
        Ok(Self {
            seeds: [first].into_iter().chain(parameters.more_seeds).collect(),
            sentinel: parameters.service.map(|service| Sentinel {
                service,
                login: login.clone().set_redis_settings(sentinel_login),
            }),
            login,
            timeout: parameters.timeout.unwrap_or(DEFAULT_TIMEOUT),
            foreign_is_busy: parameters.foreign_is_busy,
        })
    }
}

impl Parameters {
    fn of(url: &Url) -> Result<Self> {
        let mut found = Self::default();
        for (name, value) in url.query_pairs() {
            let file = || {
                let content = std::fs::read(&*value).map(Some);
                content.map_err(|error| bad_url(format!("cannot read its {name} file: {error}")))
            };
            match &*name {
                "addr" => {
                    let address = Address::parse(&value).filter(|found| !found.host.is_empty());
                    found.more_seeds.push(address.ok_or_else(|| bad_url("addr is HOST:PORT"))?);
                }
                "sentinel" => found.service = Some(value.into()),
                "sentinel_user" => found.sentinel_login = found.sentinel_login.set_username(value),
                "sentinel_password" => {
                    found.sentinel_login = found.sentinel_login.set_password(value);
                }
                "timeout" => {
                    let range = Duration::from_millis(10)..=Duration::from_secs(3_600);
                    let timeout =
                        humantime::parse_duration(&value).ok().filter(|time| range.contains(time));
                    found.timeout =
                        Some(timeout.ok_or_else(|| bad_url("timeout is from 10ms to 1h"))?);
                }
                "foreign" if value == "busy" => found.foreign_is_busy = true,
                "foreign" => return Err(bad_url("foreign can only be busy")),
                "cacert" => found.cacert = file()?,
                "cert" => found.cert = file()?,
                "key" => found.key = file()?,
                // The redis crate reads these.
                "db" | "user" | "pass" if url.scheme().ends_with("unix") => {}
                _ => {
                    return Err(bad_url(format!(
                        "its parameters are addr, sentinel, sentinel_user, sentinel_password, \
                         timeout, foreign, cacert, cert and key; {ESCAPE_HINT}"
                    )));
                }
            }
        }
        Ok(found)
    }

    fn add_tls(&mut self, login: ConnectionInfo) -> Result<ConnectionInfo> {
        let client_tls = match (self.cert.take(), self.key.take()) {
            (Some(client_cert), Some(client_key)) => {
                Some(ClientTlsConfig { client_cert, client_key })
            }
            (None, None) => None,
            _ => return Err(bad_url("cert and key go together")),
        };
        let root_cert = self.cacert.take();
        if !matches!(login.addr(), ConnectionAddr::TcpTls { .. }) {
            return match (client_tls, root_cert) {
                (None, None) => Ok(login),
                _ => Err(bad_url("certificates need rediss://")),
            };
        }
        // Without a default, rustls panics in a program that links two providers. One that the
        // program has installed stays.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client =
            redis::Client::build_with_tls(login, TlsCertificates { client_tls, root_cert });
        Ok(client.map_err(unusable)?.get_connection_info().clone())
    }
}

fn bad_url(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("bad URL: {cause}"))
}

fn unusable(error: RedisError) -> Error {
    // Only the fixed description: the details after it may quote the input.
    bad_url(error.to_string().split(" - ").next().unwrap_or_default())
}
