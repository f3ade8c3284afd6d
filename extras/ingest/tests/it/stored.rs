//! What a table leaves on the broker, where every later release must find it.

use harewire_client::codec::amqp::{TableBuf, exchange, queue};
use harewire_ingest::Reader;

use crate::support::{Client, name, table};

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
            ("routing_key_list", if exchange_type.is_empty() { "" } else { "#" }),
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
async fn the_exchanges_of_the_routes_never_change() {
    let plain = table(&[]);
    let listed = table(&[("exchange_type", "topic"), ("routing_key_list", "b,a")]);
    for (settings, last, kind, alternate) in [
        (&plain, "direct", "direct", Some("rest")),
        (&plain, "rest", "fanout", None),
        (&listed, "keys", "fanout", Some("587e57826f60363e")),
    ] {
        Reader::open(settings).await.unwrap();
        let (channel, exchange) = (Client::new(settings).await.channel, name(settings, last));
        let mut arguments = TableBuf::new();
        if let Some(last) = alternate {
            arguments.push("alternate-exchange", name(settings, last).as_str()).unwrap();
        }
        for passive in [true, false] {
            let (exchange, kind, arguments) =
                (exchange.as_str().into(), kind.into(), arguments.view());
            let declare = exchange::Declare {
                exchange,
                kind,
                passive,
                durable: true,
                arguments,
                ..Default::default()
            };
            channel.call(declare).await.unwrap();
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_longest_name_that_a_release_took_still_opens() {
    for (kind, list) in [("", ""), ("topic", "#")] {
        let mut settings = table(&[("exchange_type", kind), ("routing_key_list", list)]);
        settings.table += &"t".repeat(255 - name(&settings, "shards").len());
        Reader::open(&settings).await.unwrap();
    }
}
