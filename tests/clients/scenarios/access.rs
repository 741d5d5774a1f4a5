//! The user's own settings, and servers that turn a client away.

use super::support::*;
use dlock_harness::driver::Client;
use dlock_harness::{Server, wait_until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

scenarios!(
    tls_a_password_and_a_database_carry_over,
    a_user_with_no_channels_waits_in_order,
    a_refusal_names_its_cause,
    a_server_that_is_busy_or_full_is_waited_out,
);

fn tls_a_password_and_a_database_carry_over(client: Client) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let names = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
    // A server that is gone keeps its port reserved.
    let mut spare = Server::builder().without_module().start();
    spare.kill();
    let server = Server::builder()
        .file("ca.pem", authority.pem())
        .file("cert", names.signed_by(&key, &authority).unwrap().pem())
        .file("key", key.serialize_pem())
        .config(&format!("tls-port {}", spare.port()))
        .config("tls-cert-file cert\ntls-key-file key\ntls-auth-clients no")
        .config("user app on >secret ~* &* +@all")
        .start();
    let (port, dir) = (spare.port(), server.dir().display());
    let mut driver =
        client.start(&format!("port={port} cacert={dir}/ca.pem user=app password=secret db=3"));
    driver.ask("a acquire keys=k wait=60000").held();
    driver.say("b acquire keys=k wait=forever");
    await_waiters(&server, 1);
    driver.release("a");
    driver.hear("b").held();
    assert_eq!(server.conn().pipeline(["SELECT 3", "TYPE k"])[1], "dlock-key");
    // A connection that is still being opened has not named its user yet.
    let mut admin = server.conn();
    wait_until("every connection but this one to have the user's name", || {
        admin.call("CLIENT LIST").text().matches("user=default").count() == 1
    });
}

fn a_user_with_no_channels_waits_in_order(client: Client) {
    // The user of docs/operations.md, and one that may subscribe to other channels only.
    let rights = "on >secret ~lock:* &app:* +dlock.acquire +dlock.reenter +dlock.renew \
        +dlock.release +dlock.macquire +dlock.mrenew +dlock.mrelease +dlock.downgrade \
        +dlock.check +dlock.cancel +dlock.abandon +dlock.mabandon +dlock.poll +dlock.info";
    let server = Server::builder()
        .config(&format!("user app {rights}\nuser listener {rights} +subscribe"))
        .start();
    for user in ["app", "listener"] {
        let mut driver =
            client.start(&format!("port={} user={user} password=secret", server.port()));
        driver.ask("a acquire keys=elsewhere wait=forever").fails("denied");
        block(&server, "lock:k");
        driver.ask("b acquire keys=lock:k wait=200").fails("busy");
        await_waiters(&server, 0);
        for id in 1..=3 {
            driver.say(&format!("{id} acquire keys=lock:k wait=forever"));
            await_waiters(&server, id);
        }
        unblock(&server, "lock:k");
        for id in ["1", "2", "3"] {
            assert_holds(&server, "lock:k", &driver.hear(id).held());
            driver.release(id);
        }
    }
}

fn a_refusal_names_its_cause(client: Client) {
    let plain = Server::builder().without_module().start();
    client.at(plain.port()).ask("a acquire keys=k wait=forever").fails("nomodule");

    let server = Server::start();
    let mut admin = server.conn();
    admin.ok("ACL SETUSER homebound on >secret ~* &* +@all -select");
    admin.ok("CONFIG SET requirepass secret");
    for settings in ["", "password=hunter2", "user=homebound password=secret"] {
        let mut driver = client.start(&format!("port={} db=1 {settings}", server.port()));
        let answer = driver.ask("a acquire keys=k wait=3000");
        answer.fails("denied");
        assert!(!answer.0.contains("hunter2") && !answer.0.contains("secret"), "{answer:?}");
    }
    assert_eq!(admin.info_int("dlock", "dlock_grants"), 0);
}

fn a_server_that_is_busy_or_full_is_waited_out(client: Client) {
    let server = Server::builder().config("busy-reply-threshold 10").start();
    let (mut admin, mut script) = (server.conn(), server.conn());
    admin.ok("ACL SETUSER app on >secret ~* &* +@all");
    let settings = format!("port={} user=app password=secret db=1 timeout=2000", server.port());

    admin.ok("CONFIG SET maxclients 2");
    let mut driver = client.start(&settings);
    driver.say("a acquire keys=k wait=forever");
    driver.ask("b acquire keys=k wait=0").fails("unavailable");
    admin.ok("CONFIG SET maxclients 1000");
    driver.hear("a").held();
    driver.release("a");

    script.try_send_args(["EVAL", "while true do end", "0"]).unwrap();
    wait_until("the script to run", || admin.call("PING").code() == Some("BUSY"));
    let mut driver = client.start(&settings);
    driver.say("a acquire keys=k wait=forever");
    driver.ask("b acquire keys=k wait=0").fails("unavailable");
    admin.ok("SCRIPT KILL");
    driver.hear("a").held();
}
