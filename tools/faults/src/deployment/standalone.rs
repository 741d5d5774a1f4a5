//! One server and no grace: its AOF alone has to bring the holds back.

use super::{Deployment, Shard};
use dlock_harness::{Builder, Server};

pub fn start(builder: Builder) -> Server {
    builder.config("appendonly yes").config("appendfsync always").start()
}

impl Deployment for Server {
    fn servers(&self) -> &[Server] {
        std::slice::from_ref(self)
    }

    fn servers_mut(&mut self) -> &mut [Server] {
        std::slice::from_mut(self)
    }

    fn agrees_on(&self, _: &[Shard]) -> bool {
        true
    }
}
