//! Everything that can happen to stored state.

use crate::{Hold, Mode};

/// The rules decide these, and the codec stores them. One function applies them, on the primary,
/// on replicas and from the AOF, so the three cannot drift apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// The hold stands, and any hold that it conflicts with does not.
    Put { mode: Mode, owner: &'a [u8], hold: Hold },
    /// The owner holds nothing.
    End { owner: &'a [u8] },
}
