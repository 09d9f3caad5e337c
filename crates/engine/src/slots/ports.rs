//! Reserves a range of ports for one task, exclusive among all runners on this machine.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// This range is below the ephemeral ports, which systems assign to outgoing connections.
const CANDIDATE_PORTS: std::ops::Range<u16> = 20_000..32_000;
const PORT_COUNT: u16 = 10;

pub struct PortRange {
    first_port: u16,
    /// Bound to the port after the range, as a lock that is released when this process exits.
    _lock_socket: UdpSocket,
}

impl PortRange {
    pub fn reserve() -> Result<Self> {
        let reserved =
            CANDIDATE_PORTS.step_by(2 * usize::from(PORT_COUNT)).find_map(|first_port| {
                let lock_socket =
                    UdpSocket::bind((Ipv4Addr::LOCALHOST, first_port + PORT_COUNT)).ok()?;
                Some(Self { first_port, _lock_socket: lock_socket }).filter(Self::are_ports_free)
            });
        reserved.with_context(|| {
            format!(
                "cannot find {PORT_COUNT} consecutive free loopback ports in {CANDIDATE_PORTS:?}"
            )
        })
    }

    /// Returns the environment variables that give a command its `slot_number` and first port.
    pub fn get_variables(&self, slot_number: usize) -> [(&'static str, Option<OsString>); 2] {
        [
            ("TICKOFF_SLOT", Some(slot_number.to_string().into())),
            ("TICKOFF_PORT", Some(self.first_port.to_string().into())),
        ]
    }

    fn are_ports_free(&self) -> bool {
        let addresses: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        (self.first_port..self.first_port + PORT_COUNT)
            .all(|port| !addresses.iter().any(|&address| is_in_use((address, port).into())))
    }
}

/// Binds without `SO_REUSEADDR`, which `TcpListener` sets. With that option, macOS permits binding a
/// loopback address while a server listens on the wildcard address.
fn is_in_use(address: SocketAddr) -> bool {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    socket
        .and_then(|socket| socket.bind(address))
        .is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}
