//! The Java, Python and Node packages of 0.2.0 on the new module. Each runs under the driver of
//! that release, whose requests are in its `clients/scenarios/README.md`.

use crate::clients::support::{await_waiters, count};
use crate::releases::V0_2;
use crate::support::Checks;
use dlock_harness::{PATIENCE, Server, wait_until};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

/// Killed on drop.
struct Driver {
    child: Child,
    lines: Receiver<String>,
    unread: Vec<String>,
}

impl Driver {
    fn start(language: &str, variant: &str, settings: &str) -> Self {
        let mut command = Command::new(V0_2.path(&format!("clients/{language}/driver")));
        command.arg(variant).args(settings.split(' '));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = channel();
        let out = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        thread::spawn(move || out.for_each(|line| drop(sender.send(line))));
        let mut driver = Self { child, lines, unread: Vec::new() };
        driver.hear("ready");
        driver
    }

    fn say(&mut self, request: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    /// Waits for a line that starts with `start`, and returns the rest of it.
    #[track_caller]
    fn hear(&mut self, start: &str) -> String {
        loop {
            if let Some(index) = self.unread.iter().position(|line| line.starts_with(start)) {
                return self.unread.remove(index)[start.len()..].trim().into();
            }
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => self.unread.push(line),
                Err(error) => panic!("expected {start}: {error}. Unread: {:?}", self.unread),
            }
        }
    }

    #[track_caller]
    fn ask(&mut self, request: &str, answer: &str) -> String {
        self.say(request);
        self.hear(&format!("{} {answer}", request.split(' ').next().unwrap()))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn waits_renews_and_hears_of_a_loss(driver: &mut Driver, server: &Server) {
    let mut conn = server.conn();
    conn.token("DLOCK.ACQUIRE y rival 600000");
    driver.ask("try acquire keys=y wait=0", "error busy");
    driver.ask("short acquire keys=y wait=100", "error busy");
    await_waiters(server, 0);
    driver.say("both acquire keys=x,y wait=forever lease=3000");
    await_waiters(server, 1);
    conn.expect("DLOCK.RELEASE y rival => 0");
    let held = driver.hear("both held");
    wait_until("the hold to outlive its lease", || conn.holds("x")[0].held_ms > 3_000);
    let hold = &conn.holds("y")[0];
    assert_eq!(held, format!("{} {}", hold.token, hold.owner));
    conn.expect("DEL x y => 2");
    driver.hear("both lost");
}

fn has_every_kind_of_hold(driver: &mut Driver, server: &Server) {
    driver.ask("heavy acquire keys=gpus wait=0 limit=5 weight=3", "held");
    driver.ask("too-heavy acquire keys=gpus wait=0 limit=5 weight=3", "error busy");
    driver.ask("light acquire keys=gpus wait=0 limit=5 weight=2 maxhold=600000", "held");
    driver.ask("heavy release", "released");
    driver.ask("light release", "released");

    let held = driver.ask("job acquire keys=job wait=0", "held");
    let (token, owner) = held.split_once(' ').unwrap();
    driver.ask("job detach", "detached");
    driver.ask(&format!("worker resume keys=job owner={owner} token={token}"), "held");
    driver.ask("worker release", "released");
    assert_eq!(count(server, "holds"), 0);

    driver.ask("cron acquire keys=cron wait=0 minhold=600000", "held");
    driver.ask("cron release", "released");
    driver.ask("again acquire keys=cron wait=0", "error busy");
}

fn finds_a_deadlock(driver: &mut Driver, server: &Server) {
    let mut rival = server.conn();
    let token = rival.token("DLOCK.ACQUIRE inner rival 600000");
    driver.ask("outer acquire keys=outer wait=0", "held");
    rival.send(&format!("DLOCK.ACQUIRE outer rival 600000 WAIT 600000 HOLDING 1 {token}"));
    await_waiters(server, 1);
    driver.ask("inner acquire keys=inner wait=forever inside=outer", "error deadlock");
    driver.ask("outer release", "released");
    rival.expect_reply("token");
}

fn works(language: &str, variant: &str) {
    // A user with no channels waits in another way, by `KEEP`.
    let server = Server::builder().config("user mute on >secret ~* resetchannels +@all").start();
    let start = |user| Driver::start(language, variant, &format!("port={}{user}", server.port()));
    waits_renews_and_hears_of_a_loss(&mut start(" user=mute password=secret"), &server);
    let mut driver = start("");
    waits_renews_and_hears_of_a_loss(&mut driver, &server);
    has_every_kind_of_hold(&mut driver, &server);
    finds_a_deadlock(&mut driver, &server);
    driver.ask("crowd count keys=k counter=total workers=5 rounds=20", "counted");
    assert_eq!(server.conn().call("GET total"), "100");
}

macro_rules! packages {
    ($($name:ident: $language:literal $variant:literal,)+) => {$(
        #[test]
        fn $name() {
            works($language, $variant);
        }
    )+};
}

packages! {
    java_lettuce: "java" "lettuce",
    java_jedis: "java" "jedis",
    python_sync: "python" "sync",
    python_asyncio: "python" "asyncio",
    node_ioredis: "node" "ioredis",
    node_redis: "node" "redis",
}
