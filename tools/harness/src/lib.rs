//! Real servers on loopback for the tests, the fault suite and the benchmarks.
//!
//! | variable | meaning |
//! | --- | --- |
//! | `REDIS_SERVER` | the server binary; `redis-server` by default |
//! | `DLOCK_MODULE` | the module; by default, the harness builds it from this checkout |
//! | `REDIS_WRAPPER` | words put before the binary, such as `valgrind -q` |
//! | `REDIS_ARGS` | words put after it, such as `--io-threads 2` |

mod built;
mod cluster;
mod conn;
pub mod driver;
mod playback;
mod port;
mod proxy;
mod reply;
mod sentinel;
mod server;

pub use built::{
    built_library, built_program, faulty_module_path, make, module_path, project_root, target_dir,
};
pub use cluster::Cluster;
pub use conn::Conn;
pub use playback::Playback;
pub use port::Port;
pub use proxy::Proxy;
pub use reply::Reply;
pub use sentinel::Sentinels;
pub use server::{Builder, Flavor, Server};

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
        // Long waits poll less often, as many of them share a core.
        let pause = start.elapsed() / 50;
        std::thread::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(25)));
    }
}

/// Polls until `condition` holds, and panics with `what` if that takes too long.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
