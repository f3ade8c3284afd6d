//! Zero-copy codec for AMQP 0-9-1 and the RabbitMQ Stream protocol.
