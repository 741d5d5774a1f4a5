//! Three Sentinels that watch one primary.

use crate::{Builder, Server, wait_until};

pub struct Sentinels {
    pub nodes: Vec<Server>,
}

impl Sentinels {
    /// The name under which the primary is monitored.
    pub const SERVICE: &str = "locks";

    /// Returns once the Sentinels know each other and `replicas` replicas.
    pub fn watch(primary: &Server, replicas: usize, down_after_ms: u64) -> Self {
        Self::watch_with(Server::builder(), primary, replicas, down_after_ms)
    }

    /// The same, with Sentinels that start from `builder`.
    pub fn watch_with(
        builder: Builder,
        primary: &Server,
        replicas: usize,
        down_after_ms: u64,
    ) -> Self {
        Self::watch_at(builder, primary.port(), replicas, down_after_ms)
    }

    /// The same, for whatever answers on `port`, such as a proxy.
    pub fn watch_at(builder: Builder, port: u16, replicas: usize, down_after_ms: u64) -> Self {
        let name = Self::SERVICE;
        let mut builder = builder
            .without_module()
            .config(&format!("sentinel monitor {name} 127.0.0.1 {port} 2"))
            .config(&format!("sentinel down-after-milliseconds {name} {down_after_ms}"))
            .config(&format!("sentinel failover-timeout {name} 3000"));
        builder.sentinel = true;
        let nodes: Vec<_> = (0..3).map(|_| builder.clone().start()).collect();
        for node in &nodes {
            // The default periods make each step of a failover take seconds.
            node.conn().ok(
                "SENTINEL DEBUG info-period 500 publish-period 200 ping-period 200 ask-period 200",
            );
        }
        for mut conn in nodes.iter().map(Server::conn) {
            wait_until("the Sentinels to find everyone", || {
                let view = conn.call(&format!("SENTINEL MASTER {name}"));
                *view.field("num-other-sentinels") == "2"
                    && view.field("num-slaves").text() == replicas.to_string()
            });
        }
        Self { nodes }
    }

    /// The primary's port, as the first Sentinel has it.
    pub fn primary_port(&self) -> u16 {
        let address = self.nodes[0]
            .conn()
            .call(&format!("SENTINEL GET-MASTER-ADDR-BY-NAME {}", Self::SERVICE));
        address.items()[1].text().parse().expect("a port")
    }

    /// Orders a failover and returns the new primary's port.
    pub fn fail_over(&self) -> u16 {
        let old = self.primary_port();
        let (name, mut conn) = (Self::SERVICE, self.nodes[0].conn());
        wait_until("the failover", || {
            let view = conn.call(&format!("SENTINEL MASTER {name}"));
            let is_idle = !view.field("flags").text().contains("failover_in_progress");
            // Sentinel refuses or gives up while no replica has answered lately.
            if is_idle && view.field("port").text() == old.to_string() {
                conn.call(&format!("SENTINEL FAILOVER {name}"));
            }
            self.primary_port() != old
        });
        self.primary_port()
    }
}
