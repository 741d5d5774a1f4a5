//! What can happen to one server. A fault with a `meanwhile` lasts until that returns.

use super::Injector;
use std::fs;

impl Injector<'_> {
    pub(super) fn kill(&mut self, server: usize, meanwhile: impl FnOnce(&mut Self)) {
        self.deployment.servers_mut()[server].kill();
        meanwhile(self);
        self.deployment.servers_mut()[server].restart();
        self.note_return(server);
    }

    pub(super) fn stop(&mut self, server: usize, meanwhile: impl FnOnce(&mut Self)) {
        self.deployment.servers_mut()[server].stop();
        self.kill(server, meanwhile);
    }

    pub(super) fn freeze(&mut self, server: usize, meanwhile: impl FnOnce(&mut Self)) {
        self.server(server).freeze();
        meanwhile(self);
        self.server(server).thaw();
        self.note_return(server);
    }

    pub(super) fn stutter(&mut self, server: usize) {
        for _ in 0..self.rng.u8(3..12) {
            self.freeze(server, |this| this.linger(200..1_500));
            self.linger(5..50);
        }
    }

    pub(super) fn step_clock(&mut self, server: usize) {
        let shift = self.rng.i64(0..=2 * self.plan.topology.clock_shift_ms());
        self.server(server).shift_clock(shift);
    }

    /// Leaves what a new machine would be given: the configuration.
    pub(super) fn wipe(&mut self, server: usize) {
        for entry in fs::read_dir(self.server(server).dir()).expect("the folder").flatten() {
            match &*entry.file_name().to_string_lossy() {
                "redis.conf" | "nodes.conf" | "log" | "clock" => Ok(()),
                _ => fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())),
            }
            .expect("deleting a file");
        }
    }

    /// The server waits 5 s before it sends the data.
    pub(super) fn back_up(&mut self, server: usize) {
        let mut tool = self.server(server).conn();
        tool.send("SYNC");
        self.linger(6_000..12_000);
    }
}
