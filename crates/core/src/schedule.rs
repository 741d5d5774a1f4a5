//! Every deadline on the server, in one queue with priorities.

use crate::ids::{HoldId, Places};
use crate::{ClientId, LockId, Millis, OwnedName, PromiseId, Time, Token, WaiterId};
use std::collections::BTreeSet;

/// How soon a job is tried again that could not be done.
pub const RETRY: Millis = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Touches no key, and so goes on in a pause and on a replica.
    Keyless,
    /// A holder would lose its lock.
    Renewal,
    /// A client is kept waiting.
    Queue,
    /// Only memory and notifications depend on it.
    Routine,
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Keyless, Self::Renewal, Self::Queue, Self::Routine];
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    /// Removes the waiters and watches of a closed connection or an ended session.
    DropClient(ClientId),
    /// Removes the waiters and watches of a former primary.
    StepDown,
    EndWait(WaiterId),
    /// Ends the poll of a session, or the session, if its time is up.
    ReviewSession(ClientId),
    /// Removes more of the absent waiters that an override or a flush has ended.
    EndPlaces(Box<Places>),
    /// Takes more holds off a crowded lock that the server has freed.
    Dismantle,
    /// Sends a reply that was held back, or an error if it is false.
    Answer(PromiseId, bool),
    /// Sends the replies that have all that they waited for.
    SendKept,
    /// Gives up on a promise, if its time is up.
    EndPromise(PromiseId),
    Pulse,
    TellPeers,
    /// Hands the changes to the module's files to the disk.
    Save,
    /// Takes a grace that has ended out of the state file.
    EndGrace,
    /// Narrows the window of the state file.
    Review,
    /// Files the latest override, which no eviction has claimed.
    FileOverride,
    ForgetEvictions,
    ForgetAbandoned,

    Renew(HoldId),

    /// Gives a key the long holds that it had before a restart.
    Restore,
    /// Ends a new hold that nobody was told of.
    TakeBack(Token),
    /// Does what had to wait for the outcome of a promise.
    Sequel(PromiseId),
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
    /// Makes sure that a restart would know of a page's holds, which this server did not grant.
    KeepPage(usize),
}

impl Job {
    fn priority(&self) -> Priority {
        use Job::*;
        match self {
            DropClient(_) | StepDown | EndWait(_) | EndPlaces(_) | Dismantle | Answer(..)
            | SendKept | EndPromise(_) | Pulse | TellPeers | Save | EndGrace | Review
            | FileOverride | ForgetEvictions | ReviewSession(_) | ForgetAbandoned => {
                Priority::Keyless
            }
            Renew(_) => Priority::Renewal,
            Restore | TakeBack(_) | Sequel(_) | Serve(_) | ServeWaiter(_) | ServeAll => {
                Priority::Queue
            }
            CheckPage(_) | Expire(_) | Announce(_) | Redate(_) | Locate(_) | Scan | KeepPage(_) => {
                Priority::Routine
            }
        }
    }
}

pub(crate) struct Schedule {
    jobs: [BTreeSet<(Time, Job)>; Priority::ALL.len()],
    /// The first time in each set.
    earliest: [Time; Priority::ALL.len()],
    /// The first time of a job that needs keys, which every command asks for.
    earliest_with_keys: Time,
}

impl Default for Schedule {
    fn default() -> Self {
        let earliest = [Time::NEVER; Priority::ALL.len()];
        Self { jobs: Default::default(), earliest, earliest_with_keys: Time::NEVER }
    }
}

impl Schedule {
    #[inline]
    pub fn earliest(&self, priority: Priority) -> Time {
        self.earliest[priority as usize]
    }

    #[inline]
    pub fn earliest_with_keys(&self) -> Time {
        self.earliest_with_keys
    }

    /// The same job at the same time counts once.
    pub fn add(&mut self, due: Time, job: Job) {
        if due != Time::NEVER {
            let index = job.priority() as usize;
            self.jobs[index].insert((due, job));
            self.set_earliest(index, self.earliest[index].min(due));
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
        self.set_earliest(index, self.jobs[index].first().map_or(Time::NEVER, |entry| entry.0));
    }

    fn set_earliest(&mut self, index: usize, time: Time) {
        self.earliest[index] = time;
        let [_keyless, with_keys @ ..] = self.earliest;
        self.earliest_with_keys = with_keys.into_iter().fold(Time::NEVER, Time::min);
    }
}
