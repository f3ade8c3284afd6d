//! Code that is written against `Produce`, with the real producers and with a stand-in.

use std::sync::Mutex;

use harewire_streams::codec::message::{Publishable, Raw};
use harewire_streams::{Error, ErrorKind, Outcome, Produce, Receipt, Routing, StreamOptions};
use harewire_testbed::unique_name;

use crate::support::*;

/// Sends the numbers from 3 to 6, and before them those from 0 if the producer takes ids.
async fn application(producer: &impl Produce) -> Result<bool, Error> {
    let takes_ids = producer.produce_with_id("k", 10, data("0")).await.is_ok();
    let batch = producer.produce_batch_with_ids("k", &[(11, data("1")), (12, data("2"))]).await;
    assert_eq!(batch.map(|receipts| receipts.len()).ok(), takes_ids.then_some(2));
    producer.flush().await.ok();
    assert_eq!(producer.last_confirmed_id(), takes_ids.then_some(12));
    producer.produce("k", data("3")).await?;
    producer.produce("k", Raw(b"4")).await?;
    assert_eq!(producer.produce_batch("k", &[Raw(b"5"), Raw(b"6")]).await?.len(), 2);
    producer.close().await.map(|()| takes_ids)
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn every_producer_serves_through_the_trait() {
    async fn check(producer: impl Produce, stream: &str, takes_ids: bool) {
        assert_eq!(application(&producer).await.unwrap(), takes_ids);
        let first = if takes_ids { 0 } else { 3 };
        assert_eq!(producer.counters().confirmed, 7 - first);
        assert_eq!(
            producer.produce("k", data("")).await.unwrap_err().kind(),
            ErrorKind::ClosedLocally
        );
        assert_eq!(log(&direct().await, stream).await, texts(first..7));
    }
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    check(environment.producer().open(&stream).await.unwrap(), &stream, false).await;
    let (stream, named) = (new_stream(&environment).await, environment.deduplicating_producer("p"));
    check(named.clone().open(&stream).await.unwrap(), &stream, true).await;
    if needs(3, 13) {
        let name = unique_name("streams");
        environment.create_super_stream(&name, ["k"], &StreamOptions::default()).await.unwrap();
        let producer = named.open_super_stream(&name, Routing::binding_key()).await.unwrap();
        check(producer, &format!("{name}-k"), true).await;
    }
}

#[tokio::test]
async fn an_application_can_bring_a_stand_in() {
    struct Recorder(Mutex<Vec<Vec<u8>>>);
    impl Produce for Recorder {
        async fn produce(&self, _: &str, message: impl Publishable) -> Result<Receipt, Error> {
            let mut record = Vec::new();
            message.encode_payload(&mut record)?;
            self.0.lock().unwrap().push(record);
            Ok(Outcome::Unknown.into())
        }

        async fn flush(&self) -> Result<(), Error> {
            Err(Error::new(ErrorKind::Unconfirmed, "as planned"))
        }
    }
    let recorder = Recorder(Mutex::default());
    assert_eq!(application(&recorder).await.unwrap_err().to_string(), "as planned");
    assert_eq!(*recorder.0.lock().unwrap(), [&b"\0Su\xa0\x013"[..], b"4", b"5", b"6"]);
    assert_eq!(recorder.produce("", data("a")).await.unwrap().outcome().await, Outcome::Unknown);
}

#[tokio::test]
async fn a_stand_in_can_confirm_later() {
    let ((confirmed, settle), (forgotten, forget)) = (Receipt::pending(), Receipt::pending());
    assert_eq!((confirmed.try_outcome(), forgotten.try_outcome()), (None, None));
    settle(Outcome::Confirmed);
    drop(forget);
    assert_eq!(
        (confirmed.outcome().await, forgotten.outcome().await),
        (Outcome::Confirmed, Outcome::Unknown)
    );
}
