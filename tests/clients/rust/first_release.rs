//! The client on the first release's module, which has no `KEEP`, `HOLDING` or `MACQUIRE`.

use crate::clients::support::*;
use dlock_client::{Client, ErrorKind};
use dlock_harness::{Server, wait_until};
use std::time::Duration;

fn first_release() -> Server {
    let module = std::env::var("DLOCK_FIRST_MODULE").expect("`make test-release` sets this");
    let locking = "+dlock.acquire +dlock.renew +dlock.reenter +dlock.release +dlock.cancel";
    let config = format!("loadmodule {module:?}\nuser worker on >secret ~* {locking}");
    Server::builder().without_module().config(&config).start()
}

fn serves_in_order(server: &Server, url: &str) {
    let client = Client::open(url).unwrap();
    let outer = client.lock("outer").acquire().unwrap();
    let lock = client.lock(KEY).inside(&outer).lease(Duration::from_secs(600));
    occupy(server);
    assert!(lock.acquire_within(Duration::from_millis(300)).unwrap().is_none());
    assert_eq!(count(server, "waiters"), 0);

    let waiters = [(); 3].map(|()| enqueue(server, lock.clone()));
    let mut last = script(url, "", "echo ran");
    await_waiters(server, 4);
    let waited = || info(server).field("waiters").items()[3].field("waited_ms").int();
    wait_until("every waiter to ask again", || waited() > 2_500);
    vacate(server);
    for waiter in waiters {
        wait_until("the next in line to get the lock", || waiter.is_finished());
        let guard = waiter.join().unwrap().unwrap();
        guard.reenter().unwrap().release().unwrap();
        guard.release().unwrap();
    }
    assert_eq!(last.exits(0, ""), "ran\n");
    assert!(is_free(server));
}

#[test]
#[ignore = "`make test-release` builds the module that it needs"]
fn waiters_are_served_in_order() {
    let server = first_release();
    serves_in_order(&server, &server.url());
    let both = Client::open(&server.url()).unwrap().lock_all(["a", "b"]);
    fails(both.acquire(), ErrorKind::NoModule, "several keys");
}

#[test]
#[ignore = "`make test-release` builds the module that it needs"]
fn waiters_with_no_channel_are_served_in_order() {
    let server = first_release();
    serves_in_order(&server, &server.url().replace("//", "//worker:secret@"));
}

#[test]
#[ignore = "`make test-release` builds the module that it needs"]
fn status_works_and_the_newer_views_say_why_they_do_not() {
    let server = first_release();
    occupy(&server);
    assert_eq!(rows(&Process::run(&server.url(), "status").exits(0, ""))[0][2], "rival");
    for words in ["status --waiting", "log", "doctor"] {
        Process::run(&server.url(), words).exits(69, "too old");
    }
}
