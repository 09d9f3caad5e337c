//! Ordered message channels between two processes, over NATS JetStream. This module does not know
//! what the messages mean.

mod channel;
mod config;
mod connection;
mod frames;
mod multiplexer;

pub use self::channel::Channel;
pub use self::config::NatsConfig;
pub use self::connection::NatsConnection;
pub use self::multiplexer::{Multiplexer, SHUTDOWN_TIMEOUT};
