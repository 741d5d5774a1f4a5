//! True time, and when each thing happens next. Nothing is simulated in between.

pub type Micros = i64;

pub const MS: Micros = 1_000;
pub const SECOND: Micros = 1_000 * MS;
pub const NEVER: Micros = Micros::MAX >> (SLOT_BITS + 1);

const SLOT_BITS: u32 = 6;
const SHARED_SLOTS: usize = 4;

/// What wakes one server.
#[derive(Clone, Copy)]
pub enum Alarm {
    /// The module's timer.
    Timer,
    /// Commands from its primary.
    Stream,
    /// Whatever else its sockets hold.
    Sockets,
    /// The server's work of each second.
    Cron,
    Disk,
}

pub const ALARMS: [Alarm; 5] =
    [Alarm::Timer, Alarm::Stream, Alarm::Sockets, Alarm::Cron, Alarm::Disk];

#[derive(Clone, Copy)]
pub enum Event {
    Client,
    Probe,
    Manager,
    Hello,
    Server(usize, Alarm),
}

impl Event {
    fn slot(self) -> usize {
        match self {
            Self::Client => 0,
            Self::Probe => 1,
            Self::Manager => 2,
            Self::Hello => 3,
            Self::Server(server, alarm) => SHARED_SLOTS + server * ALARMS.len() + alarm as usize,
        }
    }

    fn in_slot(slot: usize) -> Self {
        match slot.checked_sub(SHARED_SLOTS) {
            None => [Self::Client, Self::Probe, Self::Manager, Self::Hello][slot],
            Some(rest) => Self::Server(rest / ALARMS.len(), ALARMS[rest % ALARMS.len()]),
        }
    }
}

/// Each event's time, with its slot in the low bits. There are too few for a heap to pay.
pub struct Agenda(Vec<Micros>);

impl Agenda {
    pub fn new(servers: usize) -> Self {
        Self(vec![NEVER << SLOT_BITS; SHARED_SLOTS + servers * ALARMS.len()])
    }

    /// The event happens by this time.
    pub fn add(&mut self, due: Micros, event: Event) {
        let slot = event.slot();
        self.0[slot] = self.0[slot].min(due.min(NEVER) << SLOT_BITS | slot as Micros);
    }

    pub fn take_by(&mut self, limit: Micros) -> Option<(Micros, Event)> {
        let first = self.0.iter().copied().fold(Micros::MAX, Micros::min);
        let (due, slot) = (first >> SLOT_BITS, first as usize % (1 << SLOT_BITS));
        (due <= limit).then(|| {
            self.0[slot] = NEVER << SLOT_BITS;
            (due, Event::in_slot(slot))
        })
    }
}
