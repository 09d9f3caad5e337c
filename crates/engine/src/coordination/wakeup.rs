//! Wakes another runner on this machine with an empty datagram, so that it need not poll.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};

/// A loopback socket on which a runner waits for [`send_wakeup`].
pub struct WakeupSocket(tokio::net::UdpSocket);

impl WakeupSocket {
    pub async fn bind() -> io::Result<Self> {
        tokio::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.map(Self)
    }

    pub fn get_port(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    /// Waits for a wakeup, and discards any others that are pending. An error counts as a wakeup.
    pub async fn wait(&self) {
        _ = self.0.recv_from(&mut [0]).await;
        while self.0.try_recv_from(&mut [0]).is_ok() {}
    }
}

/// Wakes the runner that listens on `port`. If that fails, the runner finds the change when it polls.
pub fn send_wakeup(port: u16) {
    let result = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|socket| socket.send_to(&[], (Ipv4Addr::LOCALHOST, port)));
    if let Err(error) = result {
        tracing::debug!(%error, port, "cannot wake a runner");
    }
}
