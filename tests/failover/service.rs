//! A group under Sentinel, on a network that can be cut.

use crate::failover::group::wait_for_replicas;
use crate::failover::pace::Pace;
use crate::support::Checks;
use dlock_harness::{Conn, Proxy, Sentinels, Server, wait_until};
use std::time::{Duration, Instant};

/// Sentinel's default.
const DOWN_AFTER_MS: u64 = 30_000;

pub struct Service {
    /// The first primary, and then its replicas.
    pub servers: Vec<Server>,
    /// How Sentinels and other servers reach each one. Clients go straight to it.
    pub doors: Vec<Proxy>,
    pub sentinels: Sentinels,
    pace: Pace,
}

impl Service {
    pub fn start(pace: Pace, replicas: usize, config: &str) -> Self {
        let builder = pace.builder().own_source().config(config);
        let servers: Vec<_> = (0..=replicas).map(|_| builder.clone().start()).collect();
        let doors: Vec<_> = servers.iter().map(|server| Proxy::to(server.port())).collect();
        for (index, (server, door)) in servers.iter().zip(&doors).enumerate() {
            let mut conn = server.conn();
            conn.ok(&format!("CONFIG SET replica-announce-port {}", door.port()));
            if index > 0 {
                conn.ok(&format!("REPLICAOF 127.0.0.1 {}", doors[0].port()));
            }
            conn.ok("CONFIG REWRITE");
        }
        servers[1..].iter().for_each(Server::wait_for_link);
        wait_for_replicas(&servers[0], replicas as i64);
        let service = Self { sentinels: watch(&doors[0], replicas), servers, doors, pace };
        let mut conn = service.servers[0].conn();
        wait_until("the primary to know its group", || {
            ["members", "confirmers", "sentinels"].map(|name| conn.stat(name) as usize)
                == [replicas, replicas, 3]
        });
        if pace == Pace::Stock {
            service.use_stock_periods();
        }
        service
    }

    pub fn use_stock_periods(&self) {
        self.tell_sentinels(
            "SENTINEL DEBUG info-period 10000 publish-period 2000 ping-period 1000 ask-period 1000",
        );
    }

    /// Ends the Sentinels, and starts others with new names.
    pub fn replace_sentinels(&mut self) {
        self.sentinels.nodes.clear();
        self.sentinels = watch(&self.doors[0], self.servers.len() - 1);
    }

    /// Waits for the Sentinels to replace a primary that they cannot reach.
    #[track_caller]
    pub fn wait_for_heir(&self) -> &Server {
        // Not before now, or a busy machine could cause a failover of its own.
        if self.pace == Pace::Quick {
            let name = Sentinels::SERVICE;
            self.tell_sentinels(&format!("SENTINEL SET {name} down-after-milliseconds 1500"));
        }
        self.heir()
    }

    /// `SENTINEL FAILOVER`.
    #[track_caller]
    pub fn fail_over(&self) -> &Server {
        self.sentinels.fail_over();
        self.heir()
    }

    #[track_caller]
    fn heir(&self) -> &Server {
        let deadline = Instant::now() + Duration::from_millis(4 * DOWN_AFTER_MS);
        loop {
            if let Some(heir) = self.servers[1..].iter().find(|it| has_role(it, "master")) {
                let name = Sentinels::SERVICE;
                self.tell_sentinels(&format!(
                    "SENTINEL SET {name} down-after-milliseconds {DOWN_AFTER_MS}"
                ));
                return heir;
            }
            assert!(Instant::now() < deadline, "no replica was promoted");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn wait_for_demotion(&self) {
        wait_until("the demotion", || has_role(&self.servers[0], "slave"));
    }

    pub fn cut_from_sentinels(&self, server: usize) {
        self.sentinels.nodes.iter().for_each(|node| self.doors[server].cut_from(node.source()));
    }

    pub fn heal(&self) {
        self.doors.iter().for_each(Proxy::heal);
    }

    pub fn tell_sentinels(&self, line: &str) {
        self.sentinels.nodes.iter().for_each(|node| node.conn().ok(line));
    }
}

fn watch(door: &Proxy, replicas: usize) -> Sentinels {
    Sentinels::watch_at(Server::builder().own_source(), door.port(), replicas, DOWN_AFTER_MS)
}

/// Sentinel closes a server's connections as it changes the role.
fn has_role(server: &Server, role: &str) -> bool {
    let reply = Conn::open(server.port()).and_then(|mut conn| conn.try_call("ROLE"));
    reply.is_ok_and(|reply| reply.code().is_none() && reply.items()[0] == role)
}
