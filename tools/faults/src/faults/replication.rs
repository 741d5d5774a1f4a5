//! Cut links and failovers. Where the suite chooses the heir, it is the shard's first replica.
//! The servers and the Sentinels do the rest, such as demoting the old primary.

use super::Injector;
use crate::deployment::admin::{Role, order, role};
use crate::deployment::{Failover, Shard};
use crate::limits::GRACE;
use dlock_harness::wait_until;
use std::thread::sleep;
use std::time::Duration;

impl Injector<'_> {
    pub(super) fn cut_replication(&mut self, shard: &Shard) {
        shard.replicas.iter().for_each(|&replica| self.cut_link(replica));
        self.linger(300..1_500);
        self.restore_replication();
    }

    pub(super) fn crash_primary(&mut self, shard: &Shard) {
        self.deployment.servers_mut()[shard.primary].kill();
        self.await_promotion(shard);
        self.linger(1_500..2_500);
        self.restart(shard.primary);
    }

    pub(super) fn kill_primary(&mut self, shard: &Shard) {
        self.let_heir_fall_behind(shard);
        self.deployment.servers_mut()[shard.primary].kill();
        self.await_promotion(shard);
        self.restart(shard.primary);
    }

    /// A primary that wakes up takes writes until it learns better, however long it slept. So
    /// without confirmed holds it has to wake up within the grace.
    pub(super) fn freeze_primary(&mut self, shard: &Shard) {
        self.server(shard.primary).freeze();
        self.await_promotion(shard);
        self.server(shard.primary).thaw();
    }

    pub(super) fn wake_primary_late(&mut self, shard: &Shard) {
        self.server(shard.primary).freeze();
        self.await_promotion(shard);
        sleep(GRACE);
        self.linger(1_000..4_000);
        self.server(shard.primary).thaw();
    }

    pub(super) fn force_failover(&mut self, shard: &Shard) {
        self.let_heir_fall_behind(shard);
        let mut rng = self.rng.fork();
        self.failover().force(shard, &mut rng);
        self.restore_replication();
    }

    pub(super) fn plan_failover(&mut self, shard: &Shard) {
        self.failover().nominate(shard);
        self.failover().hand_over(shard);
        self.restore_replication();
    }

    pub(super) fn restore_replication(&self) {
        for server in self.deployment.servers() {
            order(server, r#"CONFIG SET masterauth "" replica-priority 100"#);
            order(server, "CONFIG SET cluster-replica-no-failover no");
        }
    }

    fn let_heir_fall_behind(&mut self, shard: &Shard) {
        self.failover().nominate(shard);
        self.cut_link(shard.replicas[0]);
        self.linger(500..1_800);
        self.workload.abandon_long_hold();
    }

    /// Sentinel and Cluster choose the address that a replica dials, so no proxy fits in between.
    /// A wrong password keeps the link down just as well.
    fn cut_link(&self, replica: usize) {
        order(self.server(replica), "CONFIG SET masterauth wrong");
        order(self.server(replica), "CLIENT KILL TYPE master");
    }

    pub(super) fn await_promotion(&self, shard: &Shard) {
        wait_until("the automatic failover", || {
            // Each look opens connections.
            sleep(Duration::from_millis(20));
            shard.replicas.iter().any(|&replica| role(self.server(replica)) == Role::Primary)
        });
    }

    fn failover(&self) -> &dyn Failover {
        self.deployment.failover().expect("a topology with replicas")
    }
}
