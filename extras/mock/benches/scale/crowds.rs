//! Work that must not grow with the number of bindings, consumers or busy connections.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use harewire_codec::amqp::{Frame, Method, TableBuf, basic, queue};
use harewire_mock::Broker;

use crate::Result;
use crate::client::Client;

pub(crate) fn measure(is_measured: bool) -> Result {
    let scaled = |count: u32| if is_measured { count } else { count.div_ceil(100) };

    let publishes = scaled(10_000);
    println!("\n{publishes} publishes, each of which fits one binding:");
    for exchange in ["amq.direct", "amq.topic"] {
        for bindings in [100, 10_000].map(scaled) {
            let time = route(exchange, bindings, publishes)?;
            println!("{exchange:12}{bindings:>6} bindings{time:>12.2?}");
        }
    }

    let deliveries = scaled(100_000);
    println!("\n{deliveries} deliveries, each acknowledged alone, with a prefetch of 1:");
    for kind in ["classic", "quorum"] {
        for consumers in [100, 1000, 10_000].map(scaled) {
            let time = deliver(kind, consumers, deliveries)?;
            println!("{kind:12}{consumers:>6} consumers{time:>11.2?}");
        }
    }

    let (queues, publishes) = (scaled(1500), scaled(2000));
    let wait = connect_in_a_flood(20, queues, publishes)?;
    println!(
        "\nOpening a channel while 20 connections flood a fanout of {queues} queues: {wait:.2?}"
    );
    Ok(())
}

fn declare<'a>(queue: &'a str, arguments: &'a TableBuf) -> queue::Declare<'a> {
    queue::Declare {
        queue: queue.into(),
        durable: true,
        arguments: arguments.view(),
        ..Default::default()
    }
}

fn bind<'a>(queue: &'a str, exchange: &'a str, key: &'a str) -> queue::Bind<'a> {
    queue::Bind {
        queue: queue.into(),
        exchange: exchange.into(),
        routing_key: key.into(),
        ..Default::default()
    }
}

fn route(exchange: &str, bindings: u32, publishes: u32) -> Result<Duration> {
    let (broker, none) = (Broker::start()?, TableBuf::new());
    let mut client = Client::connect(&broker)?;
    client.call(declare("q", &none))?;
    let key = |number: u32| format!("orders.eu.{}.created", number % bindings);
    for number in 0..bindings {
        let pattern = match (exchange, number % 3) {
            ("amq.topic", 1) => format!("orders.*.{number}.#"),
            ("amq.topic", 2) => format!("#.{number}.created"),
            _ => key(number),
        };
        client.call(bind("q", exchange, &pattern))?;
    }
    let start = Instant::now();
    (0..publishes).try_for_each(|number| client.publish(exchange, &key(number)))?;
    let (reply, time) = (client.call(declare("q", &none))?, start.elapsed());
    match reply.view() {
        Frame::Method { method: Method::QueueDeclareOk(ok), .. }
            if ok.message_count == publishes =>
        {
            Ok(time)
        }
        _ => Err(format!("unexpected {reply:?}").into()),
    }
}

fn deliver(kind: &str, consumers: u32, deliveries: u32) -> Result<Duration> {
    let broker = Broker::start()?;
    let (mut client, mut publisher) = (Client::connect(&broker)?, Client::connect(&broker)?);
    let arguments = TableBuf::new().with("x-queue-type", kind)?;
    client.call(declare("q", &arguments))?;
    client.call(basic::Qos { prefetch_count: 1, ..Default::default() })?;
    for _ in 0..consumers {
        client.call(basic::Consume { queue: "q".into(), ..Default::default() })?;
    }
    let start = Instant::now();
    (0..deliveries).try_for_each(|_| publisher.publish("", "q"))?;
    publisher.flush()?;
    for delivery_tag in 1..=deliveries.into() {
        client.receive()?;
        Frame::method(1, basic::Ack { delivery_tag, multiple: false })
            .encode(&mut client.output)?;
    }
    Ok(start.elapsed())
}

fn connect_in_a_flood(floods: usize, queues: u32, publishes: u32) -> Result<Duration> {
    let broker = Broker::start()?;
    let (mut client, short) = (Client::connect(&broker)?, TableBuf::new().with("x-max-length", 1)?);
    for name in (0..queues).map(|number| number.to_string()) {
        client.call(declare(&name, &short))?;
        client.call(bind(&name, "amq.fanout", ""))?;
    }
    client.publish("amq.fanout", "")?;
    let flood = client.output.repeat(publishes as usize);
    let floods = (0..floods).map(|_| Client::connect(&broker)).collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        for Client { socket, .. } in &floods {
            // What is not read by the time the broker stops is never written.
            scope.spawn(|| (&*socket).write_all(&flood));
        }
        while broker.queue("0").is_some_and(|queue| queue.ready.is_empty()) {
            thread::yield_now();
        }
        let start = Instant::now();
        let wait = Client::connect(&broker).map(|_| start.elapsed());
        drop(broker);
        wait
    })
}
