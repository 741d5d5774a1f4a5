//! `dlock break`: revokes the present holds of a lock, and waits until they have ended.

use super::args::Break;
use super::exit::{Exit, NOT_DONE};
use super::inspector::Inspector;
use super::output::{argument, print};
use super::reply::{bytes, list, number};
use super::table::{name, time};
use crate::net::Fields;
use crate::settings::Address;
use redis::{Cmd, FromRedisValue, cmd};
use std::collections::BTreeSet;
use std::io::{IsTerminal, stdout};
use std::os::unix::ffi::OsStrExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LOOK_PERIOD: Duration = Duration::from_millis(50);
/// Between the lines of the countdown, if they cannot overwrite each other.
const LINE_PERIOD: Duration = Duration::from_secs(5);
const MOST_HOLDS: u32 = 10_000;

struct Lock<'a> {
    servers: &'a Inspector,
    node: Address,
    key: &'a [u8],
}

impl Lock<'_> {
    fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Exit> {
        Ok(self.servers.call(&self.node, self.key, command)?)
    }

    fn holds(&self) -> Result<Vec<Fields>, Exit> {
        let info: Option<Fields> =
            self.call(cmd("DLOCK.INFO").arg(self.key).arg(("COUNT", MOST_HOLDS)))?;
        Ok(info.map(|info| list(&info, "holders")).unwrap_or_default())
    }

    fn revoke(&self, token: u64) -> Result<(), Exit> {
        self.call(cmd("DLOCK.REVOKE").arg(self.key).arg(("TOKEN", token)))
    }

    /// In the holder's name, and by its token, so that no later hold is touched.
    fn release(&self, hold: &Fields) -> Result<(), Exit> {
        for depth in (0..number(hold, "depth")).rev() {
            let mut release = cmd("DLOCK.RELEASE");
            release.arg(self.key).arg(bytes(hold, "owner"));
            release.arg(("TOKEN", number(hold, "token"), "DEPTH", depth));
            match self.servers.call::<()>(&self.node, self.key, &release) {
                // Its holder is releasing it too.
                Err(error) if matches!(error.code(), Some("NOTHELD" | "WRONGDEPTH")) => {}
                result => result?,
            }
        }
        Ok(())
    }
}

pub fn break_lock(args: &Break) -> Result<(), Exit> {
    let (inspectors, key) = (Inspector::all(&args.servers)?, argument(&args.key));
    let mut revoked = Vec::new();
    for servers in &inspectors {
        let node = servers.nodes()?.into_iter().find(|node| node.serves).map(|node| node.address);
        let node = node.ok_or_else(|| Exit::new(NOT_DONE, "no primary was found"))??;
        let lock = Lock { servers, node, key: args.key.as_bytes() };
        let mut holds = lock.holds()?;
        holds.retain(|hold| args.token.is_none_or(|token| token == number(hold, "token")));
        for hold in &holds {
            let (owner, token) = (name(&bytes(hold, "owner")), number(hold, "token"));
            let held = time(number(hold, "held_ms"));
            print(format!("{owner} has held {key} for {held}, with the token {token}.\n"))?;
            lock.revoke(token)?;
        }
        revoked.extend((!holds.is_empty()).then_some((lock, holds)));
    }
    if revoked.is_empty() {
        return Err(Exit::new(NOT_DONE, format!("{key} has no such hold")));
    }
    if !args.now {
        print("Revoked. The holder has been told, and gets no more time.\n")?;
        return count_down(&revoked);
    }
    for (lock, holds) in &revoked {
        holds.iter().try_for_each(|hold| lock.release(hold))?;
    }
    let Some(left) = time_left(&revoked)? else {
        let most = revoked.iter().flat_map(|it| &it.1).map(|hold| number(hold, "ttl_ms")).max();
        return print(format!(
            "Ended at once. Its holder may go on working beside the next one for up to {}, unless \
             the resource checks tokens.\n",
            time(most.unwrap_or_default()),
        ));
    };
    print(format!("Ended at once, but its minimum hold keeps the lock for {}.\n", time(left)))
}

/// The milliseconds until the last of the holds has ended. `None` if all have.
fn time_left(revoked: &[(Lock, Vec<Fields>)]) -> Result<Option<u64>, Exit> {
    let mut most = None;
    for (lock, holds) in revoked {
        let tokens = BTreeSet::from_iter(holds.iter().map(|hold| number(hold, "token")));
        let left = lock.holds()?.into_iter().filter(|hold| tokens.contains(&number(hold, "token")));
        most = most.max(left.map(|hold| number(&hold, "ttl_ms")).max());
    }
    Ok(most)
}

fn count_down(revoked: &[(Lock, Vec<Fields>)]) -> Result<(), Exit> {
    let (is_terminal, mut line_due) = (stdout().is_terminal(), Instant::now());
    let (erase, line_end, period) =
        if is_terminal { ("\r\x1b[K", "", LOOK_PERIOD) } else { ("", "\n", LINE_PERIOD) };
    while let Some(left) = time_left(revoked)? {
        if line_due <= Instant::now() {
            let left = time(left.next_multiple_of(1_000));
            print(format!("{erase}Waiting for its release, for {left} at most.{line_end}"))?;
            line_due = Instant::now() + period;
        }
        sleep(LOOK_PERIOD);
    }
    print(format!("{erase}The hold has ended, and the next waiter can have the lock.\n"))
}
