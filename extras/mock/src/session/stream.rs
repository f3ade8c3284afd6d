//! The events of a Stream connection, and where each command goes.

use std::time::Duration;

use harewire_codec::stream::{
    CloseReason, Frame, MapBuf, OwnedFrame, ResponseCode, ServerConnection, ServerEvent,
    ServerOptions, command,
};

use super::PATIENCE;
use crate::ids::{ConnectionId, Endpoint};
use crate::link::{Held, Phase};
use crate::login::{MECHANISMS, SERVER_PROPERTIES};
use crate::state::State;
use crate::stream::End;

pub(super) fn server(host: &str, port: u16) -> ServerConnection {
    let (mut options, port) = (ServerOptions::default(), port.to_string());
    options.server_properties =
        MapBuf::from_items(SERVER_PROPERTIES).expect("short names fit a map");
    options.connection_properties =
        MapBuf::from_items([("advertised_host", host), ("advertised_port", &port)])
            .expect("the host was checked at the start");
    options.mechanisms = MECHANISMS.map(Into::into).into();
    // RabbitMQ 4.2.5 holds a client to no frame maximum, before the login or after it. Tokens make
    // the largest real logins, at a few KiB.
    options.enforce_frame_max = false;
    options.login_frame_size = 64 * 1024;
    options.login_timeout = PATIENCE;
    ServerConnection::new(options, Duration::ZERO)
}

impl State {
    pub(super) fn handle_stream(
        &mut self,
        id: ConnectionId,
        event: ServerEvent<'_>,
        now: Duration,
    ) {
        match event {
            ServerEvent::Login(login) if self.options.login.admits(&login) => {
                self.link(id).on_stream(|wire| wire.accept(now));
            }
            ServerEvent::Login(_) => {
                self.end(id, End::Close(ResponseCode::AUTHENTICATION_FAILURE, String::new()));
            }
            ServerEvent::Open { virtual_host, .. }
                if virtual_host == self.options.login.virtual_host =>
            {
                self.link(id).on_stream(|wire| wire.accept(now));
                self.link(id).enter(Phase::Open);
            }
            ServerEvent::Open { .. } => {
                self.end(id, End::Close(ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE, String::new()));
            }
            ServerEvent::Publish { publish, .. } if self.publishers_blocked => {
                match OwnedFrame::try_from(Frame::from(publish)) {
                    Ok(frame) => self.link(id).held = Some(Held::Stream(Box::new(frame))),
                    Err(_) => self.end(id, End::Silently),
                }
            }
            ServerEvent::Publish { publish, .. } => self.handle_command(id, publish.into()),
            ServerEvent::Request { command, .. } => self.handle_command(id, command),
            ServerEvent::Closing(_) => self.disconnect(id, Phase::Closing),
            _ => self.disconnect(id, Phase::Ending),
        }
    }

    pub(super) fn handle_command(&mut self, id: ConnectionId, frame: Frame<'_>) {
        if let Err(end) = self.execute(id, frame) {
            self.end(id, end);
        }
    }

    fn end(&mut self, id: ConnectionId, end: End) {
        let End::Close(code, text) = end else { return self.disconnect(id, Phase::Ending) };
        self.link(id).on_stream(|wire| wire.close(&CloseReason::new(code, text)));
        self.disconnect(id, Phase::Closing);
    }

    fn execute(&mut self, id: ConnectionId, frame: Frame<'_>) -> Result<(), End> {
        let correlation_id = frame.correlation_id().unwrap_or(0);
        let at = |number| Endpoint { connection: id, number };
        // Sends the response of that name with the outcome's code, and its value in `field`.
        macro_rules! respond {
            ($response:ident, $outcome:expr $(, $field:ident)?) => {{
                let outcome: Result<_, ResponseCode> = $outcome;
                self.link(id).send_command(command::$response {
                    correlation_id,
                    response_code: outcome.err().unwrap_or_default(),
                    $($field: outcome.unwrap_or_default(),)?
                })
            }};
        }
        match frame {
            Frame::Create(m) => {
                respond!(CreateResponse, self.create_stream(m.stream, m.arguments)?)
            }
            Frame::Delete(m) => respond!(DeleteResponse, self.delete_stream(m.stream)),
            Frame::Metadata(m) => self.send_metadata(id, m)?,
            Frame::StreamStats(m) => self.send_stats(id, m)?,
            Frame::CreateSuperStream(m) => {
                respond!(CreateSuperStreamResponse, self.create_super_stream(m)?);
            }
            Frame::DeleteSuperStream(m) => {
                respond!(DeleteSuperStreamResponse, self.delete_super_stream(m.super_stream));
            }
            Frame::Partitions(m) => self.send_partitions(id, m)?,
            Frame::Route(m) => self.send_route(id, m)?,

            Frame::DeclarePublisher(m) => {
                respond!(DeclarePublisherResponse, self.declare_publisher(at(m.publisher_id), m));
            }
            Frame::DeletePublisher(m) => {
                respond!(DeletePublisherResponse, self.delete_publisher(at(m.publisher_id)));
            }
            Frame::Publish(m) => self.publish(at(m.publisher_id()), m)?,
            Frame::QueryPublisherSequence(m) => {
                respond!(QueryPublisherSequenceResponse, self.query_sequence(m), sequence);
            }

            Frame::Subscribe(m) => {
                let endpoint = at(m.subscription_id());
                let outcome = self.subscribe(endpoint, m)?;
                respond!(SubscribeResponse, outcome);
                if outcome.is_ok() {
                    self.join_group(endpoint, m.properties().unwrap_or_default());
                }
            }
            Frame::Unsubscribe(m) => {
                respond!(UnsubscribeResponse, self.unsubscribe(at(m.subscription_id)));
            }
            Frame::Credit(m) => self.add_credit(at(m.subscription_id), m.credit),
            Frame::ConsumerUpdateResponse(m) => self.handle_update_response(id, m),
            Frame::StoreOffset(m) => self.store_offset(m)?,
            Frame::QueryOffset(m) => respond!(QueryOffsetResponse, self.query_offset(m), offset),
            _ => return Err(End::unknown_frame()),
        }
        Ok(())
    }
}
