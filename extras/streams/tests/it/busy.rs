//! Callers that keep their thread between awaits which are all ready at once.
//!
//! Each goes on until an observer on another thread has seen the effect, so nothing is timed. It
//! fails if it runs out of work first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use futures_util::future::BoxFuture;
use harewire_streams::{Environment, Start};
use harewire_testbed::Direction::ToServer;
use tokio::runtime::{Builder, Runtime};

use crate::support::*;

/// Less than a producer's window, so that no send has to wait.
const WORK: u64 = 9000;

fn work() {
    thread::sleep(Duration::from_millis(5));
}

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs `caller` in each place where nothing else runs while it keeps the thread.
fn on_each_runtime(caller: fn() -> BoxFuture<'static, ()>) {
    let workers = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    current_thread().block_on(caller());
    for runtime in [current_thread(), workers] {
        runtime.block_on(runtime.spawn(caller())).unwrap();
    }
}

/// A flag that is set once `observer` has returned, on a thread and connections of its own.
fn observe(observer: impl AsyncFnOnce(Environment) + Send + 'static) -> Arc<AtomicBool> {
    let has_seen = Arc::new(AtomicBool::new(false));
    let flag = has_seen.clone();
    thread::spawn(move || {
        current_thread().block_on(async { observer(direct().await).await });
        flag.store(true, Relaxed);
    });
    has_seen
}

#[test]
#[ignore = "needs a broker"]
fn a_lingering_batch_leaves() {
    on_each_runtime(|| {
        Box::pin(async {
            let environment = direct().await;
            let stream = new_stream(&environment).await;
            let producer =
                environment.producer().batch_size(usize::MAX).open(&stream).await.unwrap();
            let has_seen = observe(async move |observer| {
                let consumer = observer.consumer().stream(&stream, Start::First);
                expect(&mut consumer.open().await.unwrap(), 0..3).await;
            });
            for number in (0..WORK).take_while(|_| !has_seen.load(Relaxed)) {
                producer.send(data(&number.to_string())).await.unwrap();
                work();
            }
            assert!(has_seen.load(Relaxed));
        })
    });
}

#[test]
#[ignore = "needs a broker"]
fn offsets_are_stored() {
    on_each_runtime(|| {
        Box::pin(async {
            let environment = direct().await;
            let stream = new_stream(&environment).await;
            write(&environment, &stream, 0..WORK).await;
            let builder = environment.consumer().name("c").store_every(Duration::from_millis(50));
            let mut consumer = builder.stream(&stream, Start::First).open().await.unwrap();
            let has_seen = observe(async move |observer| {
                let stored = async || observer.stored_offset("c", &stream).await.unwrap();
                until("an offset is stored", async || stored().await.is_some()).await;
            });
            for _ in (0..WORK).take_while(|_| !has_seen.load(Relaxed)) {
                consumer.next().await.unwrap().unwrap().mark_processed();
                work();
            }
            assert!(has_seen.load(Relaxed));
        })
    });
}

#[test]
#[ignore = "needs a broker"]
fn heartbeats_leave_whichever_operation_is_awaited() {
    on_each_runtime(|| {
        Box::pin(async {
            let relay = harewire_testbed::Relay::to(harewire_testbed::shared().stream_addr());
            let seed = format!("{}?heartbeat=1", relay.stream_uri()).parse().unwrap();
            let builder = Environment::builder().seed(seed).timeout(PATIENCE);
            let environment = builder.connect().await.unwrap();
            let stream = new_stream(&environment).await;
            let producer = environment.producer().open(&stream).await.unwrap();
            let receipt = producer.send(data("0")).await.unwrap();
            let consumer = environment.consumer().name("c").stream(&stream, Start::First);
            let consumer = consumer.open().await.unwrap();
            producer.flush().await.unwrap();
            // Only the connection for queries goes through the relay, and it has nothing else to say.
            environment.stored_offset("c", &stream).await.unwrap();
            for operation in 0..3 {
                let before = relay.bytes(ToServer);
                for _ in (0..WORK).take_while(|_| relay.bytes(ToServer) == before) {
                    match operation {
                        0 => drop(receipt.outcome().await),
                        1 => producer.flush().await.unwrap(),
                        _ => consumer.store_offsets().await.unwrap(),
                    }
                    work();
                }
                assert!(relay.bytes(ToServer) > before, "operation {operation}");
            }
        })
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn a_sender_that_gives_the_runtime_a_turn_keeps_its_place() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let producer = environment.deduplicating_producer("p").open(&stream).await.unwrap();
    for first in (1..400).step_by(20) {
        work();
        let sends = (first..first + 20).map(|id| producer.send_with_id(id, data("")));
        futures_util::future::try_join_all(sends).await.unwrap();
    }
    producer.close().await.unwrap();
}
