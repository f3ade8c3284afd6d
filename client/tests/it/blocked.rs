//! A broker of the test's own, with a resource alarm and an operator.

use std::time::Duration;

use harewire_client::ErrorKind;
use harewire_client::amqp::{Connection, Event, Options};
use harewire_client::codec::amqp::{Properties, ReplyCode};
use harewire_testbed::{Alarm, Cluster};

use crate::support::*;

#[tokio::test]
#[ignore = "needs a broker"]
async fn an_alarm_is_visible_and_everything_keeps_its_deadline() {
    let cluster = Cluster::one_node().start();
    let mut options: Options = cluster.node(0).amqp_uri().parse().unwrap();
    let (patient, patient_channel, mut patient_events) = open(&options).await;
    let queue = new_queue(&patient_channel).await;
    options.timeout = Duration::from_secs(3);
    // The short deadline is for what follows, and a busy machine may miss it here.
    let (connection, channel, mut events) = loop {
        let (connection, events) = Connection::connect(&options).await.unwrap();
        match connection.open_channel().await {
            Ok(channel) => break (connection, channel, events),
            Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
        }
    };

    cluster.raise_alarm(0, Alarm::Memory);
    put(&channel, &queue, "trips the block").await;
    put(&patient_channel, &queue, "trips the block").await;
    let reason = event!(events, Event::Blocked { reason, .. } => reason);
    assert_eq!(
        (&*reason, connection.blocked().as_deref()),
        ("low on memory", Some("low on memory"))
    );
    event!(patient_events, Event::Blocked { .. } => ());

    let publishing = async {
        let body = vec![0; 1 << 20];
        for _ in 0..100 {
            channel.publish(to(&queue), Properties::EMPTY, &body).await?;
        }
        Ok(())
    };
    let published: Result<(), harewire_client::Error> = publishing.await;
    let declared = channel.call(inspect(&queue)).await.map(drop);
    let (channel_closed, closed) = tokio::join!(biased; channel.close(), connection.close());
    for outcome in [published, declared, channel_closed, closed] {
        let error = outcome.unwrap_err();
        assert!(
            error.kind() == ErrorKind::TimedOut && error.to_string().contains("(low on memory)"),
            "{error}"
        );
    }

    cluster.clear_alarm(0, Alarm::Memory);
    event!(patient_events, Event::Unblocked => ());
    assert_eq!(patient.blocked(), None);
    patient_channel.call(inspect(&queue)).await.unwrap();

    cluster.node(0).ctl(&["close_all_connections", "for maintenance"]);
    let cause = patient.closed().await;
    assert_eq!(cause.reply_code(), Some(ReplyCode::CONNECTION_FORCED));
    assert!(cause.broker_text().unwrap().contains("for maintenance"), "{cause}");
}
