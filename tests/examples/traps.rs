//! What docs/raw-commands.md says of the real clients. Each test runs the function of its name in
//! examples/tests/traps.py or traps.js, which holds the assertions.

use super::program::Program;
use dlock_harness::{Cluster, Server};

fn one_server() -> Vec<Server> {
    vec![Server::start()]
}

fn cluster() -> Vec<Server> {
    Cluster::start(Server::builder(), 3, false).nodes
}

macro_rules! traps {
    ($path:literal: $($name:ident on $servers:ident,)*) => {$(
        #[test]
        fn $name() {
            let servers = $servers();
            let port = servers[0].port().to_string();
            assert_eq!(Program::start($path, &[stringify!($name), &port]).finish(), ["ok"]);
        }
    )*};
}

traps! { "tests/traps.py":
    wait_outlasts_the_socket_timeout on one_server,
    waiters_use_up_a_pool on one_server,
    autorenew_stops_with_the_pooled_connection on one_server,
    a_successful_release_is_falsy on one_server,
    check_guards_a_script_and_not_a_multi on one_server,
    lua_damages_tokens on one_server,
    an_expired_reservation_buys_nothing on one_server,
}

traps! { "tests/traps.js":
    wait_blocks_a_shared_connection on one_server,
    key_prefix_is_ignored on one_server,
    ioredis_cluster_is_redirected on cluster,
    node_redis_wants_strings on one_server,
    node_redis_does_not_resend on one_server,
    queue_publishes_to_nobody_before_the_subscription on one_server,
}
