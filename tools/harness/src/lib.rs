//! Real servers on loopback for the tests, the fault suite and the benchmarks.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `REDIS_SERVER` | the server binary; `redis-server` by default |
//! | `DLOCK_MODULE` | the module; `target/release/libdlock.so` by default |
//! | `REDIS_WRAPPER` | words put before the binary, such as `valgrind -q` |
//! | `REDIS_ARGS` | words put after it, such as `--io-threads 2` |

mod cluster;
mod conn;
mod playback;
mod port;
mod proxy;
mod reply;
mod sentinel;
mod server;

pub use cluster::Cluster;
pub use conn::Conn;
pub use playback::Playback;
pub use port::Port;
pub use proxy::Proxy;
pub use reply::Reply;
pub use sentinel::Sentinels;
pub use server::{
    Builder, Flavor, Server, built_library, built_program, module_path, project_root,
};

use std::time::{Duration, Instant};

/// How long anything may take before it counts as stuck. Generous, as machines are noisy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` has a value, and panics with `what` if that takes too long.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Polls until `condition` holds, and panics with `what` if that takes too long.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
