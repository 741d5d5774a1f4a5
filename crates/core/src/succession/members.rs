//! A primary's replicas: which of them may succeed it, what they have, and what they answer.
//!
//! Every time here is one at which a heartbeat was sent, never one at which an acknowledgement was
//! read. So what waits in the sockets of a frozen primary proves nothing new.

use super::{Address, Question};
use crate::{Millis, Time};
use std::cmp::Reverse;
use std::collections::VecDeque;

/// A replica also acknowledges by itself, once a second. Three in this time are no accident.
const PROMPT: Millis = 500;
/// The server may put `SELECT 0` before a heartbeat.
const SELECT_BYTES: u64 = 23;
/// A member that is further behind counts as silent.
const TOLERATED_LAG: Millis = 1_500;
/// For how long a new replica is given the benefit of the doubt.
const TRIAL: Millis = 2_000;
const BEATS_KEPT: usize = 2_048;

/// A replica that is online.
#[derive(Clone, Debug)]
pub struct Replica {
    pub address: Address,
    /// How much of the stream it has acknowledged.
    pub offset: u64,
}

struct Beat {
    sent_at: Time,
    /// Its place in the stream.
    start: u64,
    question: Question,
}

/// When the last two heartbeats were sent that got a certain response.
#[derive(Clone, Copy, Default)]
struct Streak([Option<Time>; 2]);

impl Streak {
    /// Says whether this makes three prompt responses.
    fn extend(&mut self, sent_at: Time, now: Time) -> bool {
        let [first, second] = self.0;
        if second >= Some(sent_at) {
            return false;
        }
        self.0 = [second, Some(sent_at)];
        first.is_some_and(|first| now < first.plus_ms(PROMPT))
    }
}

/// A replica that has been prompt, and so may be promoted. It outlasts its connection.
#[derive(Clone, Copy)]
pub struct Member {
    /// It was still our replica after this.
    pub followed_at: Time,
    /// If it was promoted, that was by this time.
    pub silent_since: Option<Time>,
}

/// One connection.
pub struct Link {
    pub address: Address,
    pub offset: u64,
    pub member: Option<Member>,
    online_at: Time,
    /// When a heartbeat first named it as a confirmer.
    listed_at: Option<Time>,
    /// Every member has such a heartbeat, so no proof can overlook it.
    confirms: bool,
    progress: Streak,
    answers: Vec<(Question, Streak, bool)>,
}

impl Link {
    fn new(address: Address, now: Time) -> Self {
        let (offset, member, listed_at, confirms, progress, answers) = Default::default();
        Self { address, offset, member, online_at: now, listed_at, confirms, progress, answers }
    }

    pub fn said_yes(&self, question: Question) -> bool {
        self.answers.iter().any(|&(asked, _, is_yes)| asked == question && is_yes)
    }

    fn hear(&mut self, beats: &VecDeque<Beat>, now: Time) {
        let had = beats.partition_point(|beat| beat.start + SELECT_BYTES < self.offset);
        let next = beats.get(had);
        if let Some(beat) =
            next.filter(|it| [it.start, it.start + SELECT_BYTES].contains(&self.offset))
        {
            let known = self.answers.iter().position(|answer| answer.0 == beat.question);
            let index = known.unwrap_or_else(|| {
                self.answers.push((beat.question, Streak::default(), false));
                self.answers.len() - 1
            });
            let (_, streak, is_yes) = &mut self.answers[index];
            *is_yes |= streak.extend(beat.sent_at, now);
        }
        let Some(sent_at) = had.checked_sub(1).map(|last| beats[last].sent_at) else { return };
        // An old acknowledgement must not end a silence that has been noticed since.
        let is_news = self.member.is_none_or(|member| member.followed_at < sent_at);
        if self.progress.extend(sent_at, now) {
            self.member.get_or_insert(Member { followed_at: sent_at, silent_since: None });
        }
        if let Some(member) = self.member.as_mut().filter(|_| is_news) {
            member.followed_at = sent_at;
            if next.is_none_or(|next| now < next.sent_at.plus_ms(TOLERATED_LAG)) {
                member.silent_since = next.map(|next| next.sent_at.plus_ms(PROMPT));
            }
        }
    }
}

/// A lost member has returned. It is not known which of those at its address, so each that is left
/// stands for the worst of them.
fn take_back(lost: &mut Vec<(Address, Member)>, address: &Address) {
    let Some(index) = lost.iter().position(|it| it.0 == *address) else { return };
    let (_, returned) = lost.remove(index);
    for (_, member) in lost.iter_mut().filter(|it| it.0 == *address) {
        member.followed_at = member.followed_at.min(returned.followed_at);
        member.silent_since = member.silent_since.max(returned.silent_since);
    }
}

#[derive(Default)]
pub struct Members {
    /// In the server's order.
    pub links: Vec<Link>,
    /// Members whose connection has closed.
    lost: Vec<(Address, Member)>,
    beats: VecDeque<Beat>,
}

impl Members {
    pub fn iter(&self) -> impl Iterator<Item = (&Address, Member)> {
        let linked = self.links.iter().filter_map(|link| Some((&link.address, link.member?)));
        linked.chain(self.lost.iter().map(|(address, member)| (address, *member)))
    }

    pub fn count(&self) -> usize {
        self.iter().count()
    }

    pub fn is_alone(&self) -> bool {
        self.links.is_empty() && self.lost.is_empty()
    }

    /// Up to when every member followed. [`Time::NEVER`] if there is none.
    pub fn followed_at(&self) -> Time {
        self.iter().fold(Time::NEVER, |time, (_, member)| time.min(member.followed_at))
    }

    /// Since when the first of them is silent. [`Time::NEVER`] if none is.
    pub fn silent_since(&self) -> Time {
        self.iter().filter_map(|(_, member)| member.silent_since).min().unwrap_or(Time::NEVER)
    }

    /// A member shows that it has a heartbeat only when it answers the next, so it is often just overdue.
    pub fn are_well(&self, now: Time) -> bool {
        now < self.silent_since().plus_ms(PROMPT)
    }

    /// The members of this server's last run, any of which may have replaced it.
    pub fn expect(&mut self, addresses: Vec<Address>, now: Time) {
        let member = Member { followed_at: Time::AT_ONCE, silent_since: Some(now) };
        self.lost.extend(addresses.into_iter().map(|address| (address, member)));
    }

    /// Takes in the server's list of replicas, and says whether any has come or gone. It must hear
    /// of each such change, as that is how it tells one connection from another.
    pub fn observe(&mut self, replicas: &[Replica], now: Time) -> bool {
        let has_changed =
            !self.links.iter().map(|it| &it.address).eq(replicas.iter().map(|it| &it.address));
        if has_changed {
            self.relink(replicas, now);
        }
        for (link, replica) in self.links.iter_mut().zip(replicas) {
            let was_member = link.member.is_some();
            link.offset = replica.offset;
            link.hear(&self.beats, now);
            if !was_member && link.member.is_some() {
                take_back(&mut self.lost, &link.address);
            }
        }
        let followed_at = self.followed_at();
        for link in &mut self.links {
            link.confirms |= link.listed_at.is_some_and(|listed_at| listed_at <= followed_at);
        }
        has_changed
    }

    /// Where replicas share an address, those that stay are taken for the ones that had as much.
    fn relink(&mut self, replicas: &[Replica], now: Time) {
        let mut old = std::mem::take(&mut self.links);
        let may_be_mixed_up = |address: &Address| {
            let namesakes = || old.iter().filter(|link| link.address == *address);
            let (before, after) =
                (namesakes().count(), replicas.iter().filter(|it| it.address == *address).count());
            before < after || (after < before && !namesakes().all(|link| link.confirms))
        };
        let mut new =
            Vec::from_iter(replicas.iter().map(|it| (it, may_be_mixed_up(&it.address), None)));
        let mut by_offset = Vec::from_iter(&mut new);
        by_offset.sort_by_key(|it| Reverse(it.0.offset));
        for (replica, _, link) in by_offset {
            let could_be = |&it: &usize| {
                old[it].address == replica.address && old[it].offset <= replica.offset
            };
            let rank = |&it: &usize| {
                (old[it].offset, old[it].member.map(|it| it.followed_at), Reverse(it))
            };
            *link = (0..old.len()).filter(could_be).max_by_key(rank).map(|it| old.remove(it));
        }
        for Link { address, member, .. } in old {
            self.lost.extend(member.map(|member| {
                let silent_since = Some(member.silent_since.unwrap_or(now).min(now));
                (address, Member { silent_since, ..member })
            }));
        }
        for (replica, may_be_mixed_up, old) in new {
            let fresh = || Link::new(replica.address.clone(), now);
            let mut link = match old {
                // One of them may lack the module, so each must show again that it has it.
                Some(old) if may_be_mixed_up => Link { member: old.member, ..fresh() },
                old => old.unwrap_or_else(fresh),
            };
            // A replica that has reconnected must not be counted twice.
            link.answers.retain(|answer| answer.0 == Question::HasModule);
            self.links.push(link);
        }
    }

    /// While no heartbeats are sent: each link has acknowledged within so many milliseconds.
    /// Says whether all the members are well.
    pub fn coast(&mut self, ages: &[Millis], now: Time) -> bool {
        const LONGEST_AGE: Millis = 3_000;
        let mut is_well = self.lost.is_empty();
        for (link, &age) in self.links.iter_mut().zip(ages) {
            let Some(member) = &mut link.member else { continue };
            // What is read after a gap may have been on its way for all of that time.
            if age <= LONGEST_AGE && now < member.followed_at.plus_ms(LONGEST_AGE + TOLERATED_LAG) {
                member.followed_at = member.followed_at.max(now.minus_micros(age * 1_000));
            } else {
                // It was due to acknowledge again a second after the last time, and ages are rounded up.
                let overdue = age.min(LONGEST_AGE + 1_000).saturating_sub(2_000);
                member.silent_since.get_or_insert(now.minus_micros(overdue * 1_000));
                is_well = false;
            }
        }
        is_well
    }

    /// Notes a heartbeat that is about to be sent, and returns the confirmers that it names.
    pub fn send(&mut self, start: u64, question: Question, now: Time) -> Vec<Address> {
        if self.beats.len() == BEATS_KEPT {
            self.beats.pop_front();
        }
        self.beats.push_back(Beat { sent_at: now, start, question });
        for member in self.links.iter_mut().filter_map(|link| link.member.as_mut()) {
            // Its answer shows only that it has the heartbeats before this one. After an idle time,
            // it may be overdue already.
            let due = member.followed_at.plus_ms(TOLERATED_LAG).max(now.minus_micros(2_000_000));
            member.silent_since.get_or_insert(due.min(now.plus_ms(PROMPT)));
        }
        let listed = self.links.iter_mut().filter(|link| link.said_yes(Question::HasModule));
        let list = |link: &mut Link| {
            link.listed_at.get_or_insert(now);
            link.address.clone()
        };
        listed.map(list).collect()
    }

    pub fn last_sent_at(&self) -> Time {
        self.beats.back().map_or(Time::AT_ONCE, |beat| beat.sent_at)
    }

    /// Whether a replica that keeps up has yet to become a member or a confirmer. One that has never
    /// answered counts only `with_strangers`.
    pub fn has_candidate(&self, with_strangers: bool) -> bool {
        let recent = self.beats.iter().nth_back(3).map_or(0, |beat| beat.start);
        self.links.iter().any(|link| {
            (link.member.is_none() || !link.confirms)
                && link.offset > recent
                && (with_strangers || link.said_yes(Question::HasModule))
        })
    }

    /// How many replicas count for `dlock.confirm-replicas`.
    pub fn confirming_count(&self) -> usize {
        self.links.iter().filter(|link| link.confirms).count()
    }

    /// Drops the members that have been silent since then.
    pub fn drop_silent(&mut self, since: Time) {
        let is_silent = |member: &Member| member.silent_since.is_some_and(|it| it <= since);
        self.lost.retain(|lost| !is_silent(&lost.1));
        for link in &mut self.links {
            link.member.take_if(|member| is_silent(member));
        }
    }

    pub fn all_say_yes(&self, question: Question) -> bool {
        let mut linked = self.links.iter().filter(|link| link.member.is_some());
        self.lost.is_empty() && linked.all(|link| link.said_yes(question))
    }

    pub fn forget_answers(&mut self, question: Question) {
        self.links.iter_mut().for_each(|link| link.answers.retain(|answer| answer.0 != question));
    }

    /// How much of the stream every member has. `None` while one is lost.
    pub fn offset_of_all(&self) -> Option<u64> {
        let offsets = self.links.iter().filter(|link| link.member.is_some()).map(|it| it.offset);
        self.lost.is_empty().then(|| offsets.min().unwrap_or(u64::MAX))
    }

    /// How much of it at least `count` confirmers have.
    pub fn offset_of(&self, count: u64) -> Option<u64> {
        let Some(rank) = count.checked_sub(1) else { return Some(u64::MAX) };
        let confirmers = self.links.iter().filter(|link| link.confirms);
        let mut offsets: Vec<_> = confirmers.map(|link| link.offset).collect();
        offsets.sort_unstable();
        offsets.into_iter().nth_back(rank.try_into().ok()?)
    }

    /// How many replicas confirm, or soon may.
    pub fn confirmer_count(&self, now: Time) -> u64 {
        let may_confirm = |link: &&Link| {
            link.said_yes(Question::HasModule) || now < link.online_at.plus_ms(TRIAL)
        };
        self.links.iter().filter(may_confirm).count() as u64
    }
}
