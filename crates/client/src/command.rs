//! One acquisition's commands, each in the form that is safe to resend.

use crate::Result;
use crate::deployment::Deployment;
use crate::lock::Terms;
use redis::{Cmd, cmd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long to spend on each step of cleaning up after a failure. The lease does the rest.
const CLEANUP_TIME: Duration = Duration::from_secs(1);

/// A request for a lock under an owner that is never used again.
pub(crate) struct Claim {
    pub terms: Terms,
    pub owner: String,
    /// Set before any release. A new primary may have missed that release and the next grant, and
    /// would then give this owner its old hold back.
    is_spent: AtomicBool,
}

impl Claim {
    pub fn new(terms: Terms) -> Self {
        let host = gethostname::gethostname();
        let unique = uuid::Uuid::new_v4().simple();
        let owner = format!("{}:{}:{unique}", host.display(), std::process::id());
        Self { terms, owner, is_spent: AtomicBool::new(false) }
    }

    /// Ends the owner's use: a wait that is still on its way then gives back what it is granted.
    pub fn spend(&self) {
        self.is_spent.store(true, SeqCst);
    }

    /// One attempt, which replies the token if the lock is granted.
    pub fn acquire(
        &self,
        servers: &Deployment,
        wait: Option<Duration>,
        deadline: Instant,
    ) -> Result<Option<u64>> {
        if self.is_spent.load(SeqCst) {
            return Ok(None);
        }
        let Terms { key, shared, limit, max_hold, .. } = &self.terms;
        let mut command = self.command("DLOCK.ACQUIRE");
        command
            .arg(millis(self.terms.lease()))
            .arg(shared.then_some("SHARED"))
            .arg(limit.map(|limit| ("LIMIT", limit)))
            .arg(wait.map(|wait| ("WAIT", millis(wait) + 1)))
            .arg(max_hold.map(|cap| ("MAXHOLD", millis(cap))))
            .arg("IDEMPOTENT");
        let token: Option<u64> = servers.attempt(key, &command, deadline)?;
        if token.is_some() && self.is_spent.load(SeqCst) {
            self.undo(servers);
            return Ok(None);
        }
        Ok(token)
    }

    /// One attempt, which replies the time left.
    pub fn renew(&self, servers: &Deployment, token: u64, deadline: Instant) -> Result<Duration> {
        let mut command = self.command("DLOCK.RENEW");
        command.arg(millis(self.terms.lease())).arg(("TOKEN", token));
        servers.attempt(&self.terms.key, &command, deadline).map(Duration::from_millis)
    }

    /// Takes the hold's depth one step from `from` to `to`, neither of them 0.
    pub fn nest(&self, servers: &Deployment, token: u64, from: u32, to: u32) -> Result<()> {
        let mut command = self.command(if to > from { "DLOCK.REENTER" } else { "DLOCK.RELEASE" });
        command.arg(("TOKEN", token)).arg(("DEPTH", to));
        match servers.call(&self.terms.key, &command, Instant::now() + servers.timeout) {
            // An earlier step was lost. The hold stands, and the last release makes up for it.
            Err(error) if error.code() == Some("WRONGDEPTH") => Ok(()),
            result => result,
        }
    }

    /// Ends the hold, whatever its depth.
    pub fn release(&self, servers: &Deployment, token: u64) -> Result<()> {
        self.spend();
        let (key, deadline) = (&self.terms.key, Instant::now() + servers.timeout);
        let mut step = self.command("DLOCK.RELEASE");
        step.arg(("TOKEN", token));
        let mut last = step.clone();
        last.arg(("DEPTH", 0));
        loop {
            match servers.call(key, &last, deadline) {
                Err(error) if error.code() == Some("WRONGDEPTH") => {
                    // Sent once, as a resend could end the hold unremembered. If it fails, the
                    // next turn finds out why.
                    let limit = deadline.min(Instant::now() + servers.reply_time());
                    match servers.attempt::<u32>(key, &step, limit) {
                        Err(error) if !error.is_transient() => return Err(error),
                        _ => {}
                    }
                }
                result => return result,
            }
        }
    }

    /// Gives up the place in the queue, if there is one. False if that could not be done.
    pub fn cancel(&self, servers: &Deployment) -> bool {
        self.clean_up(servers, "DLOCK.CANCEL").is_ok()
    }

    /// Releases a grant that may have been made without our hearing of it.
    pub fn undo(&self, servers: &Deployment) {
        self.spend();
        if servers.has_answered() {
            let _ = self.clean_up(servers, "DLOCK.RELEASE");
        }
    }

    fn clean_up(&self, servers: &Deployment, name: &str) -> Result<()> {
        let deadline = Instant::now() + CLEANUP_TIME.min(servers.timeout);
        servers.call(&self.terms.key, &self.command(name), deadline)
    }

    fn command(&self, name: &str) -> Cmd {
        let mut command = cmd(name);
        command.arg(&self.terms.key[..]).arg(&self.owner);
        command
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}
