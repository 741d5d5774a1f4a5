//! The clients, as the command line describes them.

use crate::request::{Options, Request};
use dlock_client::{Client, Lock};
use redis::cluster::ClusterClient;
use redis::sentinel::Sentinel;
use redis::{ConnectionLike, cmd};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

const SERVICE: &str = "locks";

pub struct Setup {
    pub client: Client,
    settings: Options,
    /// For each ID, its token and those of the holds around it.
    tokens: Mutex<HashMap<String, Vec<u64>>>,
}

impl Setup {
    pub fn new(args: impl Iterator<Item = String>) -> Arc<Self> {
        let settings = Options::parse(args);
        let ports = ports(&settings);
        let parameters = [
            settings.text("sentinels").map(|_| format!("sentinel={SERVICE}")),
            settings.text("cacert").map(|file| format!("cacert={file}")),
            settings.text("timeout").map(|ms| format!("timeout={ms}ms")),
            settings.text("foreign").map(|value| format!("foreign={value}")),
        ];
        let others = ports[1..].iter().map(|port| format!("addr=127.0.0.1:{port}"));
        let query: Vec<_> = parameters.into_iter().flatten().chain(others).collect();
        let url = format!("{}?{}", url(&settings, ports[0]), query.join("&"));
        Arc::new(Self { client: Client::open(&url).unwrap(), settings, tokens: Mutex::default() })
    }

    /// The lock that a request describes.
    pub fn lock(&self, request: &Request) -> Lock {
        self.lock_on(request.options.text("keys").expect("keys"), request)
    }

    pub fn lock_on(&self, keys: &str, request: &Request) -> Lock {
        fn set<T>(lock: Lock, value: Option<T>, setter: fn(Lock, T) -> Lock) -> Lock {
            value.into_iter().fold(lock, setter)
        }
        let options = &request.options;
        let mut lock = self.client.lock_all(keys.split(','));
        lock = set(lock, options.time("lease"), Lock::lease);
        lock = set(lock, options.time("minhold"), Lock::min_hold);
        lock = set(lock, options.time("maxhold"), Lock::max_hold);
        lock = set(lock, options.text("shared"), |lock, _| lock.shared());
        lock = set(lock, options.get("limit"), Lock::limit);
        lock = set(lock, options.get("weight"), Lock::weight);
        lock = set(lock, options.text("label"), Lock::label);
        self.outer_tokens(request).into_iter().fold(lock, Lock::inside)
    }

    fn outer_tokens(&self, request: &Request) -> Vec<u64> {
        let outer = request.options.text("inside");
        outer.map(|id| self.tokens.lock().unwrap()[id].clone()).unwrap_or_default()
    }

    pub fn announce(&self, request: &Request, token: Option<u64>, owner: &str) {
        let token = token.expect("one server gives a token");
        let tokens = [self.outer_tokens(request), vec![token]].concat();
        self.tokens.lock().unwrap().insert(request.id.clone(), tokens);
        request.say(&format!("held {token} {owner}"));
    }

    /// A counter, on a connection of the user's own.
    pub fn counter(&self, key: String) -> Counter {
        let urls: Vec<_> = ports(&self.settings).iter().map(|it| url(&self.settings, it)).collect();
        let connection: Box<dyn ConnectionLike + Send> = if self.settings.text("cluster").is_some()
        {
            Box::new(ClusterClient::new(urls).unwrap().get_connection().unwrap())
        } else {
            let client = match self.settings.text("sentinels") {
                Some(_) => Sentinel::build(urls).unwrap().master_for(SERVICE, None),
                None => redis::Client::open(&*urls[0]),
            };
            Box::new(client.unwrap().get_connection().unwrap())
        };
        Counter { connection, key }
    }
}

pub struct Counter {
    connection: Box<dyn ConnectionLike + Send>,
    key: String,
}

impl Counter {
    pub fn add_at_once(&mut self, amount: i64) -> i64 {
        cmd("INCRBY").arg(&self.key).arg(amount).query(&mut *self.connection).unwrap()
    }

    /// In two steps, so that only the lock makes it exact.
    pub fn add_one(&mut self) {
        let value: Option<u64> = cmd("GET").arg(&self.key).query(&mut *self.connection).unwrap();
        cmd("SET").arg(&self.key).arg(value.unwrap_or(0) + 1).exec(&mut *self.connection).unwrap();
    }
}

fn ports(settings: &Options) -> Vec<&str> {
    let ports = ["port", "sentinels", "cluster"].iter().find_map(|name| settings.text(name));
    ports.expect("port, sentinels or cluster").split(',').collect()
}

fn url(settings: &Options, port: &str) -> String {
    let scheme = if settings.text("cacert").is_some() { "rediss" } else { "redis" };
    let (user, db) = (settings.text("user").unwrap_or(""), settings.text("db").unwrap_or("0"));
    let login = settings.text("password").map(|password| format!("{user}:{password}@"));
    format!("{scheme}://{}127.0.0.1:{port}/{db}", login.unwrap_or_default())
}
