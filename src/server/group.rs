//! A primary and its replicas: heartbeats, acknowledgements and changes of role.

use super::state::state;
use super::{HEARTBEAT, clock, peers, restart, waiting};
use crate::ffi::{Context, RoleChange, ServerInfo, TimerContext, log_notice, log_warning};
use dlock_core::succession::{Heartbeat, Pulse, Replica, StreamPosition, Wire};
use dlock_core::{Millis, Time};

/// Runs before the server sleeps, when all that it has done is in the stream. So all the promises
/// of one pass of the event loop share one acknowledgement.
pub fn poll(context: &Context) {
    if !state().engine.awaits_replicas() {
        return;
    }
    let Some((offset, replicas)) = context.replicas() else { return };
    let replicas =
        replicas.into_iter().map(|it| Replica { address: it.address.into(), offset: it.offset });
    {
        let state = &mut *state();
        if state.engine.close_batch(offset) {
            context.ask_for_acks();
        }
        state.engine.observe(&Vec::from_iter(replicas), clock::time());
        state.send_kept();
    }
    waiting::deliver(context, &mut Vec::new());
}

/// The replicas that are online, each with the longest time since it last acknowledged.
fn replicas(info: &ServerInfo) -> (Vec<Replica>, Vec<Millis>) {
    let online = |line: String| {
        let field = |name| line.split(',').find_map(|it| it.strip_prefix(name));
        let address = format!("{}:{}", field("ip=")?, field("port=")?).into_bytes().into();
        let replica = Replica { address, offset: field("offset=")?.parse().ok()? };
        // It is in whole seconds of the wall clock, which may have gone back.
        let age = field("lag=")?.parse().map_or(Millis::MAX, |lag: Millis| (lag + 1) * 1_000);
        (field("state=")? == "online").then_some((replica, age))
    };
    (0..).map_while(|index| info.field(&format!("slave{index}"))).filter_map(online).unzip()
}

pub fn replicas_changed(context: &Context) {
    if context.flags().is_primary() {
        let (replicas, _) = replicas(&ServerInfo::of(c"replication"));
        state().engine.observe(&replicas, clock::time());
    }
}

/// Says whether it wrote to the stream.
pub fn pulse(context: &TimerContext) -> bool {
    let info = ServerInfo::of(c"replication");
    let (replicas, ages) = replicas(&info);
    let history = info.field("master_replid").and_then(|text| text.as_bytes().try_into().ok());
    let offset = info.field("master_repl_offset").and_then(|text| text.parse().ok());
    let Some((history, offset)) = history.zip(offset) else { return false };
    let may_send = !context.writes_are_paused();
    let pulse = Pulse { history, offset, replicas: &replicas, ages: &ages, may_send };
    let heartbeat = state().engine.pulse(&pulse, clock::now());
    peers::ask(context);
    // The engine knows the length of the SELECT that the server may put before it.
    context.select_db(0);
    heartbeat.map(|it| context.tell_replicas(HEARTBEAT, &it.encode())).is_some()
}

pub fn heard(context: &Context, heartbeat: &[u8]) {
    let says_yes = state().engine.heard(Heartbeat::decode(heartbeat).ok(), clock::now());
    if says_yes {
        context.acknowledge();
    }
}

pub fn promoted(change: &RoleChange) {
    let end = StreamPosition { history: change.old_history, offset: change.old_offset };
    let (now, state) = (clock::now(), &mut *state());
    state.engine.promoted(end, now);
    (state.writes_from, state.is_in_grace) = (Time::AT_ONCE, true);
    log_notice(&format!(
        "promoted: no lock is granted for {} ms (dlock.failover-grace-ms), or until it is proved \
         that no hold was missed",
        state.engine.grace_ms_left(now.time)
    ));
}

/// The server also reports this when a replica changes its primary.
pub fn demoted(change: &RoleChange) {
    let end = StreamPosition { history: change.history, offset: change.offset };
    state().engine.demoted(end, clock::time());
}

/// For an operator. Returns the milliseconds that were left.
pub fn end_grace() -> Millis {
    let state = &mut *state();
    let left = state.engine.end_grace(clock::time());
    // Or a crash right after the reply would bring the grace back.
    restart::save_now(state, None);
    log_warning(&format!("DLOCK.GRACE END has cut {left} ms from the grace"));
    left
}
