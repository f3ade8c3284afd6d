//! The events of an AMQP 0-9-1 connection.

use std::time::Duration;

use harewire_codec::amqp::{
    Method, ReplyCode, ServerConnection, ServerEvent, ServerOptions, TableBuf, basic, connection,
};

use crate::clients::Channel;
use crate::connection::{BlockedPublish, CLIENT_TIMEOUT, Phase, Publish};
use crate::error::Error;
use crate::ids::{ChannelId, ConnectionId};
use crate::options::{MECHANISMS, server_properties};
use crate::state::State;
use crate::version::Version;

pub(super) fn server(version: Version) -> ServerConnection {
    let mut options = ServerOptions::default();
    let capabilities = options.server_properties.view().get("capabilities").ok().flatten();
    let identity = server_properties(version).map(|(name, value)| (name, value.into()));
    let properties = capabilities.map(|table| ("capabilities", table)).into_iter().chain(identity);
    options.server_properties = TableBuf::from_pairs(properties).expect("short names fit a table");
    options.mechanisms = MECHANISMS.map(Into::into).into();
    options.frame_min = 8192;
    options.login_timeout = CLIENT_TIMEOUT;
    ServerConnection::new(options, Duration::ZERO)
}

impl State {
    pub(super) fn handle_amqp(&mut self, id: ConnectionId, event: ServerEvent<'_>, now: Duration) {
        let at = |number| ChannelId { connection: id, number };
        match event {
            ServerEvent::Login(login) if self.options.login.admits(&login) => {
                self.connection(id).on_amqp(|codec| codec.accept(now));
            }
            ServerEvent::Login(login) => {
                let text = format!("login was refused using the mechanism {}", login.mechanism());
                self.close_connection(id, &Error::new(ReplyCode::ACCESS_REFUSED, text).reason());
            }
            ServerEvent::Open { virtual_host, .. }
                if virtual_host == self.options.login.virtual_host =>
            {
                self.connection(id).on_amqp(|codec| codec.accept(now));
                self.connection(id).enter(Phase::Open);
            }
            ServerEvent::Open { virtual_host, .. } => {
                let text = format!("vhost {virtual_host} not found");
                let reason = Error::new(ReplyCode::NOT_ALLOWED, text).reason();
                let reason = reason.caused_by(connection::CLASS_ID, connection::Open::METHOD_ID);
                self.close_connection(id, &reason);
            }
            ServerEvent::ChannelOpened { channel, .. } => {
                self.channels.insert(at(channel), Channel::default());
            }
            // Secrets in RabbitMQ's internal user database never expire, so it also accepts any
            // update.
            ServerEvent::Request { method: Method::ConnectionUpdateSecret(_), .. } => {
                self.connection(id).send_method(0, connection::UpdateSecretOk {});
            }
            ServerEvent::Request { channel, method, .. } => {
                if let Err(error) = self.handle_method(at(channel), method) {
                    self.refuse(at(channel), &error, method.class_id(), method.method_id());
                }
            }
            ServerEvent::Publish { message, number, .. } if self.publishers_blocked => {
                self.notify_alarm(id, connection::Blocked { reason: "low on memory".into() });
                self.connection(id).blocked_publish =
                    Some(BlockedPublish::Amqp(message.detach(), number));
            }
            ServerEvent::Publish { message, number, .. } => self.take_publish(id, &message, number),
            ServerEvent::ChannelClosed { channel, .. } => self.release_channel(at(channel)),
            ServerEvent::Closing(_) => self.disconnect(id, Phase::Closing),
            _ => self.disconnect(id, Phase::Ending),
        }
    }

    /// Handles the publish that a resource alarm had blocked.
    pub(super) fn release_publish(
        &mut self,
        id: ConnectionId,
        message: &Publish<'_>,
        number: Option<u64>,
    ) {
        self.notify_alarm(id, connection::Unblocked {});
        // A consumer timeout may have closed its channel meanwhile.
        if self.channels.contains_key(&ChannelId { connection: id, number: message.channel() }) {
            self.take_publish(id, message, number);
        }
    }

    fn notify_alarm<'a>(&mut self, id: ConnectionId, method: impl Into<Method<'a>>) {
        let connection = self.connection(id);
        if connection.client_can("connection.blocked") {
            connection.send_method(0, method);
        }
    }

    fn take_publish(&mut self, id: ConnectionId, message: &Publish<'_>, number: Option<u64>) {
        let id = ChannelId { connection: id, number: message.channel() };
        if let Err(error) = self.handle_publish(id, message, number) {
            self.refuse(id, &error, basic::CLASS_ID, basic::Publish::METHOD_ID);
        }
    }

    fn refuse(&mut self, id: ChannelId, error: &Error, class_id: u16, method_id: u16) {
        let reason = error.reason().caused_by(class_id, method_id);
        match error.ends_connection() {
            true => self.close_connection(id.connection, &reason),
            false => self.close_channel(id, &reason),
        }
    }
}
