//! Cut links and failovers. The replica that is promoted is always the shard's first.

use super::Injector;
use crate::deployment::admin::{Role, order, role};
use crate::deployment::{Failover, Shard};
use dlock_harness::wait_until;

impl Injector<'_> {
    pub(super) fn cut_replication(&mut self, shard: &Shard) {
        shard.replicas.iter().for_each(|&replica| self.cut_link(replica));
        self.linger(300..1_500);
        self.restore_replication();
    }

    pub(super) fn kill_primary(&mut self, shard: &Shard) {
        self.let_heir_fall_behind(shard);
        self.deployment.servers_mut()[shard.primary].kill();
        self.await_promotion(shard);
        self.restart(shard.primary);
    }

    /// A primary that wakes up takes writes until it learns better, however long it slept. So it
    /// has to wake up within the grace.
    pub(super) fn freeze_primary(&mut self, shard: &Shard) {
        self.failover().nominate(shard);
        self.server(shard.primary).freeze();
        self.await_promotion(shard);
        self.server(shard.primary).thaw();
        self.failover().depose(shard);
        self.restore_replication();
    }

    pub(super) fn force_failover(&mut self, shard: &Shard) {
        self.let_heir_fall_behind(shard);
        let mut rng = self.rng.fork();
        self.failover().force(shard, &mut rng);
        self.failover().depose(shard);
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
        }
    }

    fn let_heir_fall_behind(&mut self, shard: &Shard) {
        self.failover().nominate(shard);
        self.cut_link(shard.replicas[0]);
        self.linger(500..1_800);
    }

    /// Sentinel and Cluster choose the address that a replica dials, so no proxy fits in between.
    /// A wrong password keeps the link down just as well.
    fn cut_link(&self, replica: usize) {
        order(self.server(replica), "CONFIG SET masterauth wrong");
        order(self.server(replica), "CLIENT KILL TYPE master");
    }

    fn await_promotion(&self, shard: &Shard) {
        let heir = self.server(shard.replicas[0]);
        wait_until("the automatic failover", || role(heir) == Role::Primary);
    }

    fn failover(&self) -> &dyn Failover {
        self.deployment.failover().expect("a topology with replicas")
    }
}
