//! What a table leaves on the broker, where every later release must find it.

use harewire_client::codec::amqp::{Table, TableBuf, exchange, queue};
use harewire_ingest::Reader;

use crate::support::{Client, drain, name, table, with};

/// The names and arguments are spelt out here on purpose. Never change them to make this pass.
#[tokio::test]
#[ignore = "needs a broker"]
async fn names_types_and_arguments_never_change() {
    let classic = TableBuf::new().with("x-queue-type", "classic").unwrap();
    let quorum = TableBuf::new().with("x-queue-type", "quorum").unwrap();
    let quorum = quorum.with("x-delivery-limit", 2_147_483_647).unwrap();
    for (exchange_type, public, private, queue_type, arguments) in [
        ("", "fanout", "direct", "classic", &classic),
        ("topic", "topic", "x-consistent-hash", "quorum", &quorum),
    ] {
        let settings = table(&[
            ("table", "db:100%"),
            ("exchange_type", exchange_type),
            ("routing_key_list", "#"),
            ("queue_type", queue_type),
            ("num_queues", "2"),
            ("on_unparsable", "dead_letter"),
        ]);
        Reader::open(&settings).await.unwrap();
        let (channel, x) = (Client::new(&settings).await.channel, &settings.exchange_name);
        // The first round fails if a name is missing, and the second if it is declared otherwise.
        for passive in [true, false] {
            for (name, kind) in
                [(x, public), (&format!("harewire:{x}:db%3A100%25:shards"), private)]
            {
                let (exchange, kind) = (name.as_str().into(), kind.into());
                let declare = exchange::Declare {
                    exchange,
                    kind,
                    passive,
                    durable: true,
                    ..Default::default()
                };
                channel.call(declare).await.unwrap();
            }
            for last in ["1", "2", "dead"] {
                let name = format!("harewire:{x}:db%3A100%25:{last}");
                let (queue, arguments) = (name.as_str().into(), arguments.view());
                let declare = queue::Declare {
                    queue,
                    passive,
                    durable: true,
                    arguments,
                    ..Default::default()
                };
                channel.call(declare).await.unwrap();
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_key_that_left_the_list_stays_in_force_until_it_is_unbound() {
    let before = table(&[("exchange_type", "direct"), ("routing_key_list", "old")]);
    let after = with(&before, &[("routing_key_list", "new")]);
    let (mut client, source) = (Client::new(&before).await, after.exchange_name.as_str());
    Reader::open(&before).await.unwrap();
    Reader::open(&after).await.unwrap();
    client.publish_row(source, "old", Table::EMPTY, 0).await;
    client.publish_row(source, "new", Table::EMPTY, 1).await;
    client.confirmed().await;
    assert_eq!(drain(&after, 2, 1).await, [0, 1]);

    let sharder = name(&after, "shards");
    let unbind = exchange::Unbind {
        destination: sharder.as_str().into(),
        source: source.into(),
        routing_key: "old".into(),
        ..Default::default()
    };
    client.channel.call(unbind).await.unwrap();
    Reader::open(&after).await.unwrap();
    client.publish_row(source, "old", Table::EMPTY, 2).await;
    client.publish_row(source, "new", Table::EMPTY, 3).await;
    client.confirmed().await;
    assert_eq!(drain(&after, 1, 1).await, [3]);
}
