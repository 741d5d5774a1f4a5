//! Integers in as few bytes as their limits allow, for memory and for the stored format.

/// The low `N` bytes, least significant first.
pub fn narrow<const N: usize>(value: u64) -> [u8; N] {
    debug_assert!(N == 8 || value >> (8 * N) == 0, "{value} does not fit in {N} bytes");
    let mut bytes = [0; N];
    bytes.copy_from_slice(&value.to_le_bytes()[..N]);
    bytes
}

pub fn widen<const N: usize>(bytes: [u8; N]) -> u64 {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(&bytes);
    u64::from_le_bytes(wide)
}
