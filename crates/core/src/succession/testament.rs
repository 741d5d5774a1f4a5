//! The one record for a successor, and its three envelopes: to replicas, to the disk and to the
//! other nodes of a cluster. Each is encoded with Borsh, so a changed field needs a new version.

use crate::codec::Damage;
use crate::{Millis, Token};
use borsh::{BorshDeserialize, BorshSerialize};

/// A replication id. Each promotion starts a new one.
pub type History = [u8; 40];

/// A replica's host and port, as its primary sees them. Several replicas may have the same.
pub type Address = Box<[u8]>;

/// So many bytes into a replication stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct StreamPosition {
    pub history: History,
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Testament {
    pub date_micros: u64,
    /// The token clock at that date.
    pub token: Token,
    /// A hold with this token or a lower one may have been released with no record left.
    pub unproved_token: Token,
    pub grace_left: Millis,
    /// A hold that ends within this time may have ended elsewhere.
    pub doubt_left: Millis,
    /// The database and key of each evicted lock, and for how long it is withheld.
    pub withheld: Vec<(u32, Box<[u8]>, Millis)>,
    /// For how long more names are withheld than it lists.
    pub withholds_more: Millis,
    pub members: Vec<Address>,
    pub sentinels: u32,
    /// The config epoch in which the Sentinels name this server.
    pub epoch: u64,
}

/// A replica cannot talk to its primary, but it can choose where in the stream it acknowledges.
/// To do so at the very start of a heartbeat is to say yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Question {
    HasModule,
    /// No Sentinel watches it.
    IsUnwatched,
    /// It has left this stream, and has run ever since.
    Left(History),
    /// It has left as a replica, with no more than this.
    WasNotAhead(StreamPosition),
    /// It was the primary, and wrote no more than this.
    StoppedAt(StreamPosition),
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Heartbeat {
    pub testament: Testament,
    pub history: History,
    pub failover_grace: Millis,
    pub confirm_replicas: u64,
    /// The replicas that may confirm a hold.
    pub confirmers: Vec<Address>,
    /// For how long the primary goes on promising once a member is silent, if it ever stops.
    pub term: Option<Millis>,
    /// The primary has become idle, and may send no more.
    pub is_last: bool,
    pub question: Question,
}

/// What a restart finds in the server's own data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Data {
    /// Anything may be missing.
    Unsynced,
    /// The same, but the journal has every long hold, so any other in the data was released.
    Journaled,
    SyncedAof,
    /// It was saved at a clean stop, with this many holds.
    Saved(u64),
    /// It came from a primary, which has gone on promising.
    Replicated,
}

/// The state file.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Saved {
    pub testament: Testament,
    /// No ordinary promise is longer.
    pub window: Millis,
    /// No hold in the journal is longer.
    pub longest_lease: Millis,
    /// No token is higher.
    pub ceiling: Token,
    pub data: Data,
    /// The machine's clocks at the testament's date.
    pub boot_id: Vec<u8>,
    pub monotonic_micros: i64,
    pub wall_micros: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Notice {
    pub testament: Testament,
    /// For how long a hold that has left or reached the sender may be on no replica.
    pub moves_left: Millis,
    /// The first and last of each range of slots in its grace that the receiver may not take for
    /// the sender's: those that have left it, and those that a promotion has just given it.
    pub slots: Vec<(u16, u16)>,
    /// The sender has just started, and wants the others' notices.
    pub is_new: bool,
}

/// Between the nodes of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Message {
    Notice(Notice),
    /// Whether the sender still owns slots. It has the sender's monotonic time.
    Ask(i64),
    /// Yes, to the question that had this time.
    Vouch(i64),
    /// The sender is about to claim the slots of its primary.
    Promotion(Notice),
}

/// A version, a checksum and a length, and then the value. More bytes may follow.
pub trait Wire: BorshSerialize + BorshDeserialize {
    fn encode(&self) -> Vec<u8> {
        frame(&borsh::to_vec(self).expect("writing to memory"))
    }

    fn decode(mut bytes: &[u8]) -> Result<Self, Damage> {
        borsh::from_slice(unframe(&mut bytes)?).map_err(|_| Damage::Invalid("field"))
    }
}

impl Wire for Heartbeat {}
impl Wire for Saved {}
impl Wire for Message {}

const VERSION: u8 = 1;

pub(super) fn frame(body: &[u8]) -> Vec<u8> {
    borsh::to_vec(&(VERSION, crc32fast::hash(body), body)).expect("writing to memory")
}

/// Takes one frame off the front.
pub(super) fn unframe<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Damage> {
    match <(u8, u32, u32)>::deserialize(bytes).map_err(|_| Damage::CutShort)? {
        (VERSION, checksum, length) => {
            let body = bytes.split_off(..length as usize).ok_or(Damage::CutShort)?;
            (crc32fast::hash(body) == checksum).then_some(body).ok_or(Damage::Invalid("checksum"))
        }
        _ => Err(Damage::Invalid("version, perhaps of a newer release")),
    }
}
