//! What the server reads into an owner, which is otherwise only bytes.

/// A label follows the first `#`, and a candidate's starts with `leader:`.
const CANDIDATE_LABEL: &[u8] = b"leader:";

/// A candidate for leadership waits and holds for days, and that is no sign of trouble.
pub fn is_candidate(owner: &[u8]) -> bool {
    let label = owner.splitn(2, |&byte| byte == b'#').nth(1);
    label.is_some_and(|label| label.starts_with(CANDIDATE_LABEL))
}
