//! `dlock watch`: keyspace notifications from every server, as they come.

use super::args::View;
use super::exit::Exit;
use super::inspector::Inspector;
use super::output::{json_bytes, json_line, print, say};
use crate::error::{Error, ErrorKind, Result};
use crate::settings::Address;
use crate::text::inert;
use crate::threads::{locked, spawn};
use redis::{Connection, RedisError, cmd};
use serde_json::json;
use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

/// How often to look for new servers and to reconnect to lost ones.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);
/// Beyond this many, a slow reader's events pile up on the server, which has its own limit.
const BACKLOG: usize = 1_024;

struct Event {
    time: SystemTime,
    name: Vec<u8>,
    key: Vec<u8>,
    server: Address,
}

pub fn watch(args: &View) -> std::result::Result<(), Exit> {
    let (sender, events) = mpsc::sync_channel(BACKLOG);
    let mut server_count = 0;
    for servers in Inspector::all(&args.servers)? {
        let watcher = Arc::new(Watcher {
            prefix: format!("__keyspace@{}__:", servers.database.unwrap_or(0)).into(),
            pattern: args.pattern.as_bytes().into(),
            servers,
            events: sender.clone(),
            watched: Mutex::default(),
        });
        // Trouble at the start is for the user to mend. Later on it may be a failover.
        watcher.survey()?;
        server_count += locked(&watcher.watched).len();
        spawn("dlock-watch", move || {
            loop {
                thread::sleep(SURVEY_PERIOD);
                let _ = watcher.survey();
            }
        })?;
    }
    for Event { time, name, key, server } in events {
        let (time, server) =
            (humantime::format_rfc3339_millis(time).to_string(), server.to_string());
        print(if args.json {
            let (event, key) = (json_bytes(&name), json_bytes(&key));
            json_line(&json!({ "time": time, "event": event, "key": key, "server": server }))
        } else {
            let server = if server_count > 1 { format!("  {server}") } else { String::new() };
            format!("{time}{server}  {:8}  {}\n", inert(name), inert(key))
        })?;
    }
    Ok(())
}

struct Watcher {
    servers: Inspector,
    /// What comes before the key in a channel's name.
    prefix: Vec<u8>,
    pattern: Vec<u8>,
    events: SyncSender<Event>,
    watched: Mutex<HashSet<Address>>,
}

impl Watcher {
    /// Subscribes wherever it has not yet. That includes a cluster's replicas, which are silent
    /// until they are promoted.
    fn survey(self: &Arc<Self>) -> Result<()> {
        let mut result = Ok(());
        for node in self.servers.nodes()? {
            let started = node.address.and_then(|address| {
                let is_watched = locked(&self.watched).contains(&address);
                if is_watched { Ok(()) } else { self.start(address) }
            });
            result = result.and(if node.serves { started } else { Ok(()) });
        }
        result
    }

    fn start(self: &Arc<Self>, node: Address) -> Result<()> {
        self.servers.require_module(&node)?;
        self.require_notifications(&node)?;
        let mut connection = self.servers.connect(&node)?;
        let channels = [&self.prefix[..], &self.pattern].concat();
        let reply = cmd("PSUBSCRIBE").arg(channels).exec(&mut connection);
        reply.map_err(|error| Error::from_redis(&node, &error))?;
        say(format!("watching {node}"));
        locked(&self.watched).insert(node.clone());
        let watcher = self.clone();
        spawn("dlock-watch", move || {
            let error = Error::from_redis(&node, &watcher.listen(&node, &mut connection));
            say(format!("events may be missed: {error}"));
            locked(&watcher.watched).remove(&node);
        })
    }

    fn require_notifications(&self, node: &Address) -> Result<()> {
        const SETTING: &str = "notify-keyspace-events";
        // Many users may not read the configuration, and can still watch.
        let reply = self
            .servers
            .ask::<HashMap<String, String>>(node, cmd("CONFIG").arg("GET").arg(SETTING));
        match reply.unwrap_or_default().get(SETTING) {
            Some(flags) if !flags.contains('K') || !flags.contains(['d', 'A']) => {
                let message = format!("{node} publishes no lock events: add Kd to its {SETTING}");
                Err(Error::new(ErrorKind::Refused, message))
            }
            _ => Ok(()),
        }
    }

    /// Returns what ended the subscription.
    fn listen(&self, node: &Address, connection: &mut Connection) -> RedisError {
        let mut subscription = connection.as_pubsub();
        loop {
            let message = match subscription.get_message() {
                Ok(message) => message,
                Err(error) if error.is_timeout() && subscription.ping::<()>().is_ok() => continue,
                Err(error) => return error,
            };
            let channel: Vec<u8> = message.get_channel().unwrap_or_default();
            let name = message.get_payload_bytes().strip_prefix(b"dlock.");
            if let Some((name, key)) = name.zip(channel.strip_prefix(&self.prefix[..])) {
                let (time, server) = (SystemTime::now(), node.clone());
                let _ =
                    self.events.send(Event { time, name: name.into(), key: key.into(), server });
            }
        }
    }
}
