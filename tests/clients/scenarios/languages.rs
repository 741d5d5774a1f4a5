//! All the languages together, and what each has to itself.

use super::driver::Client;
use super::support::*;
use dlock_harness::{Server, project_root};
use std::process::Command;

#[test]
fn all_languages_share_a_lock_and_a_counter() {
    let server = Server::start();
    let clients = [
        "java_lettuce",
        "java_jedis",
        "python_sync",
        "python_asyncio",
        "node_ioredis",
        "node_redis",
        "rust_blocking",
        "rust_tokio",
    ];
    let mut drivers = clients.map(|name| Client(name).at(server.port()));
    block(&server, "k");
    for driver in &mut drivers {
        driver.say("a count keys=k counter=total workers=3 rounds=50");
    }
    await_waiters(&server, 24);
    unblock(&server, "k");
    for driver in &mut drivers {
        driver.hear("a").is("counted");
    }
    assert_eq!(server.conn().call("GET total"), "1200");
}

/// The targets of one language share its build folder, so they run in turn.
fn passes_its_own_tests(language: &str) {
    for target in ["test", "test-install"] {
        let server = Server::start();
        let mut make = Command::new("make");
        make.arg(target).current_dir(project_root().join("clients").join(language));
        let output = make.env("DLOCK_TEST_PORT", server.port().to_string()).output().unwrap();
        println!("{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        assert!(output.status.success(), "make {target} failed in clients/{language}");
        assert!(stat(&server, "grants") > 0, "make {target} took no lock");
    }
}

#[test]
fn the_package_for_java() {
    passes_its_own_tests("java");
}

#[test]
fn the_package_for_python() {
    passes_its_own_tests("python");
}

#[test]
fn the_package_for_node() {
    passes_its_own_tests("node");
}
