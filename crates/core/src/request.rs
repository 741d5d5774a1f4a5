//! The arguments of each command, parsed and within limits. Parsing starts after the keys.

use crate::limits::{
    MAX_DEPTH, MAX_DURATION, MAX_HOLDING, MAX_INTEGER, MAX_KEEP, MAX_KEYS, MAX_OWNER_BYTES,
    MAX_POLL, MAX_SESSION_NAME_BYTES, MAX_TOKEN,
};
use crate::{ClientId, Millis, Mode, Refusal, Ticket, Time, Token, shown};

/// What a grant is to look like, whether it comes now or after a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub mode: Mode,
    /// Granted only while the holders' weights and its own come to no more than this.
    pub limit: u64,
    pub weight: u64,
    pub lease: Millis,
    pub cap: Option<Millis>,
    /// `MINHOLD`, or 0.
    pub minimum: Millis,
    pub autorenew: bool,
    pub idempotent: bool,
}

impl Terms {
    /// For how long a grant takes room, unless it is renewed.
    pub(crate) fn span(&self) -> Millis {
        self.lease.max(self.minimum)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait<'a> {
    pub timeout: Millis,
    /// The channel of `QUEUE`; `None` for `WAIT`.
    pub channel: Option<&'a [u8]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acquire<'a> {
    pub owner: &'a [u8],
    pub terms: Terms,
    pub wait: Option<Wait<'a>>,
    /// How long the place is kept while nobody listens.
    pub keep: Option<Millis>,
    /// The tokens of holds that the caller keeps until this request ends, in order.
    pub holding: Vec<Token>,
    pub session: Option<InSession<'a>>,
}

/// The option `SESSION`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InSession<'a> {
    pub name: &'a [u8],
    /// What the client calls this request.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poll<'a> {
    pub name: &'a [u8],
    /// The last outcome that the client has seen. 0 if it knows of no session.
    pub cursor: u64,
    pub timeout: Millis,
}

/// The connection that a request came on, and the state of the server for it.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// The connection, or the session if the request has a `number` in one.
    pub client: ClientId,
    pub number: Option<u64>,
    /// False in `MULTI` and in a script, where no reply can be held back.
    pub can_wait: bool,
    /// The server is over `maxmemory`. It still runs the rest of a script that has written.
    pub lacks_memory: bool,
}

impl Caller {
    pub(crate) fn ticket(self, asked_at: Time) -> Option<Ticket> {
        self.number.map(|number| Ticket { session: self.client, number, asked_at })
    }
}

/// Which hold a command means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim<'a> {
    pub owner: &'a [u8],
    pub token: Option<Token>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reenter<'a> {
    pub claim: Claim<'a>,
    pub lease: Option<Millis>,
    pub depth: Option<u32>,
    pub session: Option<InSession<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renew<'a> {
    pub claim: Claim<'a>,
    pub lease: Millis,
    pub autorenew: bool,
    pub session: Option<InSession<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release<'a> {
    pub claim: Claim<'a>,
    pub depth: Option<u32>,
    /// Replicate a record, even if the command as it was sent would do.
    pub prefers_record: bool,
}

type Parsed<T> = Result<T, Refusal>;

/// As an owner, asks the server to make one.
pub const ANY_OWNER: &[u8] = b"*";

const AUTORENEW_IN_SESSION: &str = "a session keeps no lock alive, so it cannot have AUTORENEW";

const DEFAULT_LOG_COUNT: u64 = 10;
const DEFAULT_COUNT: u64 = 100;

#[inline(always)]
pub fn acquire<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Acquire<'a>> {
    let mut args = Args::new(args);
    let (owner, lease) = (args.owner()?, args.duration("the lease in ms")?);
    let (mut shared, mut autorenew, mut idempotent) = (false, false, false);
    let (mut limit, mut cap, mut wait, mut queue) = (None, None, None, None);
    let (mut weight, mut keep, mut minimum, mut holding) = (None, None, 0, Vec::new());
    let mut session = None;
    while let Some(option) = args.option(&[
        "IDEMPOTENT",
        "SESSION",
        "WAIT",
        "SHARED",
        "LIMIT",
        "WEIGHT",
        "QUEUE",
        "KEEP",
        "MINHOLD",
        "MAXHOLD",
        "AUTORENEW",
        "HOLDING",
    ])? {
        match option {
            "SHARED" => shared = true,
            "LIMIT" => limit = Some(args.number(option, 0, MAX_INTEGER)?),
            "WAIT" => wait = Some(Wait { timeout: args.duration("WAIT in ms")?, channel: None }),
            "QUEUE" => {
                let timeout = args.duration("QUEUE in ms")?;
                queue = Some(Wait { timeout, channel: Some(args.value("the channel of QUEUE")?) });
            }
            "WEIGHT" => weight = Some(args.number(option, 1, MAX_INTEGER)?),
            "KEEP" => keep = Some(args.number("KEEP in ms", 1, MAX_KEEP)?),
            "MINHOLD" => minimum = args.duration("MINHOLD in ms")?,
            "HOLDING" => holding = args.holding()?,
            "MAXHOLD" => cap = Some(args.duration("MAXHOLD in ms")?),
            "AUTORENEW" => autorenew = true,
            "SESSION" => session = Some(args.session()?),
            _ => idempotent = true,
        }
    }
    forbid(limit.is_some() && !shared, "LIMIT needs SHARED")?;
    forbid(weight.is_some() && limit.is_none(), "WEIGHT needs SHARED and LIMIT")?;
    forbid(keep.is_some() && owner == ANY_OWNER, "KEEP needs an owner of your own, not *")?;
    forbid(wait.is_some() && queue.is_some(), "WAIT and QUEUE cannot be combined")?;
    forbid(
        autorenew && cap.is_none(),
        "AUTORENEW needs MAXHOLD, or a forgotten hold would never end",
    )?;
    forbid(cap.is_some_and(|cap| lease > cap), "the lease is longer than MAXHOLD")?;
    forbid(idempotent && owner == ANY_OWNER, "IDEMPOTENT needs an owner of your own, not *")?;
    forbid(queue.is_some() && owner == ANY_OWNER, "QUEUE needs an owner of your own, not *")?;
    forbid(queue.is_some() && owner.contains(&b' '), "QUEUE needs an owner without a space")?;
    if session.is_some() {
        forbid(owner == ANY_OWNER, "SESSION needs an owner of your own, not *")?;
        forbid(queue.is_some() || keep.is_some(), "SESSION waits with WAIT, not QUEUE or KEEP")?;
        forbid(autorenew, AUTORENEW_IN_SESSION)?;
    }
    let (mode, limit) =
        if shared { (Mode::Shared, limit.unwrap_or(u64::MAX)) } else { (Mode::Exclusive, 1) };
    Ok(Acquire {
        owner,
        terms: Terms {
            mode,
            limit,
            weight: weight.unwrap_or(1),
            lease,
            cap,
            minimum,
            autorenew,
            idempotent,
        },
        wait: wait.or(queue),
        keep,
        holding,
        session,
    })
}

pub fn reenter<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Reenter<'a>> {
    let mut args = Args::new(args);
    let mut request = Reenter { claim: args.claim()?, lease: None, depth: None, session: None };
    while let Some(option) = args.option(&["LEASE", "TOKEN", "DEPTH", "SESSION"])? {
        match option {
            "LEASE" => request.lease = Some(args.duration("LEASE in ms")?),
            "TOKEN" => request.claim.token = Some(args.token()?),
            "SESSION" => request.session = Some(args.session()?),
            _ => request.depth = Some(args.depth(2)?),
        }
    }
    Ok(request)
}

pub fn renew<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Renew<'a>> {
    let mut args = Args::new(args);
    let mut request = Renew {
        claim: args.claim()?,
        lease: args.duration("the lease in ms")?,
        autorenew: false,
        session: None,
    };
    while let Some(option) = args.option(&["TOKEN", "SESSION", "AUTORENEW"])? {
        match option {
            "TOKEN" => request.claim.token = Some(args.token()?),
            "SESSION" => request.session = Some(args.session()?),
            _ => request.autorenew = true,
        }
    }
    forbid(request.autorenew && request.session.is_some(), AUTORENEW_IN_SESSION)?;
    Ok(request)
}

#[inline(always)]
pub fn release<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Release<'a>> {
    let mut args = Args::new(args);
    let mut request = Release { claim: args.claim()?, depth: None, prefers_record: false };
    while let Some(option) = args.option(&["TOKEN", "DEPTH"])? {
        match option {
            "TOKEN" => request.claim.token = Some(args.token()?),
            _ => request.depth = Some(args.depth(0)?),
        }
    }
    Ok(request)
}

/// For `CHECK` and `DOWNGRADE`.
pub fn claim<'a>(
    args: impl Iterator<Item = &'a [u8]>,
) -> Parsed<(Claim<'a>, Option<InSession<'a>>)> {
    let mut args = Args::new(args);
    let (mut claim, mut session) = (args.claim()?, None);
    while let Some(option) = args.option(&["TOKEN", "SESSION"])? {
        match option {
            "TOKEN" => claim.token = Some(args.token()?),
            _ => session = Some(args.session()?),
        }
    }
    Ok((claim, session))
}

/// For `CANCEL` and `ABANDON`.
pub fn owner<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<&'a [u8]> {
    let mut args = Args::new(args);
    let owner = args.owner()?;
    args.option(&[]).map(|_| owner)
}

/// Returns the token.
pub fn revoke<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Option<Token>> {
    let (mut args, mut token) = (Args::new(args), None);
    while args.option(&["TOKEN"])?.is_some() {
        token = Some(args.token()?);
    }
    Ok(token)
}

pub fn poll<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<Poll<'a>> {
    let mut args = Args::new(args);
    let (name, cursor) = (args.session_name()?, args.number("the cursor", 0, MAX_INTEGER)?);
    let timeout = args.number("the time-out in ms", 0, MAX_POLL)?;
    args.option(&[]).map(|_| Poll { name, cursor, timeout })
}

/// For `INFO` and `CONTENDED`: how many entries to list.
pub fn count<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<usize> {
    let mut args = Args::new(args);
    let mut count = DEFAULT_COUNT;
    while let Some(option) = args.option(&["COUNT"])? {
        count = args.number(option, 0, MAX_INTEGER)?;
    }
    Ok(count.try_into().unwrap_or(usize::MAX))
}

/// How many incidents to list. -1 is all, as for `SLOWLOG`.
pub fn log_count<'a>(args: impl Iterator<Item = &'a [u8]>) -> Parsed<usize> {
    let mut args = Args::new(args.peekable());
    let count = match args.rest.peek() {
        None => DEFAULT_LOG_COUNT,
        Some(&b"-1") => args.value("the count").map(|_| MAX_INTEGER)?,
        Some(_) => args.number("the count", 0, MAX_INTEGER)?,
    };
    args.option(&[]).map(|_| count.try_into().unwrap_or(usize::MAX))
}

/// Reads `numkeys`, which has `following` arguments after it.
pub fn key_count(numkeys: &[u8], following: usize) -> Parsed<usize> {
    let count = Args::new([numkeys].into_iter()).number("numkeys", 1, MAX_KEYS as u64)? as usize;
    forbid(count > following, "numkeys is greater than the number of arguments")?;
    Ok(count)
}

/// Each key once, in the order that a transaction wants: the first, and then the others by their bytes.
pub fn distinct_keys<'a, K: Copy>(keys: &[K], bytes: impl Fn(K) -> &'a [u8]) -> Vec<K> {
    let mut keys: Vec<_> = keys.iter().map(|&key| (bytes(key), key)).collect();
    let Some(&(first, _)) = keys.first() else { return Vec::new() };
    keys.sort_by_key(|&(bytes, _)| (bytes != first, bytes));
    keys.dedup_by_key(|key| key.0);
    keys.into_iter().map(|(_, key)| key).collect()
}

pub fn forbid(condition: bool, cause: &'static str) -> Parsed<()> {
    if condition { Err(Refusal::Misuse(cause)) } else { Ok(()) }
}

struct Args<I> {
    rest: I,
    /// A bit for each option that has come.
    seen: u32,
}

impl<'a, I: Iterator<Item = &'a [u8]>> Args<I> {
    fn new(rest: I) -> Self {
        Self { rest, seen: 0 }
    }

    /// The next option, spelled as in `known`.
    #[inline(always)]
    fn option(&mut self, known: &[&'static str]) -> Parsed<Option<&'static str>> {
        let Some(word) = self.rest.next() else { return Ok(None) };
        let index = known.iter().position(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        let index = index.ok_or_else(|| Refusal::UnknownOption(shown(word)))?;
        if self.seen & 1 << index != 0 {
            return Err(Refusal::RepeatedOption(known[index]));
        }
        self.seen |= 1 << index;
        Ok(Some(known[index]))
    }

    fn value(&mut self, what: &'static str) -> Parsed<&'a [u8]> {
        self.rest.next().ok_or(Refusal::MissingValue(what))
    }

    #[inline(always)]
    fn number(&mut self, what: &'static str, least: u64, most: u64) -> Parsed<u64> {
        /// So many digits cannot overflow.
        const MAX_DIGITS: usize = 19;
        let digits =
            Some(self.value(what)?).filter(|digits| (1..=MAX_DIGITS).contains(&digits.len()));
        let add_digit = |number: u64, digit: &u8| {
            digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0'))
        };
        match digits.and_then(|digits| digits.iter().try_fold(0, add_digit)) {
            Some(number) if (least..=most).contains(&number) => Ok(number),
            _ => Err(Refusal::BadNumber { what, least, most }),
        }
    }

    #[inline(always)]
    fn duration(&mut self, what: &'static str) -> Parsed<Millis> {
        self.number(what, 1, MAX_DURATION)
    }

    fn token(&mut self) -> Parsed<Token> {
        self.number("TOKEN", 1, MAX_TOKEN)
    }

    fn holding(&mut self) -> Parsed<Vec<Token>> {
        let count = self.number("the count of HOLDING", 0, MAX_HOLDING as u64)?;
        let tokens = (0..count).map(|_| self.number("a token of HOLDING", 1, MAX_TOKEN));
        let mut tokens = tokens.collect::<Parsed<Vec<_>>>()?;
        tokens.sort_unstable();
        Ok(tokens)
    }

    fn depth(&mut self, least: u64) -> Parsed<u32> {
        self.number("DEPTH", least, MAX_DEPTH.into()).map(|depth| depth as u32)
    }

    #[inline(always)]
    fn owner(&mut self) -> Parsed<&'a [u8]> {
        let owner = self.value("the owner")?;
        if (1..=MAX_OWNER_BYTES).contains(&owner.len()) {
            Ok(owner)
        } else {
            Err(Refusal::BadOwner)
        }
    }

    fn session_name(&mut self) -> Parsed<&'a [u8]> {
        let name = self.value("the name of the session")?;
        let fits = (1..=MAX_SESSION_NAME_BYTES).contains(&name.len());
        forbid(!fits, "the name of a session must be 1 to 128 bytes long").map(|()| name)
    }

    #[inline(never)]
    fn session(&mut self) -> Parsed<InSession<'a>> {
        let name = self.session_name()?;
        Ok(InSession { name, number: self.number("the number of the request", 0, MAX_INTEGER)? })
    }

    fn claim(&mut self) -> Parsed<Claim<'a>> {
        Ok(Claim { owner: self.owner()?, token: None })
    }
}
