//! The faults that leave the leader alone, and so must cause no pause.

use crate::agenda::{MS, SECOND};
use crate::disk::{Disk, Stop};
use crate::replication::BACKUP_TOOL;
use crate::sentinel::Sentinels;
use crate::server::State;
use crate::world::World;

impl World {
    pub fn restart_replica(&mut self, is_new: bool) {
        let (server, how) =
            (self.any_replica(), [Stop::Clean, Stop::Crash, Stop::PowerLoss][self.rng.usize(..3)]);
        self.stop(server, how);
        self.watch_replica_outage();
        if is_new {
            self.servers[server].disk = Disk::default();
        }
        self.start_again(server, how);
    }

    pub fn stall_replica(&mut self) {
        let server = self.any_replica();
        match self.rng.u32(..4) {
            0 => self.servers[server].state = State::Frozen,
            1 => self.servers[server].lag = self.within(SECOND..20 * SECOND),
            2 => self.cut(1 << server, 1 << self.leader),
            _ => {
                let side = 1 << server | Sentinels::places(self.sentinels.count() / 2);
                self.cut(side, !side);
            }
        }
        self.watch_replica_outage();
        self.servers[server].state = State::Running;
        self.end_lag(server);
        self.heal();
        self.wake(server);
        self.replica_recovered();
    }

    /// The leader's term would end 10 s into it.
    fn watch_replica_outage(&mut self) {
        self.hurry_clients();
        let longest = if self.one_in(8) { 70 * SECOND } else { 16 * SECOND };
        let outage = self.within(0..longest);
        for until in [9_500 * MS, 10_500 * MS, outage].map(|it| self.now + it.min(outage)) {
            self.pass((until - self.now).max(0));
            self.send_command();
        }
    }

    pub fn back_up(&mut self) {
        self.add_link(self.leader, BACKUP_TOOL);
        self.pass_some(0..15 * SECOND);
        let links = &self.servers[self.leader].links;
        let index = links.iter().position(|it| it.replica == BACKUP_TOOL).expect("its link");
        self.remove_link(self.leader, index);
    }

    pub fn replace_sentinels(&mut self) {
        let count = self.rng.usize(1..=self.sentinels.count());
        (0..count).for_each(|index| self.sentinels.stop(index));
        self.pass_some(0..70 * SECOND);
        (0..count).for_each(|index| self.replace_sentinel(index));
        // Until the old ones are forgotten, it takes more of the new ones to vouch.
        self.pass(65 * SECOND);
    }
}
