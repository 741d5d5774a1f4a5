//! All the languages together, and what each has to itself.

use super::support::*;
use dlock_harness::driver::Client;
use dlock_harness::{Server, make, project_root};
use std::process::Command;

#[test]
fn all_languages_share_a_lock_and_a_counter() {
    let server = Server::start();
    let mut drivers = Client::NAMES.map(|name| Client(name).at(server.port()));
    block(&server, "k");
    for driver in &mut drivers {
        driver.say("a count keys=k counter=total workers=3 rounds=50");
    }
    await_waiters(&server, 27);
    unblock(&server, "k");
    for driver in &mut drivers {
        driver.hear("a").is("counted");
    }
    assert_eq!(server.conn().call("GET total"), "1350");
}

/// Runs a goal of the language's own Makefile, which must take a lock.
fn passes(language: &str, goal: &str) {
    make(&format!("client-{language}"));
    let server = Server::start();
    let mut command = Command::new("make");
    command.arg(goal).current_dir(project_root().join("clients").join(language));
    let output = command.env("DLOCK_TEST_PORT", server.port().to_string()).output().unwrap();
    let grants = stat(&server, "grants");
    // Its log would come after the suite's own list of failures.
    drop(server);
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(output.status.success(), "make {goal} failed in clients/{language}:\n{text}");
    assert!(grants > 0, "make {goal} took no lock:\n{text}");
}

#[test]
fn the_package_for_java() {
    passes("java", "run-test");
}

#[test]
fn the_example_for_spring() {
    make("spring-example");
    passes("java", "run-test-example");
}

#[test]
fn the_package_for_python() {
    passes("python", "run-test");
}

#[test]
fn the_package_for_node() {
    passes("node", "run-test");
}

#[test]
fn the_package_for_go() {
    passes("go", "run-test");
}
