//! Network partitions. Some clients are on each side, and some reach both.

use super::Injector;
use crate::deployment::Shard;
use crate::network::{FAR_CLIENTS, NEAR_CLIENTS, Network, Side};

impl Injector<'_> {
    /// Cuts `servers` off for too short a time for a failover, as a rule.
    pub(super) fn cut_briefly(&mut self, servers: &[usize]) {
        let (near, far) = self.sides(servers);
        self.network().cut(&[(&near, &far), (&far, &near)]);
        self.linger(200..1_500);
        self.network().heal();
    }

    /// Cuts the primary off, with `companions` of its replicas, until another has replaced it.
    pub(super) fn partition(&mut self, shard: &Shard, companions: usize) {
        let (near, far) = self.sides(&[&[shard.primary], &shard.replicas[..companions]].concat());
        self.network().cut(&[(&near, &far), (&far, &near)]);
        self.heal_after_promotion(shard);
    }

    pub(super) fn cut_one_way(&mut self, shard: &Shard) {
        let (near, far) = self.sides(&[shard.primary]);
        let direction = self.pick(&[(&near, &far), (&far, &near)]);
        self.network().cut(&[direction]);
        self.heal_after_promotion(shard);
    }

    /// Sometimes within the grace, and sometimes after it.
    fn heal_after_promotion(&mut self, shard: &Shard) {
        self.linger(0..1_500);
        self.workload.abandon_long_hold();
        self.await_promotion(shard);
        self.linger(0..6_000);
        self.network().heal();
    }

    /// Half of the time a Sentinel is cut off too, and goes on naming the old primary.
    fn sides(&mut self, cut_off: &[usize]) -> (Side, Side) {
        let sentinels = self.deployment.sentinels();
        let (with, without) = sentinels.split_at(self.rng.usize(..=sentinels.len().min(1)));
        let servers = |near: bool| {
            let all = self.deployment.servers().iter().enumerate();
            all.filter(move |(at, _)| cut_off.contains(at) == near).map(|(_, server)| server)
        };
        let near = Side::new(NEAR_CLIENTS, servers(true).chain(with));
        (near, Side::new(FAR_CLIENTS, servers(false).chain(without)))
    }

    fn network(&self) -> &Network {
        self.network.expect("a run with partitions has a namespace")
    }
}
