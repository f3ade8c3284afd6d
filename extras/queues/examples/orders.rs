//! An order service: confirmed publishing, three consumers, delayed retries through dead letters, a
//! parking queue, and a clean stop on SIGTERM. Run it with `cargo run --example orders URI`.

use harewire_queues::codec::amqp::{Table, TableBuf};
use harewire_queues::{Message, Outcome, Publisher, Session};
use tokio::signal::unix::{SignalKind, signal};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result {
    let session = Session::connect(&std::env::args().nth(1).ok_or("pass a broker's URI")?).await?;
    let dead_letters = TableBuf::new().with("x-dead-letter-exchange", "")?;
    let to_retry = dead_letters.clone().with("x-dead-letter-routing-key", "orders.retry")?;
    let back = dead_letters.with("x-dead-letter-routing-key", "orders")?;
    session.declare_queue("orders", to_retry.view()).await?;
    session.declare_queue("orders.retry", back.with("x-message-ttl", 500)?.view()).await?;
    session.declare_queue("orders.parked", Table::EMPTY).await?;

    let publisher = session.publisher().open().await?;
    for order in ["tea", "coffee", "unicorn", "cake"] {
        publisher.send(Message::new("", "orders", order)).await?;
    }
    publisher.flush().await?;

    let worker = || work(&session, &publisher);
    tokio::try_join!(worker(), worker(), worker())?;
    publisher.close().await?;
    session.close().await;
    Ok(())
}

async fn work(session: &Session, publisher: &Publisher) -> Result {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut consumer = session.consumer().queue("orders").open().await?;
    loop {
        let order = tokio::select! {
            Some(order) = consumer.next() => order?,
            _ = terminate.recv() => return Ok(consumer.close().await?),
        };
        println!("attempt {}: {}", order.attempt(), order.body());
        let settled = if order.body() != "unicorn" {
            order.ack().await
        } else if order.attempt() < 3 {
            order.reject().await // It waits in `orders.retry`, and comes back.
        } else {
            let copy = Message::new("", "orders.parked", order.body());
            let receipt = publisher.send(copy.properties(order.properties().fields()?)).await?;
            match receipt.outcome().await {
                Outcome::Confirmed => order.ack().await,
                _ => order.reject().await,
            }
        };
        // The connection was lost, and the broker will deliver the order again.
        settled.unwrap_or_else(|stale| eprintln!("{stale}"));
    }
}
