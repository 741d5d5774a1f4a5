//! Getting in: URLs, passwords, ACL users, TLS, and servers that are of no use.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind};
use dlock_harness::{Server, wait_until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use std::fs;

const SECRET: &str = "hunter2";

fn login(server: &Server, credentials: &str, rest: &str) -> String {
    format!("redis://{credentials}@127.0.0.1:{}{rest}", server.port())
}

fn works(url: &str) {
    lock_at(url).acquire().unwrap().release().unwrap();
}

#[test]
fn passwords() {
    let server = Server::builder().config(&format!("requirepass {SECRET}/@")).start();
    works(&login(&server, &format!(":{SECRET}%2F%40"), ""));
    fails(lock_on(&server).acquire(), ErrorKind::Denied, "needs a password");
    let wrong = lock_at(&login(&server, &format!(":{SECRET}"), ""));
    fails(wrong.acquire(), ErrorKind::Denied, "refused the user name or password");
    assert!(!format!("{wrong:?} {:?}", wrong.acquire()).contains(SECRET));
}

#[test]
fn acl_users_need_only_what_the_manual_lists() {
    let server = Server::builder()
        .config(&format!("user worker on >{SECRET} ~job {LOCKING} +select"))
        .config(&format!("user auditor on >{SECRET} %R~* +scan +dlock.info +select"))
        .config(&format!(
            "user viewer on >{SECRET} &__keyspace@3__:j* +psubscribe +dlock.info +select"
        ))
        .start();
    let as_user = |user: &str| login(&server, &format!("{user}:{SECRET}"), "/3");
    let watch = Process::run(&as_user("viewer"), "watch j*");
    watch.await_text("err", "watching");
    works(&as_user("worker"));
    watch.await_text("out", "free");

    let _guard = lock_at(&as_user("worker")).acquire().unwrap();
    assert!(is_free(&server), "database 0 is not the one in the URL");
    assert!(Process::run(&as_user("auditor"), "status").exits(0, "").contains(KEY));
    let other = Client::open(&as_user("worker")).unwrap().lock("other");
    fails(other.acquire(), ErrorKind::Denied, "NOPERM");
    Process::run(&as_user("viewer"), "watch").exits(69, "NOPERM");
}

#[test]
fn the_manual_s_user_waits_in_order() {
    let server =
        Server::builder().config(&format!("user worker on >{SECRET} ~job {LOCKING}")).start();
    let url = login(&server, &format!("worker:{SECRET}"), "");
    occupy(&server);
    let first = enqueue(&server, lock_at(&url));
    let mut second = script(&url, "", "echo $DLOCK_TOKEN");
    await_waiters(&server, 2);
    vacate(&server);
    let token = first.join().unwrap().unwrap().token().unwrap();
    assert!(second.exits(0, "").trim().parse::<u64>().unwrap() > token);
}

#[test]
fn a_failed_login_names_its_cause_and_is_not_a_busy_lock() {
    let server = Server::builder()
        .config(&format!("requirepass {SECRET}\nuser homebound on >{SECRET} ~* +@all -select"))
        .start();
    let admin = format!(":{SECRET}");
    for (url, kind, words) in [
        (url(server.port(), "/1"), ErrorKind::Denied, "needs a password"),
        (login(&server, &format!("homebound:{SECRET}"), "/1"), ErrorKind::Denied, "NOPERM"),
        (login(&server, &admin, "/99"), ErrorKind::Refused, "DB index is out of range"),
    ] {
        fails(lock_at(&url).acquire(), kind, words);
        script(&url, "", "true").exits(69, words);
    }
}

#[test]
fn a_server_that_is_full_or_busy_is_named_and_waited_out() {
    let server = Server::builder().config("busy-reply-threshold 10").start();
    let (mut admin, mut other) = (server.conn(), server.conn());
    admin.ok(&format!("ACL SETUSER app on >{SECRET} ~* &* +@all"));
    let url = login(&server, &format!("app:{SECRET}"), "/1?timeout=1s");
    let mut is_waited_out = |words: &str, remedy: &str| {
        let mut waiter = script(&url, "", "true");
        script(&url, "--no-wait", "true").exits(69, words);
        admin.ok(remedy);
        waiter.exits(0, "");
    };
    other.ok("CONFIG SET maxclients 2");
    is_waited_out("max number of clients", "CONFIG SET maxclients 100");
    other.try_send_args(["EVAL", "while true do end", "0"]).unwrap();
    wait_until("the script to run", || server.conn().call("PING").code() == Some("BUSY"));
    is_waited_out("BUSY", "SCRIPT KILL");
}

#[test]
fn hello_is_not_needed() {
    let server = Server::builder().config("rename-command HELLO \"\"").start();
    works(&server.url());
    script(&server.url(), "", "true").exits(0, "");
    Process::run(&server.url(), "status").exits(0, "");
}

#[test]
fn unix_sockets() {
    let server = Server::builder().config("unixsocket socket").start();
    works(&format!("unix://{}/socket?db=1", server.dir().display()));
}

#[test]
fn tls_with_a_private_authority_and_client_certificates() {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let names = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let certificate = names.signed_by(&key, &authority).unwrap();

    // A server that is gone keeps its port reserved.
    let mut spare = Server::builder().without_module().start();
    spare.kill();
    let server = Server::builder()
        .file("ca", authority.pem())
        .file("cert", certificate.pem())
        .file("key", key.serialize_pem())
        .config(&format!("tls-port {}", spare.port()))
        .config("tls-ca-cert-file ca\ntls-cert-file cert\ntls-key-file key")
        .start();
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(server.dir().join("stranger"), stranger.cert.pem()).unwrap();

    let dir = server.dir().display();
    let trusting = |file: &str| format!("rediss://127.0.0.1:{}?cacert={dir}/{file}", spare.port());
    let identity = format!("&cert={dir}/cert&key={dir}/key");
    works(&(trusting("ca") + &identity));
    script(&(trusting("ca") + &identity), "", "true").exits(0, "");
    let untrusted = lock_at(&(trusting("stranger") + &identity));
    fails(untrusted.acquire(), ErrorKind::Unavailable, "invalid peer certificate");
    fails(lock_at(&trusting("ca")).acquire(), ErrorKind::Unavailable, "");
    assert_eq!(count(&server, "grants"), 2);
}

#[test]
fn a_server_without_the_module_is_named_as_such() {
    let server = Server::builder().without_module().start();
    fails(lock_on(&server).acquire(), ErrorKind::NoModule, "the DLOCK module, 0.3.0 or later");
    for words in ["run job -- true", "status", "watch", "log"] {
        Process::run(&server.url(), words).exits(69, "does not have the DLOCK module");
    }
}

#[test]
fn a_server_that_is_down_or_frozen_is_unavailable() {
    let mut server = Server::start();
    server.freeze();
    let impatient = url(server.port(), "?timeout=100ms");
    fails(lock_at(&impatient).acquire(), ErrorKind::Unavailable, "did not answer");
    for words in ["run job -- true", "status", "watch", "log", "doctor"] {
        Process::run(&impatient, words).exits(69, "did not answer");
    }
    server.kill();
    fails(lock_at(&url(server.port(), "?timeout=1h")).acquire(), ErrorKind::Unavailable, "refused");
}

#[test]
fn independent_servers_cannot_be_each_other_s_fallback() {
    let (first, second) = (Server::start(), Server::start());
    let both = url(first.port(), &format!("?addr=127.0.0.1:{}", second.port()));
    fails(lock_at(&both).acquire(), ErrorKind::Invalid, "not in a cluster");
}

#[test]
fn bad_urls_are_explained_and_never_quoted() {
    for (url, words) in [
        ("127.0.0.1:6379", "expected redis://"),
        ("http://:hunter2@127.0.0.1", "expected redis://"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encode"),
        ("redis://user:12#hunter2@127.0.0.1", "percent-encode"),
        ("redis://user:12?hunter2@127.0.0.1", "percent-encode"),
        ("redis://user:12/hunter2@127.0.0.1", "database number"),
        ("redis://hunter2@127.0.0.1", ":PASSWORD@"),
        ("redis://127.0.0.1?password=hunter2", "its parameters are"),
        ("redis://127.0.0.1?timeout=hunter2", "10ms to 1h"),
        ("redis://127.0.0.1?foreign=hunter2", "only be busy"),
        ("redis://127.0.0.1?addr=hunter2", "HOST:PORT"),
        ("rediss://127.0.0.1?cacert=hunter2", "cannot read its cacert file"),
        ("rediss://127.0.0.1?cert=/dev/null", "go together"),
        ("redis://127.0.0.1?cacert=/dev/null", "need rediss://"),
    ] {
        let result = Client::open(url);
        assert!(!format!("{result:?}").contains(SECRET), "{result:?}");
        fails(result, ErrorKind::Invalid, words);
    }
}

#[test]
fn the_command_never_prints_a_password() {
    let server = Server::start();
    let good = login(&server, &format!("default:{SECRET}"), "");
    server.conn().call(&format!("DLOCK.ACQUIRE {good} rival 600000")).int();
    let bad = login(&server, &format!("nobody:{SECRET}"), "");
    let sentinel = url(server.port(), &format!("?sentinel=x&sentinel_password={SECRET}"));
    for (words, status) in [
        ("run --help".into(), 0),
        ("status -h".into(), 0),
        ("help watch".into(), 0),
        ("run".into(), 64),
        (good.clone(), 64),
        (sentinel, 64),
        (format!("run job {good} -- true"), 127),
        (format!("run --lease={good} job -- true"), 64),
        (format!("run --quorum {good} job -- true"), 64),
        (format!("status --json={good}"), 64),
        (format!("status --uri={good}"), 64),
        (format!("status --url {good}/x"), 64),
        (format!("status --url {good} --url {good}"), 64),
        (format!("status --url {bad}"), 69),
        (format!("log --url {bad}"), 69),
        (format!("doctor --json --url {bad}"), 69),
        (format!("run -w {good} job true"), 64),
        (format!("run --verbose job {good}"), 127),
        (format!("run -n --also {good} job true"), 1),
        (format!("run -n {good} -- true"), 1),
        (format!("run job -- {good}"), 127),
    ] {
        let mut process = Process::run(&good, &words);
        let printed = process.exits(status, "") + &process.read("err");
        assert!(!printed.is_empty() && !printed.contains(SECRET), "{words}: {printed}");
    }
}
