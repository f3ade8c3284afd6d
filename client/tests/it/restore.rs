//! Restoring a topology on a new connection.

use harewire_client::amqp::{Channel, Connection};
use harewire_client::codec::amqp::{
    Method, Properties, ReplyCode, Topology, basic, exchange, queue,
};
use harewire_testbed::unique_name;

use crate::support::{amqp_options, from, inspect, new_queue, open, put};

async fn record(
    channel: &Channel,
    topology: &mut Topology,
    request: impl Into<Method<'_>>,
) -> String {
    let request: Method<'_> = request.into();
    let reply = channel.call(request).await.unwrap();
    topology.record(channel.id(), request, Some(reply.view()));
    match reply.view() {
        Method::QueueDeclareOk(declared) => declared.queue.to_string(),
        _ => String::new(),
    }
}

fn bind<'a>(queue: &'a str, exchange: &'a str) -> queue::Bind<'a> {
    queue::Bind { queue: queue.into(), exchange: exchange.into(), ..Default::default() }
}

#[tokio::test]
async fn a_durable_server_named_queue_is_reused_until_it_is_gone() {
    let ((connection, channel, _), mut topology) = (open(&amqp_options()).await, Topology::new());
    let name =
        record(&channel, &mut topology, queue::Declare { durable: true, ..Default::default() })
            .await;
    put(&channel, &name, "kept").await;
    topology.record(
        channel.id(),
        basic::Consume { consumer_tag: "mine".into(), ..from(&name) },
        None,
    );
    channel.close().await.unwrap();
    connection.close().await.unwrap();

    let (connection, channel, _) = open(&amqp_options()).await;
    let mut restored = connection.restore(&mut topology).await.unwrap();
    assert_eq!(restored.consumers[0].next().await.unwrap().unwrap().body()[..], *b"kept");
    assert_eq!(restored.consumers[0].tag(), "mine");
    assert_eq!(Vec::from_iter(topology.channels()), [restored.consumers[0].channel().id()]);
    assert_eq!(topology.take_renamed(), []);

    channel
        .call(queue::Delete { queue: name.as_str().into(), ..Default::default() })
        .await
        .unwrap();
    connection.redeclare(&mut topology).await.unwrap();
    let [renamed] = &topology.take_renamed()[..] else { panic!("one queue is replaced") };
    assert_eq!(renamed.old, name);
    channel
        .call(queue::Delete { queue: renamed.new.as_ref(), ..Default::default() })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_refused_binding_is_reported_after_the_others_are_made() {
    let ((connection, channel, _), mut topology) = (open(&amqp_options()).await, Topology::new());
    let (name, exchange) = (new_queue(&channel).await, unique_name("restore"));
    let declare = exchange::Declare {
        exchange: exchange.as_str().into(),
        kind: "fanout".into(),
        ..Default::default()
    };
    topology.record(1, declare, None);
    topology.record(1, bind(&name, &unique_name("missing")), None);
    topology.record(1, bind(&name, &exchange), None);
    let error = connection.restore(&mut topology).await.unwrap_err();
    assert_eq!(error.reply_code(), Some(ReplyCode::NOT_FOUND));
    let publish = basic::Publish { exchange: exchange.as_str().into(), ..Default::default() };
    channel.publish(publish, Properties::EMPTY, b"routed").await.unwrap();
    while channel.call(inspect(&name)).await.unwrap().view().message_count == 0 {}
}

/// The broker deletes the exchange with the old connection's queue, at some point in the replay.
#[tokio::test]
async fn an_auto_delete_exchange_is_restored_while_the_old_connection_dies() {
    let (exchange, mut topology) = (unique_name("restore"), Topology::new());
    let (mut old, channel, _) = open(&amqp_options()).await;
    let (kind, name) = ("fanout".into(), exchange.as_str().into());
    let declare =
        exchange::Declare { exchange: name, kind, auto_delete: true, ..Default::default() };
    record(&channel, &mut topology, declare).await;
    let queue =
        record(&channel, &mut topology, queue::Declare { exclusive: true, ..Default::default() })
            .await;
    record(&channel, &mut topology, bind(&queue, &exchange)).await;
    for _ in 0..40 {
        let (new, _) = Connection::connect(&amqp_options()).await.unwrap();
        let (restored, closed) = tokio::join!(new.restore(&mut topology), old.close());
        closed.and(restored.map(drop)).unwrap();
        old = new;
    }
}
