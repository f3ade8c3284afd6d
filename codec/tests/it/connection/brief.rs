//! Frames, events and errors in a few words, so that a test reads like the conversation.
//!
//! Over AMQP 0-9-1 the channel comes first. A code or a body's size comes last.

use harewire_codec::amqp::{self, Method};
use harewire_codec::stream;

pub(super) trait Brief {
    fn brief(&self) -> String;
}

impl Brief for amqp::Frame<'_> {
    fn brief(&self) -> String {
        let detail = match *self {
            Self::Method { method: Method::ChannelClose(close), .. } => close.reply_code.0.into(),
            Self::Method { method: Method::ConnectionClose(close), .. } => {
                close.reply_code.0.into()
            }
            Self::Body { payload, .. } => payload.len(),
            _ => return format!("{} {}", self.channel(), self.name()),
        };
        format!("{} {} {detail}", self.channel(), self.name())
    }
}

impl Brief for amqp::ClientEvent<'_> {
    fn brief(&self) -> String {
        match self {
            Self::Opened => "opened".into(),
            Self::Delivery(m) => format!("{} delivery {}", m.channel(), m.body_size()),
            Self::Returned(m) => format!("{} returned {}", m.channel(), m.body_size()),
            Self::Fetched { message: m, .. } => {
                format!("{} fetched {}", m.channel(), m.body_size())
            }
            Self::Confirm(confirm) => {
                let name = match (&confirm.returned, confirm.ack) {
                    (Some(_), _) => "unroutable",
                    (None, true) => "ack",
                    (None, false) => "nack",
                };
                match confirm.numbers().into_inner() {
                    (first, last) if first == last => format!("{} {name} {last}", confirm.channel),
                    (first, last) => format!("{} {name} {first}..={last}", confirm.channel),
                }
            }
            Self::Oversized { message: m, .. } => {
                format!("{} oversized {}", m.channel(), m.body_size())
            }
            Self::ConsumerEnded { consumer, .. } => {
                format!("{} consumer ended", consumer.channel())
            }
            Self::Reply { channel, reply, .. } => format!("{channel} reply {}", reply.name()),
            Self::Unanswered { channel, .. } => format!("{channel} unanswered"),
            Self::Cancelled { channel, consumer_tag, .. } => {
                format!("{channel} cancelled {consumer_tag}")
            }
            Self::Blocked { reason, .. } => format!("blocked {reason}"),
            Self::Unblocked => "unblocked".into(),
            Self::Method { channel, method, .. } => format!("{channel} method {}", method.name()),
            Self::ChannelClosed { channel, reason: None, .. } => format!("{channel} closed"),
            Self::ChannelClosed { channel, reason: Some(reason), .. } => {
                format!("{channel} closed {}", reason.code.0)
            }
            Self::Closed => "closed".into(),
            _ => format!("{self:?}"),
        }
    }
}

impl Brief for amqp::ServerEvent<'_> {
    fn brief(&self) -> String {
        match self {
            Self::Login(credentials) => format!("login {}", credentials.mechanism()),
            Self::Open { virtual_host, .. } => format!("open {virtual_host}"),
            Self::ChannelOpened { channel, .. } => format!("{channel} opened"),
            Self::ChannelOpenRequested { channel, .. } => format!("{channel} open requested"),
            Self::ChannelCloseRequested { channel, reason, .. } => {
                format!("{channel} close requested {}", reason.code.0)
            }
            Self::CloseRequested(reason) => format!("close requested {}", reason.code.0),
            Self::Request { channel, method, .. } => format!("{channel} request {}", method.name()),
            Self::Publish { message: m, .. } => {
                format!("{} publish {}", m.channel(), m.body_size())
            }
            Self::ChannelClosed { channel, reason, .. } => {
                format!("{channel} closed {}", reason.code.0)
            }
            Self::Closing(reason) => format!("closing {}", reason.code.0),
            Self::Closed => "closed".into(),
            _ => format!("{self:?}"),
        }
    }
}

impl Brief for amqp::ConnectionError {
    fn brief(&self) -> String {
        match self {
            Self::Closed(reason) => format!("error: closed {}", reason.code.0),
            Self::Violation(reason) => format!("error: violation {}", reason.code.0),
            Self::Handshake(error) => format!("error: {error}"),
            _ => format!("error: {self:?}"),
        }
    }
}

impl Brief for stream::Frame<'_> {
    fn brief(&self) -> String {
        match (self, self.response_code()) {
            (Self::Close(close), _) => format!("close {}", close.response_code.0),
            (Self::Credit(credit), _) => format!("credit {}", credit.credit),
            (Self::Deliver(_) | Self::Publish(_), _) => {
                format!("{} v{}", self.name(), self.version())
            }
            (_, Some(code)) => format!("{} {}", self.name(), code.0),
            (_, None) => self.name().into(),
        }
    }
}

impl Brief for stream::ClientEvent<'_> {
    fn brief(&self) -> String {
        match self {
            Self::Opened => "opened".into(),
            Self::Delivery { deliver, .. } => format!("delivery {}", deliver.subscription_id()),
            Self::Confirm { confirm, .. } => {
                format!("confirm {:?}", confirm.publishing_ids.iter().collect::<Vec<_>>())
            }
            Self::PublishError { error, .. } => format!("refused {}", error.errors.len()),
            Self::Response { response, .. } => response.brief(),
            Self::Unanswered { correlation_id, .. } => format!("unanswered {correlation_id}"),
            Self::MetadataUpdate { update, .. } => format!("update {}", update.stream),
            Self::ConsumerUpdate(update) => format!("active {}", update.active),
            Self::CreditResponse(response) => format!("no credit {}", response.response_code.0),
            Self::Command { command, .. } => format!("command {}", command.name()),
            Self::Closed => "closed".into(),
            _ => format!("{self:?}"),
        }
    }
}

impl Brief for stream::ServerEvent<'_> {
    fn brief(&self) -> String {
        match self {
            Self::Login(credentials) => format!("login {}", credentials.mechanism()),
            Self::Open { virtual_host, .. } => format!("open {virtual_host}"),
            Self::Publish { publish, .. } => format!("publish {}", publish.num_entries()),
            Self::Request { command, .. } => format!("request {}", command.name()),
            Self::CloseRequested(reason) => format!("close requested {}", reason.code.0),
            Self::Closing(reason) => format!("closing {}", reason.code.0),
            Self::Closed => "closed".into(),
            _ => format!("{self:?}"),
        }
    }
}

impl Brief for stream::ConnectionError {
    fn brief(&self) -> String {
        match self {
            Self::Closed(reason) => format!("error: closed {}", reason.code.0),
            Self::Violation(reason) => format!("error: violation {}", reason.code.0),
            Self::Handshake(error) => format!("error: {error}"),
            _ => format!("error: {self:?}"),
        }
    }
}
