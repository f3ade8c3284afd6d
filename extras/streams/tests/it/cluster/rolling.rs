//! A named producer that is restarted again and again, each time before the old one has stopped.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use harewire_streams::{DeduplicatingProducer, EnvironmentBuilder, ErrorKind, Outcome};
use tokio::sync::oneshot;

use crate::support::{each_data, log, soon, texts};

pub(super) const STREAM: &str = "rolling";

/// Restarts the producer until `stop` is set. Then every confirmed message must be in the stream,
/// and no message twice.
pub(super) async fn run(builder: EnvironmentBuilder, stop: Arc<AtomicBool>) {
    let (mut running, mut confirmed, mut generation) = (None, Vec::new(), 0);
    while generation < 2 || !stop.load(Relaxed) {
        // A fault may keep it from opening, as it might a real deploy.
        let Ok(environment) = builder.clone().connect().await else { continue };
        let producer = environment.deduplicating_producer("app").confirm_timeout(Duration::MAX);
        let Ok(producer) = producer.open(STREAM).await else { continue };
        let (ready, is_ready) = oneshot::channel();
        let old = running.replace(tokio::spawn(send(producer, generation << 32, ready)));
        soon("the new producer is running", is_ready).await.expect("the new producer has ended");
        if let Some(old) = old {
            confirmed.extend(soon("the old producer ends", old).await.unwrap());
        }
        generation += 1;
    }
    running.unwrap().abort();
    let stored = log(&builder.connect().await.unwrap(), STREAM).await;
    let distinct = HashSet::<_>::from_iter(&stored);
    assert_eq!(distinct.len(), stored.len(), "a message was stored twice");
    assert_eq!(confirmed.iter().find(|text| !distinct.contains(text)), None);
    println!("rolling: {} confirmed over {generation} runs, 0 missing", confirmed.len());
}

/// Sends until a successor ends it, and returns what was confirmed.
async fn send(
    producer: DeduplicatingProducer,
    first: u64,
    ready: oneshot::Sender<()>,
) -> Vec<String> {
    let (mut confirmed, mut ready) = (Vec::new(), Some(ready));
    for first in (first..).step_by(5) {
        let batch = texts(first..first + 5);
        let Ok(receipts) = producer.send_batch(&each_data(&batch)).await else { break };
        for (text, receipt) in batch.into_iter().zip(receipts) {
            confirmed.extend((receipt.outcome().await == Outcome::Confirmed).then_some(text));
        }
        if let Some(ready) = ready.take_if(|_| confirmed.len() >= 100) {
            ready.send(()).ok();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(producer.close().await.unwrap_err().kind(), ErrorKind::Superseded);
    confirmed
}
