//! Managing streams, and reaching nodes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use harewire_streams::codec::amqp::{exchange, queue};
use harewire_streams::codec::stream::{MapBuf, ResponseCode, command};
use harewire_streams::{
    Environment, ErrorKind, PartitionState, Start, StreamOptions, Token, client,
};
use harewire_testbed::{Cluster, Direction, Relay, shared, unique_name};
use tokio::task::block_in_place;

use crate::support::*;

#[tokio::test]
#[ignore = "needs a broker"]
async fn streams_are_created_measured_and_deleted() {
    let ((environment, relay), name) = (relayed().await, unique_name("streams"));
    let mut options = StreamOptions::default();
    (options.max_age, options.max_length_bytes) = (Some(Duration::from_secs(3600)), Some(1 << 30));
    options.arguments.insert("of-a-later-broker".into(), "its value".into());
    relay.record();
    assert!(environment.create_stream(&name, &options).await.unwrap());
    passed(&relay, Direction::ToServer, b"of-a-later-broker\0\x09its value").await;
    assert!(!environment.create_stream(&name, &options).await.unwrap());
    let other = environment.create_stream(&name, &StreamOptions::default()).await.unwrap_err();
    assert_eq!(other.response_code(), Some(ResponseCode::PRECONDITION_FAILED));
    if needs(3, 11) {
        assert_eq!(environment.stats(&name).await.unwrap().committed_chunk_id, None);
        write(&environment, &name, 0..5).await;
        write(&environment, &name, 5..9).await;
        let stats = environment.stats(&name).await.unwrap();
        assert_eq!((stats.first_chunk_id, stats.committed_chunk_id), (Some(0), Some(5)));
    }
    assert!(environment.delete_stream(&name).await.unwrap());
    assert!(!environment.delete_stream(&name).await.unwrap());

    let producer = environment.producer().open(&name).await.unwrap_err();
    let consumer = environment.consumer().stream(&name, Start::First).open().await.unwrap_err();
    for error in [producer, consumer, environment.partitions(&name).await.unwrap_err()] {
        assert_eq!((error.kind(), error.stream()), (ErrorKind::StreamNotFound, Some(&*name)));
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn bad_settings_never_reach_the_broker() {
    let (environment, relay) = relayed().await;
    relay.refuse();
    relay.cut();
    let changes: [fn(&mut StreamOptions); 6] = [
        |options| options.arguments = [("max-length-bytes".into(), "1GB".into())].into(),
        |options| options.arguments = [("x-max-age".into(), "1D".into())].into(),
        |options| options.max_age = Some(Duration::from_millis(1500)),
        |options| options.max_length_bytes = Some(0),
        |options| options.filter_size_bytes = Some(15),
        |options| options.max_segment_size_bytes = Some(u64::MAX),
    ];
    let (mut errors, plain) = (Vec::new(), StreamOptions::default());
    for change in changes {
        let mut options = plain.clone();
        change(&mut options);
        errors.push(environment.create_stream("s", &options).await.unwrap_err());
    }
    for name in ["", "amq.s", "a\nb", &"é".repeat(128)] {
        errors.push(environment.create_stream(name, &plain).await.unwrap_err());
    }
    errors.extend([
        environment.create_super_stream("s", 0..0, &plain).await.unwrap_err(),
        environment.create_super_stream("s", ["a", "a"], &plain).await.unwrap_err(),
        environment.deduplicating_producer("").open("s").await.unwrap_err(),
        environment.sub_batch_producer(0, Default::default()).open("s").await.unwrap_err(),
        environment.consumer().open().await.unwrap_err(),
        environment
            .consumer()
            .stream("s", Start::stored_or(Start::First))
            .open()
            .await
            .unwrap_err(),
    ]);
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_dead_seed_is_passed_over_and_a_wrong_password_is_named() {
    let dead = Relay::to(shared().stream_addr());
    dead.refuse();
    let builder = Environment::builder().seed(dead.stream_uri().parse().unwrap());
    builder.seed(shared().stream_uri().parse().unwrap()).connect().await.unwrap();
    assert_eq!(dead.refused(), 1);

    let uri = shared().stream_uri().replace(":guest@", ":hunter2@");
    let builder = Environment::builder().seed(uri.parse().unwrap()).timeout(Duration::MAX);
    assert!(!format!("{builder:?}").contains("hunter2"));
    let error = builder.connect().await.unwrap_err();
    assert_eq!(error.client_error().unwrap().kind(), client::ErrorKind::LoginRefused);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn connections_are_shared_and_end_with_their_last_user() {
    let (environment, relay) = relayed().await;
    let streams = [new_stream(&environment).await, new_stream(&environment).await];
    let (mut producers, mut consumers) = (Vec::new(), Vec::new());
    for stream in &streams {
        producers.push(environment.producer().open(stream).await.unwrap());
        consumers.push(environment.consumer().stream(stream, Start::First).open().await.unwrap());
    }
    assert_eq!(relay.connections(), 3, "one each to query, publish and consume");
    for (producer, consumer) in producers.into_iter().zip(consumers) {
        producer.close().await.unwrap();
        consumer.close().await.unwrap();
    }
    environment.close().await;
    let metrics = tokio::runtime::Handle::current().metrics();
    until("all has ended", async || relay.open_connections() + metrics.num_alive_tasks() == 0)
        .await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn ids_are_reused_and_running_out_opens_a_connection() {
    let (environment, relay) = relayed().await;
    let (busy, quiet) = (new_stream(&environment).await, new_stream(&environment).await);
    write(&environment, &busy, 0..3).await;
    write(&environment, &quiet, 7..8).await;
    let open =
        async |stream| environment.consumer().stream(stream, Start::First).open().await.unwrap();
    let (mut held, before) = (vec![open(&quiet).await], relay.connections());
    for _ in 0..500 {
        // Its chunk is on its way as it leaves.
        drop(open(&busy).await);
        expect(&mut open(&quiet).await, [7]).await;
    }
    assert_eq!(relay.connections(), before);
    for _ in 0..256 {
        held.push(open(&quiet).await);
    }
    assert!((before + 1..=before + 2).contains(&relay.connections()));
    for consumer in &mut held {
        expect(consumer, [7]).await;
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_super_stream_exists_only_with_the_same_partitions() {
    if !needs(3, 13) {
        return;
    }
    let (environment, name, plain) =
        (direct().await, unique_name("streams"), StreamOptions::default());
    let create = async |name: &str, keys| environment.create_super_stream(name, keys, &plain).await;
    assert!(create(&name, 0..3).await.unwrap());
    assert!(!create(&name, 0..3).await.unwrap());

    let (taken, exchange) = (unique_name("streams"), unique_name("streams"));
    environment.create_stream(&format!("{taken}-1"), &plain).await.unwrap();
    let (amqp, _events) =
        client::amqp::Connection::connect(&shared().amqp_uri().parse().unwrap()).await.unwrap();
    let (channel, classic) = (amqp.open_channel().await.unwrap(), unique_name("streams"));
    for name in [&exchange, &classic] {
        let (exchange, kind) = (name.as_str().into(), "direct".into());
        channel.call(exchange::Declare { exchange, kind, ..Default::default() }).await.unwrap();
    }
    let partition = format!("{classic}-0");
    let (queue, routing_key) = (partition.as_str().into(), "0".into());
    channel.call(queue::Declare { queue, durable: true, ..Default::default() }).await.unwrap();
    let bind =
        queue::Bind { queue, exchange: classic.as_str().into(), routing_key, ..Default::default() };
    channel.call(bind).await.unwrap();
    let refuse = async |(name, keys, why): (&String, _, &str)| {
        let error = create(name, keys).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(why), "{error}");
    };
    let cases = [
        (&name, 0..2, "other partitions"),
        (&name, 0..4, "other partitions"),
        (&taken, 0..3, "no super stream"),
        (&exchange, 0..3, "no super stream"),
        (&classic, 0..1, "no super stream"),
    ];
    futures_util::future::join_all(cases.map(refuse)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn a_new_secret_serves_open_and_future_connections() {
    if !needs(3, 13) {
        return;
    }
    let (user, relay) = (unique_name("streams"), Relay::to(shared().stream_addr()));
    let seed = add_user(&user, &relay);
    let (builder, addr) = (Environment::builder().seed(seed.parse().unwrap()), relay.addr());
    let builder = builder.timeout(PATIENCE).map_addresses(move |_| addr.into());
    let (environment, states) = (builder.connect().await.unwrap(), States::default());
    let stream = new_stream(&environment).await;
    let producer = environment.producer().on_state(states.listener()).open(&stream).await.unwrap();
    let consumer = environment.consumer().on_state(states.listener()).stream(&stream, Start::First);
    let mut consumer = consumer.open().await.unwrap();

    shared().ctl(&["change_password", &user, "new"]);
    let error = environment.update_secret("mistyped").await.unwrap_err();
    assert_eq!(error.client_error().unwrap().kind(), client::ErrorKind::LoginRefused);
    relay.record();
    environment.update_secret("new").await.unwrap();
    let has_it = |wire: &&Vec<u8>| wire.windows(4).any(|bytes| bytes == b"\0new");
    assert_eq!(relay.recorded(Direction::ToServer).iter().filter(has_it).count(), 3);
    producer.send(data("0")).await.unwrap();
    producer.flush().await.unwrap();
    expect(&mut consumer, [0]).await;
    assert_eq!(states.setbacks(&stream), 0);

    relay.cut();
    producer.send(data("1")).await.unwrap();
    expect(&mut consumer, [1]).await;
}

/// The Java client sends `queue-leader-locator=balanced` by default, and our earlier releases sent
/// no argument (spec/stream.md, "Creating a stream").
#[tokio::test]
#[ignore = "needs a broker"]
async fn default_creation_agrees_with_other_clients_in_either_order() {
    let (environment, (connection, _)) = (direct().await, raw().await);
    let create = async |name: &str, locator: Option<&str>| {
        let mut arguments = MapBuf::new();
        locator.inspect(|locator| arguments.push(("queue-leader-locator", locator)).unwrap());
        let (stream, arguments) = (name.into(), arguments.view());
        let created = connection.call(command::Create { correlation_id: 0, stream, arguments });
        created.await.err().and_then(|error| error.response_code())
    };
    for locator in [Some("balanced"), None, Some("client-local"), Some("least-leaders")] {
        let name = unique_name("streams");
        assert_eq!(create(&name, locator).await, None);
        assert!(!environment.create_stream(&name, &StreamOptions::default()).await.unwrap());
    }
    let ours = new_stream(&environment).await;
    assert_eq!(create(&ours, Some("balanced")).await, Some(ResponseCode::STREAM_ALREADY_EXISTS));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn a_node_that_advertises_a_closed_port_is_reached_through_its_seed() {
    // Nothing listens on the local port of a connected socket, and nothing else can take it.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = socket.local_addr().unwrap();
    let advertise = format!("stream.advertised_port = {}", closed.port());
    let cluster = block_in_place(|| Cluster::one_node().config(&advertise).start());
    let (relay, states) = (Relay::to(cluster.node(0).stream_addr()), States::default());
    let builder = Environment::builder().seed(relay.stream_uri().parse().unwrap());
    let environment = builder.timeout(PATIENCE).connect().await.unwrap();
    let stream = new_stream(&environment).await;
    let builder = environment.consumer().stream(&stream, Start::First).on_state(states.listener());
    let mut consumer = builder.open().await.unwrap();
    write(&environment, &stream, 0..2).await;
    expect(&mut consumer, 0..2).await;
    assert_eq!((states.node(&stream), states.setbacks(&stream)), (Some(closed.into()), 0));

    // Queries still work, but no new connection gets through the seed.
    relay.refuse();
    let mut opening =
        std::pin::pin!(environment.producer().on_state(states.listener()).open(&stream));
    tokio::select! {
        opened = &mut opening => panic!("{opened:?}"),
        () = until("it has failed", async || states.setbacks(&stream) > 0) => {}
    }
    let state = format!("{:?}", states.last(&stream));
    for words in [&format!("{closed} is the address that this node advertises"), "load_balancer"] {
        assert!(state.contains(words), "{state}");
    }
}

/// Adds a user with the password `old` and every permission, and returns a URI through `relay`.
fn add_user(user: &str, relay: &Relay) -> String {
    let (name, who) = (format!("<<\"{user}\">>"), "<<\"test\">>");
    let add = format!(
        r#"rabbit_auth_backend_internal:add_user({name}, <<"old">>, {who}),
           rabbit_auth_backend_internal:set_permissions({name}, <<"/">>, <<".*">>, <<".*">>, <<".*">>, {who})."#
    );
    shared().ctl(&["eval", &add]);
    relay.stream_uri().replace("guest:guest", &format!("{user}:old"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn tokens_come_from_a_provider_when_they_age_and_when_they_are_refused() {
    let (user, relay) = (unique_name("streams"), Relay::to(shared().stream_addr()));
    let seed = add_user(&user, &relay).replace(":old@", ":unused@");
    let builder = Environment::builder().seed(seed.parse().unwrap()).timeout(PATIENCE);
    let broken = builder.clone().token_provider(|| async { Err("no issuer".into()) });
    assert!(broken.connect().await.unwrap_err().to_string().contains("no issuer"));

    // The first token is short-lived, the second call fails, and later tokens last.
    let issuer = Arc::new(Mutex::new((0, "old")));
    let asked = issuer.clone();
    let builder = builder.token_provider(move || {
        let (calls, secret) = &mut *asked.lock().unwrap();
        *calls += 1;
        std::future::ready(match calls {
            1 => Ok(Token::new(secret, Duration::from_secs(1))),
            2 => Err("busy".into()),
            _ => Ok(Token::new(secret, Duration::MAX)),
        })
    });
    let environment = builder.connect().await.unwrap();
    let stream = new_stream(&environment).await;
    let producer = environment.producer().open(&stream).await.unwrap();
    until("it is renewed", async || issuer.lock().unwrap().0 >= 3).await;

    issuer.lock().unwrap().1 = "new";
    block_in_place(|| shared().ctl(&["change_password", &user, "new"]));
    relay.cut();
    producer.send(data("0")).await.unwrap();
    soon("it is confirmed", producer.close()).await.unwrap();
    drop((producer, environment));
    until("the task has ended", async || Arc::strong_count(&issuer) == 1).await;
}

/// Code 12 also answers a connection limit (spec/stream.md, "A connection's life").
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn a_refused_virtual_host_is_tried_again() {
    let (user, relay) = (unique_name("streams"), Relay::to(shared().stream_addr()));
    let builder = Environment::builder().seed(add_user(&user, &relay).parse().unwrap());
    block_in_place(|| shared().ctl(&["clear_permissions", &user]));
    relay.record();
    let admit = async {
        let is_second = async || relay.recorded(Direction::ToClient).len() > 1;
        until("the first connection has been refused", is_second).await;
        block_in_place(|| shared().ctl(&["set_permissions", &user, ".*", ".*", ".*"]));
    };
    let connect = async { builder.timeout(PATIENCE).connect().await.unwrap() };
    let (environment, states) = (tokio::join!(connect, admit).0, States::default());
    let stream = new_stream(&environment).await;
    block_in_place(|| shared().ctl(&["clear_permissions", &user]));
    let admit = async {
        until("it has been refused", async || states.setbacks(&stream) > 0).await;
        let Some(PartitionState::Recovering { cause, .. }) = states.last(&stream) else { panic!() };
        assert_eq!(cause.client_error().unwrap().kind(), client::ErrorKind::VirtualHostRefused);
        block_in_place(|| shared().ctl(&["set_permissions", &user, ".*", ".*", ".*"]));
    };
    let open = environment.producer().on_state(states.listener()).open(&stream);
    tokio::join!(open, admit).0.unwrap().close().await.unwrap();
}
