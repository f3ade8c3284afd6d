//! Handling the events and commands of a Stream connection.

use std::time::Duration;

use harewire_codec::stream::{
    CloseReason, Frame, MapBuf, OwnedFrame, ResponseCode, ServerConnection, ServerEvent,
    ServerOptions, command,
};

use crate::connection::{BlockedPublish, CLIENT_TIMEOUT, Phase};
use crate::ids::{ConnectionId, Endpoint};
use crate::options::{MECHANISMS, server_properties};
use crate::state::State;
use crate::stream::Failure;
use crate::version::Version;

pub(super) fn server(version: Version, host: &str, port: u16) -> ServerConnection {
    let (mut options, port) = (ServerOptions::default(), port.to_string());
    options.server_properties =
        MapBuf::from_items(server_properties(version)).expect("short names fit a map");
    options.connection_properties =
        MapBuf::from_items([("advertised_host", host), ("advertised_port", &port)])
            .expect("the host was checked at the start");
    if version >= Version::V4_3 {
        let key = command::ResolveOffsetSpec::KEY;
        let resolve = command::CommandVersions { key, min_version: 1, max_version: 1 };
        options.commands.push(resolve).expect("numbers fit a list");
    }
    options.mechanisms = MECHANISMS.map(Into::into).into();
    // RabbitMQ 4.2.5 holds a client to no frame maximum, before the login or after it. Tokens make
    // the largest real logins, at a few KiB.
    options.enforce_frame_max = false;
    options.login_frame_size = 64 * 1024;
    options.login_timeout = CLIENT_TIMEOUT;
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
                self.connection(id).on_stream(|codec| codec.accept(now));
            }
            ServerEvent::Login(_) => self.close(id, ResponseCode::AUTHENTICATION_FAILURE, ""),
            ServerEvent::Open { virtual_host, .. }
                if virtual_host == self.options.login.virtual_host =>
            {
                self.connection(id).on_stream(|codec| codec.accept(now));
                self.connection(id).enter(Phase::Open);
            }
            ServerEvent::Open { .. } => {
                self.close(id, ResponseCode::VIRTUAL_HOST_ACCESS_FAILURE, "")
            }
            ServerEvent::Publish { publish, .. } if self.publishers_blocked => {
                match OwnedFrame::try_from(Frame::from(publish)) {
                    Ok(frame) => {
                        self.connection(id).blocked_publish =
                            Some(BlockedPublish::Stream(Box::new(frame)))
                    }
                    Err(_) => self.disconnect(id, Phase::Ending),
                }
            }
            ServerEvent::Publish { publish, .. } => self.handle_command(id, publish.into()),
            ServerEvent::Request { command, .. } => self.handle_command(id, command),
            ServerEvent::Closing(_) => self.disconnect(id, Phase::Closing),
            _ => self.disconnect(id, Phase::Ending),
        }
    }

    pub(super) fn handle_command(&mut self, id: ConnectionId, frame: Frame<'_>) {
        match self.execute(id, frame) {
            Ok(()) => {}
            Err(Failure::Refuse(code)) => {
                self.connection(id).on_stream(|codec| codec.refuse(frame, code));
            }
            Err(Failure::Close(code, text)) => self.close(id, code, &text),
            Err(Failure::HangUp) => self.disconnect(id, Phase::Ending),
        }
    }

    fn close(&mut self, id: ConnectionId, code: ResponseCode, text: &str) {
        self.connection(id).on_stream(|codec| codec.close(&CloseReason::new(code, text)));
        self.disconnect(id, Phase::Closing);
    }

    fn execute(&mut self, id: ConnectionId, frame: Frame<'_>) -> Result<(), Failure> {
        let (correlation_id, response_code) =
            (frame.correlation_id().unwrap_or(0), ResponseCode::OK);
        let at = |number| Endpoint { connection: id, number };
        let (names, stats);
        let response: Frame<'_> = match frame {
            Frame::Create(m) => {
                self.create_stream(m.stream, m.arguments)?;
                command::CreateResponse { correlation_id, response_code }.into()
            }
            Frame::Delete(m) => {
                self.delete_stream(m.stream)?;
                command::DeleteResponse { correlation_id, response_code }.into()
            }
            Frame::Metadata(m) => return self.send_metadata(id, m),
            Frame::StreamStats(m) => {
                stats = self.stats(m.stream)?;
                command::StreamStatsResponse { correlation_id, response_code, stats: stats.view() }
                    .into()
            }
            Frame::CreateSuperStream(m) => {
                self.create_super_stream(m)?;
                command::CreateSuperStreamResponse { correlation_id, response_code }.into()
            }
            Frame::DeleteSuperStream(m) => {
                self.delete_super_stream(m.super_stream)?;
                command::DeleteSuperStreamResponse { correlation_id, response_code }.into()
            }
            Frame::Partitions(m) => {
                names = self.partition_names(m.super_stream, None)?;
                let streams = names.view();
                command::PartitionsResponse { correlation_id, streams, ..Default::default() }.into()
            }
            Frame::Route(m) => {
                names = self.partition_names(m.super_stream, Some(m.routing_key))?;
                let streams = names.view();
                command::RouteResponse { correlation_id, streams, ..Default::default() }.into()
            }

            Frame::DeclarePublisher(m) => {
                self.declare_publisher(at(m.publisher_id), m)?;
                command::DeclarePublisherResponse { correlation_id, response_code }.into()
            }
            Frame::DeletePublisher(m) => {
                let publisher = self.publishers.remove(&at(m.publisher_id));
                publisher.ok_or(ResponseCode::PUBLISHER_DOES_NOT_EXIST)?;
                command::DeletePublisherResponse { correlation_id, response_code }.into()
            }
            Frame::Publish(m) => return self.publish(at(m.publisher_id()), m),
            Frame::QueryPublisherSequence(m) => {
                let (_, log) = self.find_stream(m.stream)?;
                let sequence = log.sequences.get(m.reference).copied().unwrap_or(0);
                command::QueryPublisherSequenceResponse { correlation_id, response_code, sequence }
                    .into()
            }

            Frame::Subscribe(m) => {
                let endpoint = at(m.subscription_id());
                self.subscribe(endpoint, m)?;
                // The response has to come before the ConsumerUpdate that joining may cause.
                self.connection(id)
                    .send_command(command::SubscribeResponse { correlation_id, response_code });
                self.join_group(endpoint, m.properties().unwrap_or_default());
                return Ok(());
            }
            Frame::Unsubscribe(m) => {
                self.unsubscribe(at(m.subscription_id))?;
                command::UnsubscribeResponse { correlation_id, response_code }.into()
            }
            Frame::Credit(m) => return Ok(self.add_credit(at(m.subscription_id), m.credit)?),
            Frame::ConsumerUpdateResponse(m) => {
                self.handle_update_response(id, m);
                return Ok(());
            }
            Frame::StoreOffset(m) => return self.store_offset(m),
            Frame::QueryOffset(m) => {
                let (_, log) = self.find_stream(m.stream)?;
                let offset = *log.offsets.get(m.reference).ok_or(ResponseCode::NO_OFFSET)?;
                command::QueryOffsetResponse { correlation_id, response_code, offset }.into()
            }
            Frame::ResolveOffsetSpec(m) if self.options.version >= Version::V4_3 => {
                let offset = self.find_stream(m.stream)?.1.first_chunk_for(m.offset);
                command::ResolveOffsetSpecResponse { correlation_id, offset, ..Default::default() }
                    .into()
            }
            _ => return Err(Failure::Close(ResponseCode::UNKNOWN_FRAME, "unknown frame".into())),
        };
        self.connection(id).send_command(response);
        Ok(())
    }
}
