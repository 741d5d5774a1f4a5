//! Loading the module, and its `dlock.*` settings.

use crate::support::{Checks, start};
use dlock_harness::{Conn, Server, module_path};

const DEFAULTS: [(&str, &str); 8] = [
    ("dlock.log-max-len", "1024"),
    ("dlock.log-slower-than-ms", "10000"),
    ("dlock.failover-grace-ms", "45000"),
    ("dlock.restart-grace-ms", "0"),
    ("dlock.max-waiters", "1000000"),
    ("dlock.confirm-replicas", "0"),
    ("dlock.confirm-timeout-ms", "2000"),
    ("dlock.max-lease-ms", "31536000000"),
];

const BAD_VALUES: [&str; 4] = ["-1", "soon", "1.5", "99999999999999999999"];

#[track_caller]
fn assert_setting(conn: &mut Conn, name: &str, value: &str) {
    assert_eq!(*conn.call("CONFIG GET dlock.*").field(name), value, "{name}");
}

#[test]
fn settings_start_at_their_defaults_and_refuse_bad_values() {
    let (_server, mut conn) = start();
    for (name, default) in DEFAULTS {
        for value in BAD_VALUES {
            let refusal = conn.expect(&format!("CONFIG SET {name} {value} => -ERR"));
            assert!(refusal.error().contains(name), "{refusal:?}");
        }
        assert_setting(&mut conn, name, default);
    }
    conn.expect(
        "CONFIG SET dlock.confirm-timeout-ms 0 => -ERR
         CONFIG SET dlock.max-lease-ms 0 => -ERR
         CONFIG SET dlock.max-lease-ms 31536000001 => -ERR
         CONFIG SET dlock.confirm-timeout-ms 1 dlock.max-lease-ms 1 => OK",
    );
}

#[test]
fn settings_come_from_the_file_and_config_rewrite_keeps_changes() {
    let lines = DEFAULTS.map(|(name, _)| format!("{name} 7")).join("\n");
    let mut server = Server::builder().config(&lines).start();
    let mut conn = server.conn();
    for (name, _) in DEFAULTS {
        assert_setting(&mut conn, name, "7");
        conn.ok(&format!("CONFIG SET {name} 8"));
    }
    conn.ok("CONFIG REWRITE");
    server.restart();
    for (name, _) in DEFAULTS {
        assert_setting(&mut server.conn(), name, "8");
    }
}

#[test]
fn a_bad_setting_or_load_argument_stops_the_start_with_its_reason() {
    let load = format!("loadmodule {:?}", module_path());
    let settings = DEFAULTS.iter().zip(BAD_VALUES.iter().cycle()).map(|((name, _), value)| {
        (format!("{load}\n{name} {value}"), name.trim_start_matches("dlock."))
    });
    let others =
        [(format!("{load}\ndlock.unknown 1"), "onfiguration"), (format!("{load} x"), "argument")];
    for (config, reason) in settings.chain(others) {
        let outcome = Server::builder().without_module().config(&config).try_start();
        let log = outcome.err().unwrap_or_else(|| panic!("the server started with {config}"));
        assert!(log.contains(reason), "{config}:\n{log}");
    }
}

#[test]
fn a_running_server_survives_refused_loads_and_then_takes_the_module() {
    let server = Server::builder().without_module().start();
    let mut conn = server.conn();
    let path = module_path();
    let mut load = |options: &str| {
        let command = [b"MODULE", &b"LOADEX"[..], path.as_os_str().as_encoded_bytes()];
        let options = options.split_whitespace().map(str::as_bytes);
        conn.call_args(&command.into_iter().chain(options).collect::<Vec<_>>())
    };
    for options in ["ARGS x", "CONFIG dlock.max-waiters -1"] {
        assert_eq!(load(options).code(), Some("ERR"), "{options}");
        server.conn().expect("DLOCK.INFO k => -ERR\nSET text v\nFLUSHALL\nINFO everything");
    }
    assert_eq!(load("CONFIG dlock.max-waiters 7"), "OK");
    assert_eq!(load("").code(), Some("ERR"), "a second copy");
    assert_setting(&mut conn, "dlock.max-waiters", "7");
    conn.expect("DLOCK.ACQUIRE k a 20 => token\nDLOCK.ACQUIRE k b 600000 WAIT 600000 => token");
}
