//! The contenders: what each sends, and what its replies mean.

#[cfg(test)]
mod tests;

use crate::wire::{Answer, Wire};
use dlock_harness::Server;

/// Outlasts any run.
pub const LONG_LEASE_MS: u64 = 3_600_000;

/// One acquisition. Every contender gets the same sizes.
pub struct Claim {
    pub key: [u8; 20],
    pub owner: [u8; 40],
    pub lease_ms: u64,
}

impl Claim {
    pub fn new(id: usize, lease_ms: u64) -> Self {
        Self { key: padded(b"lock:", id), owner: padded(b"owner:", id), lease_ms }
    }

    /// Another owner's claim on the same key.
    pub fn rival(&self, id: usize) -> Self {
        Self { owner: padded(b"rival:", id), ..*self }
    }
}

fn padded<const N: usize>(prefix: &[u8], id: usize) -> [u8; N] {
    let mut name = [b'0'; N];
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(id).as_bytes();
    name[..prefix.len()].copy_from_slice(prefix);
    name[N - digits.len()..].copy_from_slice(digits);
    name
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dlock,
    /// With the options that make both commands safe to resend.
    DlockResendSafe,
    SetDel,
    SetDelex,
    SetDelifeq,
    SetScript,
    /// The same, and its release tells subscribers.
    SetPublish,
    RedissonStyle,
}

impl Kind {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Dlock => "DLOCK",
            Self::DlockResendSafe => "DLOCK, resend-safe",
            Self::SetDel => "SET + DEL (unsafe)",
            Self::SetDelex => "SET + DELEX",
            Self::SetDelifeq => "SET + DELIFEQ",
            Self::SetScript | Self::SetPublish => "SET + Lua",
            Self::RedissonStyle => "Redisson-style",
        }
    }

    pub fn is_dlock(self) -> bool {
        matches!(self, Self::Dlock | Self::DlockResendSafe)
    }

    /// The native pair, or on an older server the Lua lock.
    pub fn cheapest_safe_on(server: &Server) -> Self {
        let has = |name| !server.conn().call(&format!("COMMAND INFO {name}")).items()[0].is_null();
        let native = [("DELEX", Self::SetDelex), ("DELIFEQ", Self::SetDelifeq)];
        native.into_iter().find(|it| has(it.0)).map_or(Self::SetScript, |it| it.1)
    }
}

/// A contender whose scripts are loaded in a server.
pub struct Lock<'a> {
    pub kind: Kind,
    pub server: &'a Server,
    script_hashes: Vec<Vec<u8>>,
}

impl<'a> Lock<'a> {
    pub fn new(kind: Kind, server: &'a Server) -> Self {
        let scripts: &[&[u8]] = match kind {
            Kind::SetScript => &[include_bytes!("compare_and_delete.lua")],
            Kind::SetPublish => &[include_bytes!("publishing_release.lua")],
            Kind::RedissonStyle => {
                &[include_bytes!("hash_acquire.lua"), include_bytes!("hash_release.lua")]
            }
            _ => &[],
        };
        let load = |script| server.conn().call_args(&[b"SCRIPT", b"LOAD", script]).bytes().into();
        Self { kind, server, script_hashes: scripts.iter().copied().map(load).collect() }
    }

    pub fn connect(&self) -> Wire {
        Wire::open(self.server.port())
    }

    /// An attempt that is answered at once.
    pub fn acquire(&self, wire: &mut Wire, claim: &Claim) {
        let mut buffer = itoa::Buffer::new();
        let (Claim { key, owner, .. }, lease) = (claim, buffer.format(claim.lease_ms).as_bytes());
        match self.kind {
            Kind::Dlock => wire.push(&[b"DLOCK.ACQUIRE", key, owner, lease]),
            Kind::DlockResendSafe => {
                wire.push(&[b"DLOCK.ACQUIRE", key, owner, lease, b"IDEMPOTENT"]);
            }
            Kind::RedissonStyle => {
                wire.push(&[b"EVALSHA", &self.script_hashes[0], b"1", key, owner, lease]);
            }
            _ => wire.push(&[b"SET", key, owner, b"NX", b"PX", lease]),
        }
    }

    /// An attempt that waits in the server, if this lock can.
    pub fn acquire_or_wait(&self, wire: &mut Wire, claim: &Claim) {
        if self.kind != Kind::Dlock {
            return self.acquire(wire, claim);
        }
        let mut buffer = itoa::Buffer::new();
        let lease = buffer.format(claim.lease_ms).as_bytes();
        wire.push(&[b"DLOCK.ACQUIRE", &claim.key, &claim.owner, lease, b"WAIT", b"60000"]);
    }

    /// `grant` is the reply to the acquisition.
    pub fn release(&self, wire: &mut Wire, claim: &Claim, grant: Answer) {
        let mut buffer = itoa::Buffer::new();
        let Claim { key, owner, .. } = claim;
        match self.kind {
            Kind::Dlock => wire.push(&[b"DLOCK.RELEASE", key, owner]),
            Kind::DlockResendSafe => {
                let Answer::Int(token) = grant else { panic!("{grant:?} is no token") };
                let token = buffer.format(token).as_bytes();
                wire.push(&[b"DLOCK.RELEASE", key, owner, b"TOKEN", token, b"DEPTH", b"0"]);
            }
            Kind::SetDel => wire.push(&[b"DEL", key]),
            Kind::SetDelex => wire.push(&[b"DELEX", key, b"IFEQ", owner]),
            Kind::SetDelifeq => wire.push(&[b"DELIFEQ", key, owner]),
            Kind::SetScript | Kind::SetPublish => {
                wire.push(&[b"EVALSHA", &self.script_hashes[0], b"1", key, owner])
            }
            Kind::RedissonStyle => {
                let lease = buffer.format(claim.lease_ms).as_bytes();
                wire.push(&[b"EVALSHA", &self.script_hashes[1], b"1", key, owner, lease]);
            }
        }
    }

    pub fn is_grant(&self, answer: Answer) -> bool {
        (answer == Answer::Null) == (self.kind == Kind::RedissonStyle)
    }

    pub fn is_release(&self, answer: Answer) -> bool {
        let replies_depth = self.kind.is_dlock() || self.kind == Kind::RedissonStyle;
        answer == Answer::Int(if replies_depth { 0 } else { 1 })
    }
}
