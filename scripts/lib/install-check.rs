//! The new project of `scripts/check-install`: one message through the broker that it is given.

use harewire_client::amqp::Connection;
use harewire_codec::amqp::{basic, queue};
use harewire_queues::{Message, Session};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let uri = std::env::args().nth(1).ok_or("give a broker's URI")?;
    let (connection, _) = Connection::connect(&uri.parse()?).await?;
    let channel = connection.open_channel().await?;
    let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
    let queue = declared.view().queue;

    let publisher = Session::connect(&uri).await?.publisher().open().await?;
    publisher.send(Message::new("", queue, "hello")).await?;
    publisher.close().await?;

    let fetched = channel.call(basic::Get { queue, no_ack: true, ..Default::default() }).await?;
    let message = fetched.into_message().ok_or("the queue is empty")?;
    println!("received {}", std::str::from_utf8(message.body())?);
    Ok(connection.close().await?)
}
