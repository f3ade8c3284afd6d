//! What RabbitMQ refuses in a frame that the codec accepts.

use harewire_codec::BStr;
use harewire_codec::amqp::{Method, ReplyCode, Table};

use crate::fault::Fault;

/// Checks that names are UTF-8 and that arguments can be read.
pub(super) fn check_method(method: Method<'_>) -> Result<(), Fault> {
    let (names, arguments): (&[&BStr], _) = match method {
        Method::ExchangeDeclare(m) => (&[m.exchange, m.kind], m.arguments),
        Method::ExchangeDelete(m) => (&[m.exchange], Table::EMPTY),
        Method::ExchangeBind(m) => (&[m.destination, m.source, m.routing_key], m.arguments),
        Method::ExchangeUnbind(m) => (&[m.destination, m.source, m.routing_key], m.arguments),
        Method::QueueDeclare(m) => (&[m.queue], m.arguments),
        Method::QueueBind(m) => (&[m.queue, m.exchange, m.routing_key], m.arguments),
        Method::QueueUnbind(m) => (&[m.queue, m.exchange, m.routing_key], m.arguments),
        Method::QueuePurge(m) => (&[m.queue], Table::EMPTY),
        Method::QueueDelete(m) => (&[m.queue], Table::EMPTY),
        Method::BasicConsume(m) => (&[m.queue, m.consumer_tag], m.arguments),
        Method::BasicCancel(m) => (&[m.consumer_tag], Table::EMPTY),
        Method::BasicGet(m) => (&[m.queue], Table::EMPTY),
        _ => return Ok(()),
    };
    if names.iter().any(|name| str::from_utf8(name).is_err()) {
        return Err(Fault::new(ReplyCode::FRAME_ERROR, "malformed UTF-8 in a short string"));
    }
    // This also bounds the depth of every later walk.
    arguments.check_for_broker().map_err(|error| Fault::new(ReplyCode::FRAME_ERROR, error))
}
