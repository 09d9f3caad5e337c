//! Sends notifications to the desktop, a webhook or a command.
//!
//! A webhook's URL is a secret, so no message or log record here contains it.

mod notification;
mod notifier;
mod target;

pub use self::notification::Notification;
pub(super) use self::notification::build_notification;
pub use self::notifier::Notifier;
pub use self::target::NotificationTarget;
