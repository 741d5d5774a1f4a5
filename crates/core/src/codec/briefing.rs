//! A primary's briefing. It goes to replicas only, and is never stored.

use super::Damage;
use super::reader::Reader;
use crate::limits::MAX_DURATION;
use crate::packed::{narrow, widen};
use crate::{Briefing, Name};

const VERSION: u8 = 1;
const KIND: u8 = b'B';

pub fn write_briefing(briefing: &Briefing) -> Vec<u8> {
    let mut out = [&[VERSION, KIND][..], &briefing.history].concat();
    out.extend(briefing.wall_micros.to_le_bytes());
    out.extend(briefing.confirm_replicas.to_le_bytes());
    out.extend(narrow::<5>(briefing.grace_left.min(MAX_DURATION)));
    out.extend(narrow::<5>(briefing.longest_lease));
    let write_text = |out: &mut Vec<u8>, text: &[u8]| {
        out.extend(narrow::<2>(text.len() as u64));
        out.extend(text);
    };
    out.extend(narrow::<4>(briefing.replicas.len() as u64));
    briefing.replicas.iter().for_each(|address| write_text(&mut out, address));
    for (name, left) in &briefing.evicted {
        out.extend(name.get().db.to_le_bytes());
        out.extend(narrow::<5>(*left.min(&MAX_DURATION)));
        write_text(&mut out, name.get().key);
    }
    out
}

pub fn read_briefing(bytes: &[u8]) -> Result<Briefing, Damage> {
    let mut reader = Reader(bytes);
    match reader.bytes()? {
        [VERSION, KIND] => {}
        [_, _] => return Err(Damage::Invalid("kind")),
    }
    let mut briefing = Briefing {
        history: reader.bytes()?,
        wall_micros: widen::<8>(reader.bytes()?),
        confirm_replicas: widen::<8>(reader.bytes()?),
        grace_left: reader.number::<5>("grace", 0..=MAX_DURATION)?,
        longest_lease: reader.number::<5>("lease", 0..=MAX_DURATION)?,
        replicas: Vec::new(),
        evicted: Vec::new(),
    };
    for _ in 0..widen::<4>(reader.bytes()?) {
        briefing.replicas.push(reader.text("address", 0..=u64::MAX)?.into());
    }
    while !reader.0.is_empty() {
        let db = u32::from_le_bytes(reader.bytes()?);
        let left = reader.number::<5>("time left", 0..=MAX_DURATION)?;
        briefing.evicted.push((Name { db, key: reader.text("key", 0..=u64::MAX)? }.into(), left));
    }
    Ok(briefing)
}
