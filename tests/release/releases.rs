//! The releases that `build` makes.

use dlock_harness::{Builder, Server, module_path};
use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub struct Release {
    pub version: &'static str,
    /// The newest stored format that it writes.
    pub format: u8,
}

pub const V0_1: Release = Release { version: "0.1.0", format: 1 };
pub const V0_2: Release = Release { version: "0.2.0", format: 2 };

/// Each release, with its name in the output of a test that fails.
pub fn all() -> impl Iterator<Item = Release> {
    [V0_1, V0_2].into_iter().inspect(|release| println!("release {}", release.version))
}

impl Release {
    /// A file in its built tree.
    pub fn path(self, name: &str) -> PathBuf {
        let folder = std::env::var_os("DLOCK_RELEASES").expect("`make test-release` sets this");
        PathBuf::from(folder).join(self.version).join(name)
    }

    /// For a server with its module.
    pub fn builder(self) -> Builder {
        let load = format!("loadmodule {:?}", self.path("libdlock.so"));
        Server::builder().without_module().config(&load)
    }

    pub fn start(self, configure: impl FnOnce(Builder) -> Builder) -> Server {
        let server = configure(self.builder()).start();
        let log = server.log();
        assert!(log.contains(&format!("DLOCK {} is ready", self.version)), "{log}");
        server
    }

    /// Restarts a server of this release with the new module.
    pub fn upgrade(self, server: &mut Server) {
        let (path, old) = (server.dir().join("redis.conf"), self.path("libdlock.so"));
        let config = fs::read_to_string(&path).unwrap();
        let config = config.replace(old.to_str().unwrap(), module_path().to_str().unwrap());
        fs::write(path, config).unwrap();
        server.restart();
        let log = server.log();
        assert!(log.contains(concat!("DLOCK ", env!("CARGO_PKG_VERSION"), " is ready")), "{log}");
    }
}
