//! One server.

use super::{Deployment, Shard};
use dlock_harness::Server;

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
