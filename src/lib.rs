//! The DLOCK server module.
