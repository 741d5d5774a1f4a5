//! A real Prometheus and exporter, set up as docs/monitoring.md says.

use super::files::{code_lines, line, read, swap};
use super::host::{Host, Process};
use dlock_harness::{Server, project_root, wait_for, wait_until};
use serde_json::Value;
use std::collections::BTreeSet;

const PAGE: &str = "docs/monitoring.md";
const ALERTS: &str = "deploy/prometheus/dlock-alerts.yml";

struct Monitor {
    _processes: [Process; 2],
    host: Host,
    address: String,
}

impl Monitor {
    fn start(server: &Server) -> Self {
        let (page, host) = (read(PAGE), Host::new(&server.url()));
        server.conn().ok(line(&read("docs/operations.md"), "ACL SETUSER exporter"));
        // A server outside a cluster has claimed this port and does not use it.
        let target = format!("127.0.0.1:{}", server.bus_port());
        host.write("dlock.lua", &read("deploy/prometheus/dlock.lua"));
        let command = swap(line(&page, "prometheus-redis-exporter"), "/etc/prometheus/", "");
        let command = swap(&command, "redis://127.0.0.1:6379", &server.url());
        let command = swap(&command, "127.0.0.1:9121", &target);
        let exporter = host.start(&format!("env REDIS_PASSWORD=secret {command}"));

        let config = swap(&read("deploy/prometheus/prometheus.yml"), "127.0.0.1:9121", &target);
        let pace = "global: {scrape_interval: 1s, evaluation_interval: 1s}\n";
        host.write("prometheus.yml", &(config + pace));
        host.write("dlock-alerts.yml", &read(ALERTS));
        let prometheus = host.start(
            "prometheus --config.file prometheus.yml --storage.tsdb.path data \
             --web.listen-address 127.0.0.1:0",
        );
        let address = wait_for("Prometheus to start", || {
            let log = prometheus.output();
            log.find("Server is ready")?;
            let address = log.split_once("\"Listening on\"")?.1.split_once("address=")?.1;
            address.split_whitespace().next().map(String::from)
        });
        let monitor = Self { _processes: [exporter, prometheus], host, address };
        monitor.wait_for("redis_up == 1");
        monitor
    }

    fn query(&self, query: &str) -> Vec<f64> {
        let line = format!("promtool query instant -o json http://{} '{query}'", self.address);
        let samples: Vec<Value> = serde_json::from_str(&self.host.run(&line)).unwrap();
        samples.iter().map(|it| it["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }

    #[track_caller]
    fn wait_for(&self, query: &str) {
        wait_until(query, || self.query(query).iter().any(|value| !value.is_nan()));
    }

    #[track_caller]
    fn wait_for_alert(&self, name: &str) {
        self.wait_for(&format!("ALERTS{{alertname=\"{name}\"}}"));
    }
}

fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with("dlock_")).collect()
}

#[test]
fn promtool_passes_the_configuration_and_the_tests_of_the_rules() {
    let (host, folder) = (Host::new(""), project_root().join("deploy/prometheus"));
    host.run(&format!("promtool check config {:?}", folder.join("prometheus.yml")));
    host.run(&format!("promtool test rules {:?}", folder.join("dlock-alerts.test.yml")));
}

#[test]
fn the_page_lists_every_field_and_every_alert() {
    let (page, server) = (read(PAGE), Server::start());
    let info = server.conn().call("INFO dlock").text();
    let in_general = |name: &str| match name.split_once("_le_") {
        Some((histogram, _)) => format!("{histogram}_le_B"),
        None => name.into(),
    };
    let fields: BTreeSet<_> = names(&info).into_iter().map(in_general).collect();
    let rows: String = page.lines().filter(|line| line.starts_with('|')).collect();
    assert_eq!(fields, names(&rows).into_iter().map(String::from).collect());
    for name in read(ALERTS).lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(rows.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn prometheus_has_every_series_and_alerts_on_real_incidents() {
    let server = Server::start();
    let monitor = Monitor::start(&server);
    let mut conn = server.conn();
    let info = conn.call("INFO dlock").text();
    let plain_fields = names(&info).into_iter().filter(|name| !name.contains("_le_"));
    for name in plain_fields.chain(names(&read(ALERTS))).collect::<BTreeSet<_>>() {
        let value = match name {
            "dlock_may_promise" => 1.0,
            "dlock_failover_grace_ms" => 45_000.0,
            _ => 0.0,
        };
        assert_eq!(monitor.query(&format!("{name}{{job=\"dlock\", key=\"\"}}")), [value], "{name}");
    }
    assert_eq!(monitor.query("up{job=\"dlock\"}"), [1.0]);
    wait_until("no alert", || monitor.query("ALERTS").is_empty());

    conn.call("DLOCK.ACQUIRE overrun first 150").int();
    let token = conn.call("DLOCK.ACQUIRE overrun second 600000 WAIT 60000").int();
    let nested = format!("DLOCK.ACQUIRE overrun third 1000 WAIT 1000 HOLDING 1 {token}");
    assert_eq!(conn.call(&nested).code(), Some("DEADLOCK"));
    conn.call("DLOCK.ACQUIRE broken first 600000").int();
    assert_eq!(conn.call("DEL broken"), 1);
    for alert in ["DlockLeaseExpired", "DlockDeadlock", "DlockLockOverridden"] {
        monitor.wait_for_alert(alert);
    }
    for query in code_lines(&read(PAGE), "promql") {
        monitor.wait_for(&format!("{query} > 0"));
    }
    let median = monitor.query("histogram_quantile(0.5, dlock_hold_ms_bucket)")[0];
    assert!((100.0..=conn.info_int("dlock", "dlock_hold_time_ms") as f64 * 3.0).contains(&median));

    conn.ok("CONFIG SET dlock.confirm-replicas 1");
    monitor.wait_for_alert("DlockMayNotPromise");
}

#[test]
fn figures_arrive_from_a_server_in_trouble() {
    let server = Server::start();
    let monitor = Monitor::start(&server);
    let mut conn = server.conn();
    conn.call("DLOCK.ACQUIRE report web1 600000").int();
    let troubles = [
        "MULTI",
        "CONFIG SET maxmemory 1 min-replicas-to-write 1",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ];
    assert_eq!(conn.pipeline(troubles)[3].items().len(), 2);
    let since = conn.call("TIME").items()[0].text();
    monitor.wait_for(&format!("timestamp(dlock_holds) > {since} + 1 and dlock_holds == 1"));
}

#[test]
fn a_server_without_the_module_raises_an_alert() {
    let server = Server::builder().without_module().start();
    let monitor = Monitor::start(&server);
    // The exporter may have been down at the first scrape, which raises the same alert.
    let since = server.conn().call("TIME").items()[0].text();
    monitor.wait_for(&format!("timestamp(ALERTS{{alertname=\"DlockNoMetrics\"}}) > {since} + 2"));
}
