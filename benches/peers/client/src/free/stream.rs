//! The peer's side of the Stream row.

use std::io::Write;

use harewire_client::codec::stream::command::{self, Broker, Stat, StreamMetadata};
use harewire_client::codec::stream::{
    Frame, ListBuf, MapBuf, ServerConnection, ServerEvent, ServerOptions,
};

use super::NOW;
use crate::job::{HOST, Job, PERIOD, Result, TARGET};
use crate::prepared;
use crate::wire::Wire;

/// Serves one connection to its end. It sends chunks without waiting for credit, which would
/// measure the size of a client's window. Nothing is published to it, so it gives a count of 0.
pub(super) fn serve(job: &Job, mut wire: Wire) -> Result<u64> {
    let (mut options, port) = (ServerOptions::default(), job.port.to_string());
    options.connection_properties =
        MapBuf::from_items([("advertised_host", HOST), ("advertised_port", &port)])?;
    let mut server = ServerConnection::new(options, NOW);
    let (mut block, mut unsent) = (Vec::new(), 0..0);
    loop {
        if !unsent.is_empty() {
            prepared::renumber(job, &mut block, unsent.start);
            wire.socket.write_all(&block)?;
            unsent.start += job.row.block();
            wire.read_ready()?;
        } else if wire.read().is_err() {
            // The official client hangs up without a close.
            return Ok(0);
        }
        let mut input = wire.unread();
        while let Some(event) = server.handle_input(&mut input, NOW)? {
            match event {
                ServerEvent::Login(_) | ServerEvent::Open { .. } => server.accept(NOW)?,
                ServerEvent::Request { command, .. } if command.expects_reply() => {
                    if let Frame::Subscribe(subscribe) = command {
                        block = prepared::chunks(job, subscribe.subscription_id())?;
                        unsent = 0..job.messages;
                    }
                    answer(job, command, &mut server)?;
                }
                ServerEvent::Closing(reason) => return Err(format!("{reason:?}").into()),
                _ => {}
            }
        }
        wire.keep(input.len());
        server.output().write_to(&mut wire.socket)?;
    }
}

fn answer(job: &Job, request: Frame<'_>, server: &mut ServerConnection) -> Result {
    let node = Broker { reference: 0, host: HOST.into(), port: job.port.into() };
    let brokers = ListBuf::<Broker<'_>>::from_items([node])?;
    let stream = StreamMetadata { stream: TARGET.into(), ..Default::default() };
    let streams = ListBuf::<StreamMetadata<'_>>::from_items([stream])?;
    let last_chunk = (job.messages - PERIOD) as i64;
    let stats = [("first_chunk_id", 0), ("committed_chunk_id", last_chunk)];
    let stats =
        ListBuf::<Stat<'_>>::from_items(stats.map(|(key, value)| Stat { key: key.into(), value }))?;
    let response: Frame<'_> = match request {
        Frame::Subscribe(_) => command::SubscribeResponse::default().into(),
        Frame::Unsubscribe(_) => command::UnsubscribeResponse::default().into(),
        Frame::StreamStats(_) => {
            command::StreamStatsResponse { stats: stats.view(), ..Default::default() }.into()
        }
        Frame::Metadata(_) => {
            let (brokers, streams) = (brokers.view(), streams.view());
            command::MetadataResponse { correlation_id: 0, brokers, streams }.into()
        }
        _ => return Err(format!("it has no answer to {}", request.name()).into()),
    };
    server.send(response.with_correlation_id(request.correlation_id().unwrap_or_default()))?;
    Ok(())
}
