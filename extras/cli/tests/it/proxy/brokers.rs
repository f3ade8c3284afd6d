//! Real clients and brokers on either side.

use std::collections::BTreeSet;

use harewire_client::amqp;
use harewire_client::codec::Credentials;
use harewire_client::codec::amqp::{Properties, basic, queue};
use harewire_client::codec::stream::{MapBuf, StringsBuf, command};
use harewire_client::stream::Connection;
use harewire_testbed::{Cluster, shared, unique_name};

use super::support::Proxy;
use crate::support::harewire;

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_plain_client_logs_in_over_tls_with_the_proxys_certificate() {
    let tls = shared().tls();
    let [ca, chain, key] = [&tls.ca, &tls.client_cert, &tls.client_key].map(|path| path.display());
    let upstream =
        format!("amqps://{}?cacertfile={ca}&certfile={chain}&keyfile={key}", tls.amqp_addr);
    let mut proxy = Proxy::start(&upstream, &[]);
    let mut options: amqp::Options = proxy.uri.parse().unwrap();
    options.handshake.credentials = Credentials::external();

    let (connection, mut events) = amqp::Connection::connect(&options).await.unwrap();
    let channel = connection.open_channel().await.unwrap();
    let declare = queue::Declare { exclusive: true, ..Default::default() };
    let declared = channel.call(declare).await.unwrap();
    let (queue, body) = (declared.view().queue, vec![7; 8 << 20]);
    let publish = basic::Publish { routing_key: queue, ..Default::default() };
    channel.publish(publish, Properties::EMPTY, &body).await.unwrap();
    channel.call(basic::Consume { queue, no_ack: true, ..Default::default() }).await.unwrap();
    let Some(amqp::Event::Delivery(delivery)) = events.next().await else { panic!("no delivery") };
    assert!(*delivery.body() == body);
    connection.close().await.unwrap();

    proxy.await_output("connection.close-ok");
    proxy.stop().clean().shows("mechanism=\"EXTERNAL\"").shows("body_size=8388608");
}

#[test]
#[ignore = "needs a broker"]
fn the_records_of_a_stream_are_read_inside_tls() {
    let (tls, stream) = (shared().tls(), unique_name("proxy"));
    let upstream = format!("{}?cacertfile={}", tls.stream_uri(), tls.ca.display());
    let proxy = Proxy::start(&upstream, &["--messages", "--color", "always"]);
    harewire(&["produce", &proxy.uri, &stream, "--create", "--compression", "zstd"], b"inside\n")
        .clean();
    harewire(&["consume", &proxy.uri, &stream, "--count", "1"], b"").clean().shows("inside");

    let run = proxy.stop().shows("\x1b[").shows("offset 0");
    assert!(
        run.stdout.matches("\"inside\"").count() == 2 && !run.stderr.contains("error"),
        "{run:?}"
    );
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_clients_of_a_cluster_stay_on_the_proxy() {
    let cluster = Cluster::three_nodes().start();
    let nodes: BTreeSet<_> =
        cluster.nodes().iter().map(|it| it.stream_addr().to_string()).collect();
    let mut proxy = Proxy::start(&cluster.node(0).stream_uri(), &["--summary", "--json"]);
    proxy.read_output();

    // Each node leads one stream, so a client that is given node 0 has to find the others.
    let streams = ["led-by-0", "led-by-1", "led-by-2"];
    let arguments = MapBuf::new().with(("queue-leader-locator", "client-local")).unwrap();
    for (node, stream) in cluster.nodes().iter().zip(streams) {
        let (direct, _) = Connection::connect(&node.stream_uri().parse().unwrap()).await.unwrap();
        let (stream, arguments) = (stream.into(), arguments.view());
        direct.call(command::Create { stream, arguments, ..Default::default() }).await.unwrap();
    }
    for stream in streams {
        harewire(&["produce", &proxy.uri, stream], b"a\nb\n").clean();
        let consumed = harewire(&["consume", &proxy.uri, stream, "--count", "2"], b"").clean();
        assert_eq!(consumed.stdout, "a\nb\n");
    }

    // A client behind a load balancer checks that the node it has reached is the one it was told of.
    let (connection, _) = Connection::connect(&proxy.uri.parse().unwrap()).await.unwrap();
    let names = StringsBuf::from_items(streams).unwrap();
    let metadata = command::Metadata { streams: names.view(), ..Default::default() };
    let metadata = connection.call(metadata).await.unwrap();
    assert_eq!(metadata.view().brokers.len(), 3);
    for broker in metadata.view().brokers.iter() {
        let address = format!("{}:{}", broker.host, broker.port);
        assert!(!nodes.contains(&address), "{address}");
        let options = format!("rabbitmq-stream://{address}").parse().unwrap();
        let (connection, _) = Connection::connect(&options).await.unwrap();
        let told = connection.negotiated().connection_properties.view();
        assert_eq!(told.get("advertised_port").unwrap(), &broker.port.to_string());
    }

    let (mut published_to, mut delivered) = (BTreeSet::new(), 0);
    for connection in proxy.stop().json() {
        for kind in connection["kinds"].as_array().unwrap() {
            if kind["name"] == "publish" {
                published_to.insert(connection["server"].as_str().unwrap().to_owned());
            } else if kind["name"] == "deliver" {
                delivered += kind["messages"].as_u64().unwrap();
            }
        }
    }
    assert_eq!((published_to, delivered), (nodes, 6));
}
