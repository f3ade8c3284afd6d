//! The peer's side of the AMQP 0-9-1 rows.

use std::collections::BTreeMap;
use std::io::Write;

use harewire_client::codec::amqp::{Method, ServerConnection, ServerEvent, basic, confirm};

use super::NOW;
use crate::job::{Job, Result};
use crate::prepared;
use crate::row::Row;
use crate::wire::Wire;

/// Serves one connection to its end, and returns how many of the row's publishes, acks, calls or
/// logins it had.
pub(super) fn serve(job: &Job, mut wire: Wire) -> Result<u64> {
    let mut server = ServerConnection::new(Default::default(), NOW);
    let (mut received, mut consumers, mut confirms) = (0, Vec::new(), BTreeMap::new());
    loop {
        if wire.read().is_err() {
            // bunny-rs hangs up without waiting for its close to be written.
            return Ok(received);
        }
        let (mut input, mut is_closed) = (wire.unread(), false);
        while let Some(event) = server.handle_input(&mut input, NOW)? {
            match event {
                ServerEvent::Publish { message, number, .. } => {
                    let (method, properties) = prepared::heading(job, received);
                    // Some clients reorder headers.
                    if message.body_size() != job.body(received).len()
                        || message.method() != method
                        || message.properties().as_bytes().len() != properties.as_bytes().len()
                    {
                        return Err(format!("it was sent {message:?}").into());
                    }
                    received += 1;
                    match number {
                        Some(delivery_tag) if job.row == Row::F10 => {
                            server.send(
                                message.channel(),
                                basic::Ack { delivery_tag, multiple: false },
                            )?;
                        }
                        Some(number) => _ = confirms.insert(message.channel(), number),
                        None => {}
                    }
                }
                ServerEvent::Login(_) => server.accept(NOW)?,
                ServerEvent::Open { .. } => {
                    received += u64::from(job.row == Row::F12);
                    server.accept(NOW)?;
                }
                ServerEvent::Request { channel, method, .. } => {
                    received +=
                        u64::from(matches!(method, Method::BasicQos(_) | Method::BasicAck(_)));
                    consumers.extend(matches!(method, Method::BasicConsume(_)).then_some(channel));
                    if method.expects_reply() {
                        server.send(channel, answer(method)?)?;
                    }
                }
                ServerEvent::Closing(reason) => return Err(format!("{reason:?}").into()),
                ServerEvent::Closed => is_closed = true,
                _ => {}
            }
        }
        wire.keep(input.len());
        while let Some((channel, delivery_tag)) = confirms.pop_first() {
            server.send(channel, basic::Ack { delivery_tag, multiple: true })?;
        }
        server.output().write_to(&mut wire.socket)?;
        if is_closed {
            return Ok(received);
        }
        if consumers.len() as u64 == job.row.tasks() {
            let block = prepared::deliveries(job, &std::mem::take(&mut consumers))?;
            // amqp-client loses the deliveries that come directly behind `consume-ok`.
            std::thread::sleep(std::time::Duration::from_millis(20));
            let mut blocks = 0..job.messages / job.row.block();
            if job.row == Row::F9 {
                // Acks have to be read meanwhile.
                let mut socket = wire.tcp.try_clone()?;
                std::thread::spawn(move || blocks.try_for_each(|_| socket.write_all(&block)));
            } else {
                blocks.try_for_each(|_| wire.socket.write_all(&block))?;
            }
        }
    }
}

fn answer(request: Method<'_>) -> Result<Method<'_>> {
    Ok(match request {
        Method::BasicQos(_) => basic::QosOk {}.into(),
        Method::ConfirmSelect(_) => confirm::SelectOk {}.into(),
        Method::BasicConsume(basic::Consume { consumer_tag, .. }) => {
            basic::ConsumeOk { consumer_tag }.into()
        }
        Method::BasicCancel(basic::Cancel { consumer_tag, .. }) => {
            basic::CancelOk { consumer_tag }.into()
        }
        _ => return Err(format!("it has no answer to {}", request.name()).into()),
    })
}
