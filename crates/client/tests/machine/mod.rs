//! The client's state machine against the module's own rules, in virtual time.

mod cases;
mod random;
mod server;
mod world;
