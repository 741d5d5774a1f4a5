//! Every deadline on the server, in one queue with priorities.

use crate::ids::HoldId;
use crate::{ClientId, LockId, Millis, OwnedName, Time, Token, WaiterId};
use std::collections::BTreeSet;

/// How soon a job is tried again that could not be done.
pub const RETRY: Millis = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Touches no key, and so goes on in a pause and on a replica.
    Keyless,
    /// A holder would lose its lock, or a waiter is kept waiting.
    Urgent,
    /// Only memory and notifications depend on it.
    Routine,
}

impl Priority {
    pub const ALL: [Self; 3] = [Self::Keyless, Self::Urgent, Self::Routine];
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    /// Removes the waiters and watches of a closed connection.
    DropClient(ClientId),
    /// Removes the waiters and watches of a former primary.
    StepDown,
    EndWait(WaiterId),
    /// Gives up on the oldest promise, if its time is up.
    EndPromise,
    /// Looks for the old primary's acknowledgement after a hand-over.
    AskOldPrimary,
    /// Files the latest override, which no eviction has claimed.
    FileOverride,
    ForgetEvictions,

    Brief,
    /// Ends a new hold that nobody was told of.
    Revoke(Token),
    Renew(HoldId),
    /// Looks at a key that has a queue.
    Serve(OwnedName),
    /// Looks at every key of a waiter that has several.
    ServeWaiter(WaiterId),
    /// Walks over every queue.
    ServeAll,

    /// Finds the leases of a page of the table that have run out.
    CheckPage(usize),
    Expire(LockId),
    /// Announces a name that lost its lock from outside.
    Announce(OwnedName),
    /// Tells the AOF when the leases of a restored lock end.
    Redate(LockId),
    /// Tries the last name of a moved lock in each database.
    Locate(LockId),
    /// Scans the keyspace for moved locks.
    Scan,
}

impl Job {
    fn priority(&self) -> Priority {
        use Job::*;
        match self {
            DropClient(_) | StepDown | EndWait(_) | EndPromise | AskOldPrimary | FileOverride
            | ForgetEvictions => Priority::Keyless,
            Brief | Revoke(_) | Renew(_) | Serve(_) | ServeWaiter(_) | ServeAll => Priority::Urgent,
            CheckPage(_) | Expire(_) | Announce(_) | Redate(_) | Locate(_) | Scan => {
                Priority::Routine
            }
        }
    }
}

pub struct Schedule {
    jobs: [BTreeSet<(Time, Job)>; Priority::ALL.len()],
    /// The first time in each set, which every command asks for.
    earliest: [Time; Priority::ALL.len()],
}

impl Default for Schedule {
    fn default() -> Self {
        Self { jobs: Default::default(), earliest: [Time::NEVER; Priority::ALL.len()] }
    }
}

impl Schedule {
    #[inline]
    pub fn earliest(&self, priority: Priority) -> Time {
        self.earliest[priority as usize]
    }

    /// The same job at the same time counts once.
    pub fn add(&mut self, due: Time, job: Job) {
        if due != Time::NEVER {
            let index = job.priority() as usize;
            self.jobs[index].insert((due, job));
            self.earliest[index] = self.earliest[index].min(due);
        }
    }

    pub fn add_at_once(&mut self, job: Job) {
        self.add(Time::AT_ONCE, job);
    }

    pub fn remove(&mut self, due: Time, job: Job) {
        let index = job.priority() as usize;
        if due != Time::NEVER && self.jobs[index].remove(&(due, job)) {
            self.find_earliest(index);
        }
    }

    /// Moves a job whose owner keeps its time in `due`.
    pub fn move_to(&mut self, due: &mut Time, new: Time, job: Job) {
        self.remove(std::mem::replace(due, new), job.clone());
        self.add(new, job);
    }

    pub fn pop_due(&mut self, priority: Priority, now: Time) -> Option<Job> {
        if now < self.earliest(priority) {
            return None;
        }
        let (_, job) = self.jobs[priority as usize].pop_first()?;
        self.find_earliest(priority as usize);
        Some(job)
    }

    fn find_earliest(&mut self, index: usize) {
        self.earliest[index] = self.jobs[index].first().map_or(Time::NEVER, |entry| entry.0);
    }
}
