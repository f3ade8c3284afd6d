//! The releases of RabbitMQ that the mock imitates.

use std::fmt;

/// The release of RabbitMQ whose behaviour a [`Broker`](crate::Broker) has.
///
/// ```
/// use harewire_mock::{Broker, Version};
///
/// for version in Version::ALL {
///     let broker = Broker::builder().version(version).start()?;
///     println!("RabbitMQ {version} at {}", broker.amqp_uri());
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// RabbitMQ 4.2.5.
    #[default]
    V4_2,
    /// RabbitMQ 4.3.5. It denies deprecated features, and its quorum queues differ in consumer
    /// timeouts, delivery counts and priorities.
    V4_3,
}

impl Version {
    /// Every version, oldest first.
    pub const ALL: [Self; 2] = [Self::V4_2, Self::V4_3];

    /// The server property `version`.
    pub(crate) fn release(self) -> &'static str {
        match self {
            Self::V4_2 => "4.2.5",
            Self::V4_3 => "4.3.5",
        }
    }
}

/// Writes the major and minor version, such as `4.3`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.release().rsplit_once('.').unwrap_or_default().0)
    }
}
