//! Glob patterns, for a key of which only the start is known.

use super::ffi::fits;

/// Whether a key of `length` bytes that begins with `start` can fit `pattern`.
pub fn may_fit(mut pattern: &[u8], start: &[u8], length: usize) -> bool {
    let (mut needed, mut has_star) = (0, false);
    while let Some((element, rest)) = split_element(pattern) {
        pattern = rest;
        if element == b"*" {
            // It can take all the rest of what is known.
            has_star = true;
            continue;
        }
        if !has_star && start.get(needed).is_some_and(|&byte| !fits(element, &[byte])) {
            return false;
        }
        needed += 1;
    }
    needed == length || (has_star && needed < length)
}

/// Splits off a star, or else what matches one byte.
fn split_element(pattern: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = match pattern {
        [b'\\', _, ..] => 2,
        [b'[', ..] => class_length(pattern).unwrap_or(1),
        _ => 1,
    };
    pattern.split_at_checked(length)
}

/// `None` if the bracket is never closed, which makes it an ordinary byte.
fn class_length(pattern: &[u8]) -> Option<usize> {
    let first = if matches!(pattern.get(1), Some(b'!' | b'^')) { 2 } else { 1 };
    let mut at = first;
    loop {
        at += match pattern.get(at..)? {
            [b']', ..] if at > first => return Some(at + 1),
            [b'\\', ..] => 2,
            [b'[', b':', name @ ..] => {
                name.windows(2).position(|it| it == b":]").map_or(1, |n| n + 4)
            }
            _ => 1,
        };
    }
}
