//! Locks over five independent servers.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind, Lock, Quorum};
use dlock_harness::{Proxy, Server, wait_until};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

fn five() -> Vec<Server> {
    (0..5).map(|_| Server::start()).collect()
}

fn across(servers: &[Server], quorum: Quorum) -> Lock {
    Client::quorum(servers.iter().map(Server::url), quorum).unwrap().lock(KEY)
}

fn await_held(servers: &[Server], owner: &str) {
    let holds = |server| !is_free(server) && holder(server, "owner") == owner;
    wait_until("a hold on every server", || servers.iter().all(holds));
}

fn await_free(servers: &[Server]) {
    wait_until("every server to be free", || servers.iter().all(is_free));
}

#[test]
fn a_majority_lock_survives_two_deaths_and_not_three() {
    let mut servers = five();
    let lock = across(&servers, Quorum::Majority).lease(LEASE);
    let guard = lock.acquire().unwrap();
    assert_eq!(guard.token(), None);
    await_held(&servers, guard.owner());
    servers[..2].iter_mut().for_each(Server::kill);
    for _ in 0..10 {
        assert!(lock.try_acquire().unwrap().is_none());
        assert!(guard.wait_for_loss(LEASE / 9).is_none());
    }
    guard.reenter().unwrap().release().unwrap();
    servers[2].kill();
    is_lost(&guard, ErrorKind::Unconfirmed, "cannot be confirmed");
    fails(lock.acquire(), ErrorKind::Unavailable, "3 of 5 servers are needed");
}

#[test]
fn rivals_exclude_each_other_while_two_servers_die() {
    let mut servers = five();
    let lock = across(&servers, Quorum::Majority);
    let (inside, done, turns) =
        (AtomicBool::new(false), AtomicBool::new(false), AtomicUsize::new(0));
    let rival = || {
        while !done.load(SeqCst) {
            let _guard = lock.acquire().unwrap();
            assert!(!inside.swap(true, SeqCst), "two holders");
            thread::sleep(Duration::from_millis(3));
            inside.store(false, SeqCst);
            turns.fetch_add(1, SeqCst);
        }
    };
    thread::scope(|scope| {
        let rivals = [scope.spawn(rival), scope.spawn(rival), scope.spawn(rival)];
        for victim in [Some(0), Some(1), None] {
            let goal = turns.load(SeqCst) + 30;
            while turns.load(SeqCst) < goal && !rivals.iter().any(|rival| rival.is_finished()) {
                thread::sleep(Duration::from_millis(5));
            }
            victim.into_iter().for_each(|index| servers[index].kill());
        }
        done.store(true, SeqCst);
    });
    await_free(&servers[2..]);
}

#[test]
fn an_all_servers_lock_refuses_and_leaves_nothing_behind() {
    let mut servers = five();
    let lock = across(&servers, Quorum::All).lease(Duration::from_secs(600));
    let guard = lock.acquire().unwrap();
    assert!(!servers.iter().any(is_free));
    guard.release().unwrap();
    assert!(servers.iter().all(is_free));

    occupy(&servers[0]);
    assert!(lock.acquire_within(Duration::from_millis(100)).unwrap().is_none());
    await_free(&servers[1..]);

    servers[..2].iter_mut().for_each(Server::kill);
    fails(lock.acquire(), ErrorKind::Unavailable, "5 of 5 servers are needed");
    assert!(servers[2..].iter().all(|server| is_free(server) && count(server, "grants") > 2));
}

#[test]
fn a_split_vote_is_replayed_even_without_a_wait() {
    let servers = [Server::start(), Server::start()];
    let lock = across(&servers, Quorum::All);
    occupy(&servers[0]);
    assert!(lock.try_acquire().unwrap().is_none());
    assert!(count(&servers[1], "grants") > 1);
    await_free(&servers[1..]);
}

#[test]
fn frozen_servers_do_not_hold_up_a_majority() {
    let servers = five();
    let urls = servers.iter().map(|server| url(server.port(), "?timeout=1h"));
    let lock =
        Client::quorum(urls, Quorum::Majority).unwrap().lock(KEY).lease(Duration::from_secs(600));
    let guard = lock.acquire().unwrap();
    await_held(&servers, guard.owner());
    guard.release().unwrap();
    await_free(&servers);
    servers[..2].iter().for_each(Server::freeze);
    let work = thread::spawn(move || lock.acquire().unwrap().release().unwrap());
    wait_until("the lock to be taken and released", || work.is_finished());
    work.join().unwrap();
    // They now read what they were asked for, too late.
    servers[..2].iter().for_each(Server::thaw);
    let is_told =
        |server| calls(server, "dlock.acquire") == 2 && calls(server, "dlock.abandon") > 0;
    wait_until("the late requests", || servers[..2].iter().all(is_told));
    await_free(&servers);
}

#[test]
fn a_grant_whose_reply_is_lost_is_undone_too() {
    let servers = [Server::start(), Server::start()];
    let proxy = Proxy::to(servers[1].port());
    let urls = [servers[0].url(), url(proxy.port(), "?timeout=2s")];
    let lock = Client::quorum(urls, Quorum::All).unwrap().lock(KEY).lease(Duration::from_secs(600));
    lock.acquire().unwrap().release().unwrap();
    proxy.mute();
    fails(lock.try_acquire(), ErrorKind::Unavailable, "did not answer");
    assert_eq!(count(&servers[1], "grants"), 2);
    await_free(&servers);
}

#[test]
fn a_bare_majority_grows_but_a_broken_lock_is_not_retaken() {
    let servers = five();
    servers[..2].iter().for_each(occupy);
    let guard = across(&servers, Quorum::Majority).lease(LEASE).acquire().unwrap();
    servers[..2].iter().for_each(vacate);
    await_held(&servers, guard.owner());
    servers[2..].iter().for_each(break_lock);
    is_lost(&guard, ErrorKind::Lost, "NOTHELD");
    drop(guard);
    await_free(&servers);
}

#[test]
fn a_downgrade_lets_a_reader_in_and_only_a_majority_of_revocations_ends_the_hold() {
    let servers = [Server::start(), Server::start(), Server::start()];
    let lock = across(&servers, Quorum::Majority).lease(Duration::from_secs(600));
    let guard = lock.acquire().unwrap();
    // The first poll brings the grant. A downgrade gives up a vote that the client has not heard of.
    wait_until("every vote", || servers.iter().all(|server| calls(server, "dlock.poll") >= 2));
    guard.downgrade().unwrap();
    lock.shared().acquire().unwrap().release().unwrap();
    let revoke = |server: &Server| server.conn().call(&format!("DLOCK.REVOKE {KEY}")).int();
    revoke(&servers[0]);
    assert!(guard.wait_for_loss(LEASE / 4).is_none());
    revoke(&servers[1]);
    is_lost(&guard, ErrorKind::Lost, "revoked");
    drop(guard);
    await_free(&servers);
}

#[test]
fn the_cap_counts_from_the_first_grant() {
    let servers = [Server::start(), Server::start(), Server::start()];
    let guard = across(&servers, Quorum::Majority).max_hold(LEASE).acquire().unwrap();
    assert!(guard.time_left().unwrap() < LEASE * 99 / 100);
    is_lost(&guard, ErrorKind::Lost, "maximum hold");
}

#[test]
fn a_restart_grace_keeps_a_forgetful_server_from_electing_a_second_holder() {
    let start = || Server::builder().config("dlock.restart-grace-ms 600000").start();
    let mut servers = [start(), start(), start()];
    let lock = across(&servers, Quorum::Majority);
    fails(lock.try_acquire(), ErrorKind::Grace, "GRACE");
    servers.iter().for_each(|server| server.conn().ok("CONFIG SET dlock.restart-grace-ms 0"));
    let _guard = lock.acquire().unwrap();
    servers[..2].iter_mut().for_each(Server::restart);
    assert!(lock.acquire_within(Duration::from_millis(100)).unwrap().is_none());
}

#[test]
fn unsafe_quorums_are_refused() {
    let servers = [Server::start(), Server::start(), Server::start()];
    let twice = [servers[0].url(), url(servers[0].port(), "/1")];
    fails(Client::quorum(twice, Quorum::Majority), ErrorKind::Invalid, "given twice");
    fails(Client::quorum([""; 0], Quorum::All), ErrorKind::Invalid, "no URL");
    fails(across(&servers, Quorum::Majority).limit(2).acquire(), ErrorKind::Invalid, "limit");
    across(&servers, Quorum::All).limit(2).acquire().unwrap().release().unwrap();
}

#[test]
fn the_command_takes_several_urls() {
    let program = program();
    let mut servers = five();
    let urls: Vec<_> = servers.iter().map(Server::url).collect();
    let mut command = dlock(&(urls.join(" ") + "\n"), "run --quorum ALL job -- sh -c");
    command.arg(format!("echo ${{DLOCK_TOKEN-none}}; '{program}' status")).env("DLOCK_TOKEN", "7");
    let output = Process::start(&mut command).exits(0, "");
    assert!(output.starts_with("none\n") && output.contains("SERVER"), "{output}");
    assert_eq!(output.matches("exclusive").count(), 5);

    servers[..2].iter_mut().for_each(Server::kill);
    let flags = format!("--url {}", urls.join(" --url "));
    script(&urls[0], &flags, "exit 7").exits(7, "");
    script(&urls[0], &format!("{flags} --quorum all"), "exit 7").exits(69, "5 of 5");
    await_free(&servers[2..]);
    occupy(&servers[4]);
    assert!(Process::run(&urls.join(" "), "status").exits(69, "refused").contains("rival"));
}
