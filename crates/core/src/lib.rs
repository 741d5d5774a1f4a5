//! The rules of a lock.
