//! Many holds and waits take a fixed number of threads and connections.

use super::support::*;
use dlock_harness::driver::Client;
use dlock_harness::{Server, wait_until};

scenarios!(ten_thousand_holds_are_renewed, a_crowd_of_waiters_is_served);

const MOST_CONNECTIONS: i64 = 24;
/// A runtime starts some threads of its own under load.
const MOST_NEW_THREADS: usize = 32;

fn connections(server: &Server) -> i64 {
    server.conn().info_int("clients", "connected_clients")
}

fn ten_thousand_holds_are_renewed(client: Client) {
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.warm_up();
    let threads = driver.threads();
    driver.ask("a many prefix=k count=10000 lease=30000").is("held");
    wait_until("a renewal for each hold", || calls(&server, "dlock.renew") >= 10_000);
    assert!(driver.threads() <= threads + MOST_NEW_THREADS, "{} threads", driver.threads());
    assert!(connections(&server) <= MOST_CONNECTIONS, "{} connections", connections(&server));
    assert_eq!(stat(&server, "holds"), 10_000);
    driver.release("a");
    assert_eq!((stat(&server, "holds"), stat(&server, "expiries")), (0, 0));
}

fn a_crowd_of_waiters_is_served(client: Client) {
    let (crowd, own_threads) = if client.is_asynchronous() { (10_000, 0) } else { (300, 300) };
    let server = Server::start();
    let mut driver = client.at(server.port());
    driver.warm_up();
    let threads = driver.threads() + own_threads;
    block(&server, "k");
    for id in 0..crowd {
        driver.say(&format!("{id} acquire keys=k wait=forever shared=1 {LONG}"));
    }
    await_waiters(&server, crowd);
    assert!(driver.threads() <= threads + MOST_NEW_THREADS, "{} threads", driver.threads());
    assert!(connections(&server) <= MOST_CONNECTIONS, "{} connections", connections(&server));
    driver.ask("other acquire keys=other wait=60000").held();
    unblock(&server, "k");
    for id in 0..crowd {
        driver.hear(&id.to_string()).held();
    }
    assert_eq!(stat(&server, "holds"), crowd + 1);
}
