//! The life of a session, and its polls.

use crate::limits::{MAX_BACKLOG, MAX_OUTCOMES, MAX_SESSIONS, OUTCOMES_A_POLL, SESSION_LASTS};
use crate::request::{Caller, InSession, Poll};
use crate::schedule::Job;
use crate::{ClientId, Engine, Refusal, Report, Time, session_id};
use smallvec::SmallVec;

/// With its name, and its entries in the trees.
const SESSION_BYTES: usize = 512;
const OUTCOME_BYTES: usize = 256;
/// A session with no more unacknowledged outcomes than this is never refused for those of others.
const SMALL_BACKLOG: u64 = 100;

/// The name of a user has no space in it.
fn full_name(user: &[u8], name: &[u8]) -> SmallVec<[u8; 96]> {
    let mut full = SmallVec::from_slice(user);
    full.push(b' ');
    full.extend_from_slice(name);
    full
}

impl Engine {
    /// The caller of a request that this user makes in a session, which is opened if need be.
    pub fn enter_session(
        &mut self,
        user: &[u8],
        request: InSession<'_>,
        caller: Caller,
        now: Time,
    ) -> Result<Caller, Refusal> {
        let id = self.open_session(&full_name(user, request.name), now)?;
        let all = MAX_OUTCOMES.min(self.memory_share / OUTCOME_BYTES);
        let most = if self.outcome_count() < all { MAX_BACKLOG } else { SMALL_BACKLOG };
        let session = self.sessions.open.get_mut(&id).expect("it is open");
        if session.backlog() >= most {
            return Err(Refusal::TooMany { what: "outcomes for this session", most });
        }
        // Only a poll keeps a session that has news, or its grants could block a lock for long.
        if session.sent == session.latest {
            session.ends_at = now.plus_ms(SESSION_LASTS);
        }
        Ok(Caller { client: id, number: Some(request.number), ..caller })
    }

    fn open_session(&mut self, name: &[u8], now: Time) -> Result<ClientId, Refusal> {
        if let Some(session) = self.sessions.find(name) {
            return Ok(session);
        }
        let most = MAX_SESSIONS.min(self.memory_share / SESSION_BYTES);
        if self.sessions.open.len() >= most {
            return Err(Refusal::TooMany { what: "sessions", most: most as u64 });
        }
        let session = self.sessions.add(name, now.plus_ms(SESSION_LASTS));
        self.schedule_session(session);
        Ok(session)
    }

    /// Returns the session, and whether to block the caller until [`Self::take_ready_polls`] names
    /// it. The reply comes from [`Self::collect`].
    pub fn poll(
        &mut self,
        user: &[u8],
        request: &Poll<'_>,
        client: ClientId,
        now: Time,
    ) -> Result<(ClientId, bool), Refusal> {
        let name = full_name(user, request.name);
        let id = match request.cursor {
            0 => self.open_session(&name, now)?,
            _ => self.sessions.find(&name).ok_or(Refusal::NoSession)?,
        };
        let session = self.sessions.open.get_mut(&id).expect("it is open");
        if request.cursor != 0 && !(session_id(id)..=session.sent).contains(&request.cursor) {
            return Err(Refusal::NoSession);
        }
        while session.acknowledged < request.cursor {
            session.acknowledged += 1;
            self.sessions.letters.remove(&(id, session.acknowledged));
        }
        let blocks = request.timeout > 0 && session.acknowledged == session.latest;
        let poll = blocks.then(|| (client, now.plus_ms(request.timeout)));
        self.end_poll(id, now);
        self.sessions.open.get_mut(&id).expect("it is open").poll = poll;
        self.schedule_session(id);
        Ok((id, blocks))
    }

    /// The reply to a poll: the cursor that acknowledges it, and the oldest outcomes.
    pub fn collect(&mut self, id: ClientId, now: Time) -> Result<(u64, Vec<Report>), Refusal> {
        let session = self.sessions.open.get_mut(&id).ok_or(Refusal::NoSession)?;
        let (first, last) =
            (session.acknowledged + 1, session.latest.min(session.acknowledged + OUTCOMES_A_POLL));
        session.sent = session.sent.max(last);
        Ok((last, (first..=last).map(|cursor| self.send_letter(id, cursor, now)).collect()))
    }

    /// The connections whose polls are to be answered now.
    pub fn take_ready_polls(&mut self) -> Vec<ClientId> {
        std::mem::take(&mut self.sessions.ready)
    }

    #[inline]
    pub fn has_ready_polls(&self) -> bool {
        !self.sessions.ready.is_empty()
    }

    /// The server has ended the block of `client` by itself.
    pub fn poll_abandoned(&mut self, id: ClientId, client: ClientId, now: Time) {
        if self.sessions.open.get(&id).and_then(|it| it.poll).is_some_and(|it| it.0 == client) {
            self.end_poll(id, now);
        }
    }

    pub(super) fn end_poll(&mut self, id: ClientId, now: Time) {
        let Some(session) = self.sessions.open.get_mut(&id) else { return };
        self.sessions.ready.extend(session.poll.take().map(|poll| poll.0));
        session.ends_at = now.plus_ms(SESSION_LASTS);
        self.schedule_session(id);
    }

    /// It only moves the job earlier, so that a busy session seldom touches the schedule.
    fn schedule_session(&mut self, id: ClientId) {
        let Some(session) = self.sessions.open.get_mut(&id) else { return };
        let due = session.poll.map_or(session.ends_at, |poll| poll.1);
        if due < session.due {
            self.schedule.move_to(&mut session.due, due, Job::ReviewSession(id));
        }
    }

    pub(super) fn review_session(&mut self, id: ClientId, now: Time) {
        let Some(session) = self.sessions.open.get_mut(&id) else { return };
        session.due = Time::NEVER;
        match session.poll {
            Some((_, until)) if until <= now => self.end_poll(id, now),
            None if session.ends_at <= now => self.end_session(id, now),
            _ => self.schedule_session(id),
        }
    }

    pub(crate) fn end_session(&mut self, id: ClientId, now: Time) {
        let Some(session) = self.sessions.remove(id) else { return };
        self.sessions.ready.extend(session.poll.map(|poll| poll.0));
        self.schedule.remove(session.due, Job::ReviewSession(id));
        self.client_closed(id, now);
    }
}
