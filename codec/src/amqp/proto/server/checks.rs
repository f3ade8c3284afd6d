//! What RabbitMQ refuses in a method that decodes.

use bstr::BStr;

use crate::Limits;
use crate::amqp::proto::close::blame;
use crate::amqp::{CloseReason, Method, ReplyCode, Side, connection};

/// The violation in a client's `method` on an open channel or an open connection, if there is one
/// (spec/amqp.md, "Framing" and "Values").
pub(super) fn check(method: &Method<'_>, limits: &Limits) -> Option<CloseReason> {
    let names: &[&BStr] = match *method {
        Method::ConnectionUpdateSecret(m) => &[m.reason],
        Method::AccessRequest(m) => &[m.realm],
        Method::ExchangeDeclare(m) => &[m.exchange, m.kind],
        Method::ExchangeDelete(m) => &[m.exchange],
        Method::ExchangeBind(m) => &[m.destination, m.source, m.routing_key],
        Method::ExchangeUnbind(m) => &[m.destination, m.source, m.routing_key],
        Method::QueueDeclare(m) => &[m.queue],
        Method::QueueBind(m) => &[m.queue, m.exchange, m.routing_key],
        Method::QueueUnbind(m) => &[m.queue, m.exchange, m.routing_key],
        Method::QueuePurge(m) => &[m.queue],
        Method::QueueDelete(m) => &[m.queue],
        Method::BasicConsume(m) => &[m.queue, m.consumer_tag],
        Method::BasicCancel(m) => &[m.consumer_tag],
        Method::BasicCancelOk(m) => &[m.consumer_tag],
        Method::BasicCredit(m) => &[m.consumer_tag],
        Method::BasicGet(m) => &[m.queue],
        Method::ChannelCloseOk(_) => return Some(out_of_place(method)),
        _ if method.sender() == Some(Side::Server) || method.class_id() == connection::CLASS_ID => {
            return Some(out_of_place(method));
        }
        _ => &[],
    };
    // RabbitMQ insists on UTF-8 only in methods with no content, so a publish is never checked
    // (spec/amqp.md, "Values").
    if names.iter().any(|name| str::from_utf8(name).is_err()) {
        return Some(blame(ReplyCode::FRAME_ERROR, "malformed UTF-8 in a short string", method));
    }
    Some(blame(ReplyCode::FRAME_ERROR, method.validate(limits).err()?, method))
}

/// The violation in a method that only brokers send, or that belongs to the login.
pub(super) fn out_of_place(method: &Method<'_>) -> CloseReason {
    let is_connection = method.class_id() == connection::CLASS_ID;
    let code = if is_connection { ReplyCode::CHANNEL_ERROR } else { ReplyCode::COMMAND_INVALID };
    blame(code, format_args!("unexpected {}", method.name()), method)
}
