//! Taking a record apart, field by field.

use super::Damage;
use crate::packed::widen;
use std::ops::RangeInclusive;

pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Damage::CutShort)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn number<const N: usize>(
        &mut self,
        field: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<u64, Damage> {
        Some(widen::<N>(self.bytes()?))
            .filter(|value| range.contains(value))
            .ok_or(Damage::Invalid(field))
    }

    /// Two bytes of length, and then that many.
    pub fn text(
        &mut self,
        field: &'static str,
        lengths: RangeInclusive<u64>,
    ) -> Result<&'a [u8], Damage> {
        let length = self.number::<2>(field, lengths)?;
        self.0.split_off(..length as usize).ok_or(Damage::CutShort)
    }
}
