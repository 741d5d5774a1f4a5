//! Loopback ports that stay ours across a server's restart.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

pub struct Port {
    pub number: u16,
    /// The UDP port of the same number, which tells other test processes to look elsewhere.
    _claim: UdpSocket,
}

impl Port {
    /// Picks from below the ephemeral range, so that no outgoing connection takes it.
    pub fn claim() -> Self {
        crate::wait_for("a free port", || {
            let number = fastrand::u16(10_000..32_000);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        })
    }
}
