//! The lines for redis.conf.

use super::plan::{Kind, blocks};
use dlock_harness::{Server, module_path};

#[test]
fn a_server_starts_with_each_fragment_and_has_its_settings() {
    for block in blocks(Kind::Config) {
        let lines = block.commands();
        let has_address = |line: &String| {
            ["port ", "bind ", "replicaof "].iter().any(|name| line.starts_with(name))
        };
        assert!(!lines.iter().any(has_address), "{block}: the test chooses the addresses");
        let (loads, settings): (Vec<_>, Vec<_>) =
            lines.iter().partition(|line| line.starts_with("loadmodule "));
        let mut builder = Server::builder();
        for line in loads {
            let path = line.split(' ').nth(1).unwrap();
            assert!(path.ends_with("/libdlock.so"), "{block}: {line}");
            let ours = format!("{:?}", module_path());
            builder = builder.without_module().config(&line.replace(path, &ours));
        }
        let server = settings.iter().fold(builder, |builder, line| builder.config(line)).start();
        for (name, value) in settings.iter().map(|line| line.split_once(' ').unwrap()) {
            // The server has its own order for the flags of notify-keyspace-events.
            let comparable = |value: &str| {
                let mut bytes = value.trim_matches('"').as_bytes().to_vec();
                if name == "notify-keyspace-events" {
                    bytes.sort();
                }
                bytes
            };
            let actual = server.conn().call(&format!("CONFIG GET {name}")).items()[1].text();
            assert_eq!(comparable(&actual), comparable(value), "{block}: {name} is {actual}");
        }
    }
}
