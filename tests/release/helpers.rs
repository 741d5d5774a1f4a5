//! The helpers that users of 0.1.0 copied into their programs, on the new module.

use crate::clients::support::*;
use crate::releases::{V0_1, V0_2};
use dlock_harness::Server;
use std::process::Command;

const PYTHON: &str = "
import os, sys, redis
sys.path.insert(0, os.environ['EXAMPLES'] + '/python')
from dlock import call, lock
with lock(redis.Redis.from_url(os.environ['URL']), 'job', 'SHARED', wait_ms=60_000) as hold:
    print(hold.renew(90_000))
";

const NODE: &str = "
const { createRequire } = await import('node:module');
const { Redis } = createRequire(`${process.env.EXAMPLES}/`)('ioredis');
const { connectLock } = await import(`${process.env.EXAMPLES}/node/dlock-ioredis.js`);
const client = new Redis(process.env.URL);
const { lock, close } = await connectLock(client);
const settings = { waitMs: 60_000, options: ['SHARED'] };
console.log(await lock('job', (hold) => hold.renew(90_000), settings));
close();
client.disconnect();
";

fn waits_renews_and_releases(program: &mut Command) {
    let server = Server::start();
    occupy(&server);
    program.env("URL", server.url()).env("EXAMPLES", V0_1.path("examples"));
    let mut process = Process::start(program);
    await_waiters(&server, 1);
    vacate(&server);
    assert_eq!(process.exits(0, ""), "90000\n");
    assert!(is_free(&server));
}

#[test]
fn python() {
    let python = V0_2.path("target/venv/bin/python");
    waits_renews_and_releases(Command::new(python).args(["-c", PYTHON]));
}

#[test]
fn node() {
    waits_renews_and_releases(Command::new("node").args(["--input-type=module", "-e", NODE]));
}
