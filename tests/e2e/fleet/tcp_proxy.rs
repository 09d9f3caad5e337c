//! A TCP proxy between a worker and the test's own server, which simulates network partitions.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct TcpProxy {
    pub port: u16,
    is_partitioned: Arc<AtomicBool>,
}

impl TcpProxy {
    pub fn forwarding_to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), is_partitioned: Arc::default() };
        let is_partitioned = proxy.is_partitioned.clone();
        std::thread::spawn(move || {
            for client_stream in listener.incoming().flatten() {
                let Ok(server_stream) = TcpStream::connect(("127.0.0.1", server_port)) else {
                    continue;
                };
                for (source, destination) in [
                    (client_stream.try_clone().unwrap(), server_stream.try_clone().unwrap()),
                    (server_stream, client_stream),
                ] {
                    let is_partitioned = is_partitioned.clone();
                    std::thread::spawn(move || forward_bytes(source, destination, &is_partitioned));
                }
            }
        });
        proxy
    }

    pub fn set_partitioned(&self, is_partitioned: bool) {
        self.is_partitioned.store(is_partitioned, Ordering::SeqCst);
    }
}

/// Silently discards bytes during a partition, and closes a connection that lost any afterwards.
fn forward_bytes(mut source: TcpStream, mut destination: TcpStream, is_partitioned: &AtomicBool) {
    let (mut buffer, mut has_dropped_bytes) = ([0; 4096], false);
    while let Ok(length @ 1..) = source.read(&mut buffer) {
        if is_partitioned.load(Ordering::SeqCst) {
            has_dropped_bytes = true;
        } else if has_dropped_bytes || destination.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = destination.shutdown(Shutdown::Both);
}
