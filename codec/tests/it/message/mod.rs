//! AMQP 1.0 messages.

mod old_sizes;
mod sections;
mod values;
