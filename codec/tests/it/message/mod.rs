//! AMQP 1.0 messages.

mod sections;
mod values;
