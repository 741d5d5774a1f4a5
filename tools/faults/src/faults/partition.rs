//! Network partitions. Some clients are on each side, and some reach both.

use super::Injector;
use crate::deployment::Shard;
use crate::network::{FAR_CLIENTS, NEAR_CLIENTS, Network, Side};

impl Injector<'_> {
    /// Cuts `servers` off from all others until `meanwhile` returns.
    pub(super) fn cut_off(
        &mut self,
        servers: &[usize],
        with_clients: bool,
        meanwhile: impl FnOnce(&mut Self),
    ) {
        let (near, far) = self.sides(servers, with_clients);
        self.cut(&[(&near, &far), (&far, &near)], meanwhile);
        self.note_return(servers[0]);
    }

    pub(super) fn cut_one_way(&mut self, shard: &Shard) {
        let (near, far) = self.sides(&[shard.primary], true);
        let direction = if self.rng.bool() { (&near, &far) } else { (&far, &near) };
        self.cut(&[direction], |this| this.await_replacement(shard));
        self.note_return(shard.primary);
    }

    pub(super) fn cut_from_managers(&mut self, shard: &Shard) {
        let primary = Side::new(None, [self.server(shard.primary)]);
        let all = 0..self.deployment.servers().len();
        let others = all.filter(|at| *at != shard.primary && !shard.replicas.contains(at));
        let managers = others.map(|at| self.server(at)).chain(self.deployment.sentinels());
        let managers = Side::new(None, managers);
        let directions = [(&primary, &managers), (&managers, &primary)];
        self.cut(&directions, |this| this.await_replacement(shard));
    }

    /// The cut outlasts the primary, whose kernel would still deliver what it had written.
    pub(super) fn lose_writes(&mut self, shard: &Shard) {
        let primary = Side::new(None, [self.server(shard.primary)]);
        let replicas = Side::new(None, shard.replicas.iter().map(|&at| self.server(at)));
        self.network().cut(&[(&primary, &replicas)]);
        self.linger(700..2_000);
        self.kill(shard.primary, |this| {
            this.await_replacement(shard);
            this.network().heal();
        });
    }

    fn cut(&mut self, directions: &[(&Side, &Side)], meanwhile: impl FnOnce(&mut Self)) {
        self.network().cut(directions);
        meanwhile(self);
        self.network().heal();
    }

    /// With clients, half of the time a Sentinel is cut off too, and goes on naming the old primary.
    fn sides(&mut self, cut_off: &[usize], with_clients: bool) -> (Side, Side) {
        let sentinels = self.deployment.sentinels();
        let stays = with_clients && !sentinels.is_empty() && self.rng.bool();
        let (with, without) = sentinels.split_at(stays.into());
        let servers = |near: bool| {
            let all = self.deployment.servers().iter().enumerate();
            all.filter(move |(at, _)| cut_off.contains(at) == near).map(|(_, server)| server)
        };
        let near = Side::new(with_clients.then_some(NEAR_CLIENTS), servers(true).chain(with));
        (near, Side::new(Some(FAR_CLIENTS), servers(false).chain(without)))
    }

    fn network(&self) -> &Network {
        self.network.expect("a run with partitions has a namespace")
    }
}
