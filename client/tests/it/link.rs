//! The single-owner connection, blocking and on tokio.

use std::time::Duration;

use harewire_client::codec::amqp::{ClientEvent, Frames, Properties, ReplyCode, basic, queue};
use harewire_client::codec::stream::{self as s, OffsetSpec, command};
use harewire_client::{Error, ErrorKind, amqp, stream};
use harewire_testbed::{Direction, Relay, unique_name, wait_until};

use crate::support::*;

fn relayed() -> (Relay, amqp::Options) {
    let relay = Relay::to(amqp_addr());
    relay.record();
    let options = relay.amqp_uri().parse().unwrap();
    (relay, options)
}

fn sent(relay: &Relay, name: &str) -> usize {
    let recorded = relay.recorded(Direction::ToServer);
    Frames::new(&recorded[0]).flatten().filter(|frame| frame.name() == name).count()
}

/// Sends itself more than the sockets hold before it reads anything, then takes one event per batch.
fn round_trip(options: &amqp::Options) -> Result<(), Error> {
    let (mut link, name) = (amqp::blocking::Link::connect(options)?, unique_name("link"));
    let (channel, _) = link.connection().open_channel()?;
    let declare =
        queue::Declare { queue: name.as_str().into(), exclusive: true, ..Default::default() };
    link.connection().call(channel, declare)?;
    link.connection().consume(channel, from(&name))?;
    let bodies = Vec::from_iter((0..100u8).map(|index| vec![index; usize::from(index).pow(3) / 3]));
    for body in &bodies {
        link.connection().publish(channel, to(&name), Properties::EMPTY, body)?;
    }
    link.flush()?;

    let mut received = Vec::new();
    while received.len() < bodies.len() {
        let mut batch = link.exchange()?;
        if let Some(ClientEvent::Delivery(delivery)) = batch.next_event()? {
            received.push(delivery.body().into_owned());
            batch.connection().send(channel, delivery.ack())?;
        }
    }
    assert!(received == bodies);
    link.close()
}

#[test]
fn a_blocking_link_carries_messages_of_any_size() {
    let mut options = amqp_options();
    options.host = "localhost".into();
    round_trip(&options).unwrap();
}

#[cfg(feature = "tls")]
#[test]
#[ignore = "needs a broker"]
fn a_blocking_link_works_over_tls() {
    let tls = harewire_testbed::shared().tls();
    round_trip(
        &format!("amqps://{}?cacertfile={}", tls.amqp_addr, tls.ca.display()).parse().unwrap(),
    )
    .unwrap();
}

#[test]
fn a_blocking_link_keeps_its_heartbeats_and_gives_up_on_a_silent_broker() {
    let (relay, mut options) = relayed();
    options.handshake.heartbeat = Some(1);
    let mut link = amqp::blocking::Link::connect(&options).unwrap();
    let mut exchange = || link.exchange()?.next_event().map(|event| assert!(event.is_none()));
    while sent(&relay, "heartbeat") < 2 {
        exchange().unwrap();
    }
    relay.stall(Direction::ToClient);
    let cause = std::iter::repeat_with(&mut exchange).find_map(Result::err).unwrap();
    assert_eq!(
        (cause.kind(), exchange().unwrap_err().kind()),
        (ErrorKind::HeartbeatMissed, cause.kind())
    );
}

#[test]
fn a_blocking_link_times_out_and_notices_a_cut() {
    let (relay, mut options) = relayed();
    options.timeout = Duration::from_millis(200);
    let mut link = amqp::blocking::Link::connect(&options).unwrap();
    assert!(link.exchange_within(Duration::ZERO).unwrap().next_event().unwrap().is_none());

    relay.stall(Direction::ToServer);
    let (channel, _) = link.connection().open_channel().unwrap();
    link.connection()
        .publish(channel, to("nowhere"), Properties::EMPTY, &vec![0; 15 << 20])
        .unwrap();
    let error = link.flush().unwrap_err();
    assert_eq!(error.to_string(), "writing timed out after 200ms: the broker is not reading");
    relay.cut();
    wait_until("the cut is noticed", || {
        link.exchange().is_err_and(|error| error.kind() == ErrorKind::Io)
    });

    let (relay, _) = relayed();
    options.port = relay.addr().port();
    let link = amqp::blocking::Link::connect(&options).unwrap();
    relay.stall(Direction::ToClient);
    assert_eq!(link.close().unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_blocking_link_explains_a_failure_to_connect() {
    let failure =
        |options: &amqp::Options| amqp::blocking::Link::connect(options).unwrap_err().kind();
    let (silent, mut options) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), amqp_options());
    options.handshake.virtual_host = "no-such-host".into();
    assert_eq!(failure(&options), ErrorKind::VirtualHostRefused);
    (options.port, options.connect_timeout) =
        (silent.local_addr().unwrap().port(), Duration::from_millis(500));
    assert_eq!(failure(&options), ErrorKind::NoGreeting);
    drop(silent);
    assert_eq!(failure(&options), ErrorKind::Io);
}

#[test]
fn closing_a_link_reports_what_was_refused_and_dropping_one_closes_it() {
    let publishing = |options, publish| {
        let mut link = amqp::blocking::Link::connect(options).unwrap();
        let (channel, _) = link.connection().open_channel().unwrap();
        link.connection().publish(channel, publish, Properties::EMPTY, "x").unwrap();
        link
    };
    let (direct, (relay, options)) = (amqp_options(), relayed());
    let lost = basic::Publish { exchange: "no-such-exchange".into(), ..Default::default() };
    assert_eq!(
        publishing(&direct, lost).close().unwrap_err().reply_code(),
        Some(ReplyCode::NOT_FOUND)
    );
    let returned = basic::Publish { mandatory: true, ..to("nowhere") };
    assert_eq!(publishing(&direct, returned).close().unwrap_err().kind(), ErrorKind::Returned);

    drop(publishing(&options, to("nowhere")));
    assert_eq!((sent(&relay, "content-body"), sent(&relay, "connection.close")), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tokio_link_speaks_the_stream_protocol_and_can_be_cancelled() {
    let task = tokio::spawn(async {
        let (mut link, name) =
            (stream::Link::connect(&stream_options()).await?, unique_name("link"));
        let (connection, stream) = (link.connection(), name.as_str().into());
        connection.call(command::Create { stream, ..Default::default() })?;
        connection.call(command::DeclarePublisher { stream, ..Default::default() })?;
        connection.call(command::Subscribe::new(0, stream, OffsetSpec::First, 1))?;
        connection
            .publish(0, |frames| (1..=1000).try_for_each(|id| frames.push(id, [7; 2000])))??;
        let (mut confirmed, mut delivered) = (0, 0);
        while (confirmed, delivered) != (1000, 1000) {
            let Ok(batch) = tokio::time::timeout(Duration::from_micros(1), link.exchange()).await
            else {
                continue;
            };
            let mut batch = batch?;
            while let Some(event) = batch.next_event()? {
                match event {
                    s::ClientEvent::Confirm { confirm, .. } => {
                        confirmed += confirm.publishing_ids.len()
                    }
                    s::ClientEvent::Delivery { deliver, .. } => {
                        let mut scratch = s::Scratch::new();
                        let mut records = deliver.chunk().records(&mut scratch)?;
                        while records.next_record()?.is_some() {
                            delivered += 1;
                        }
                        tokio::task::yield_now().await;
                        batch.connection().finish_chunk(0);
                    }
                    _ => {}
                }
            }
        }
        link.close().await
    });
    task.await.unwrap().unwrap();
}

#[test]
fn a_link_sends_heartbeats_while_its_events_are_left_unread() {
    let (relay, mut options) = relayed();
    options.handshake.heartbeat = Some(2);
    let mut link = amqp::blocking::Link::connect(&options).unwrap();
    link.connection().open_channel().unwrap();
    wait_until("heartbeats have left", || {
        drop(link.exchange().unwrap());
        sent(&relay, "heartbeat") >= 2
    });
    link.close().unwrap();
}
