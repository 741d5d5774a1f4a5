//! What each release has stored opens in this build, and its clients work on this build.
//! `make test-release` builds the releases, and names their folder in `DLOCK_RELEASES`.

// The other tests use the rest of these.
#[allow(dead_code)]
#[path = "../failover"]
mod failover {
    pub mod group;
    pub mod hand_overs;
}
#[allow(dead_code)]
#[path = "../clients"]
mod clients {
    pub mod support;
    pub mod rust {
        pub mod steps;
    }
}
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

mod command;
mod helpers;
mod load;
mod packages;
mod releases;
mod storage;
mod upgrade;
