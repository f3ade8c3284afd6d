//! The new project of `scripts/check-install`: one message through the broker that it is given.

use harewire_client::amqp::Connection;
use harewire_codec::amqp::{Properties, basic, queue};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let uri = std::env::args().nth(1).ok_or("give a broker's URI")?;
    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    let channel = connection.open_channel().await?;
    let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
    let queue = declared.view().queue;

    let publish = basic::Publish { routing_key: queue, ..Default::default() };
    channel.publish(publish, Properties::EMPTY, b"hello").await?;
    let fetched = channel.call(basic::Get { queue, no_ack: true, ..Default::default() }).await?;
    let message = fetched.into_message().ok_or("the queue is empty")?;
    println!("received {}", std::str::from_utf8(message.body())?);
    Ok(connection.close().await?)
}
