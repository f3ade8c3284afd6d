//! Callers, inputs and sinks that block their thread, and whose every await is ready at once.
//!
//! `STEPS` of `WORK` last over three heartbeat intervals, after which a broker drops a silent peer.

use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::sleep;
use std::time::Duration;

use harewire_ingest::{Reader, Settings, Writer};
use harewire_testbed::wait_until;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::runtime::Builder;

use crate::reading::{acks, filled, relayed};
use crate::support::{Client, Running, all, drain, table};

const STEPS: u32 = 400;
const WORK: Duration = Duration::from_millis(20);

/// Runs `test` on each kind of runtime, both at once. What is busy must be a task of its own.
fn on_both_runtimes<F: Future<Output = ()>>(test: fn() -> F) {
    std::thread::scope(|scope| {
        for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
            let runtime = builder.worker_threads(2).enable_all().build().unwrap();
            scope.spawn(move || runtime.block_on(test()));
        }
    });
}

fn watched(mut settings: Settings) -> Settings {
    settings.connection.handshake.heartbeat = Some(2);
    settings
}

/// Gives a row, then blank lines one at a time, and then another row.
struct SlowInput(u32);

impl AsyncRead for SlowInput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        sleep(WORK);
        match self.0 {
            0 => {}
            1 | STEPS => buffer.put_slice(format!("{{\"n\":{}}}", self.0).as_bytes()),
            _ => buffer.put_slice(b"\n"),
        }
        self.0 = self.0.saturating_sub(1);
        Poll::Ready(Ok(()))
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_transaction_outlasts_an_input_that_blocks() {
    on_both_runtimes(|| async {
        let settings = watched(table(&[("transactional_channel", "true")]));
        let mut writer = Writer::open(&settings).await.unwrap();
        let insert = tokio::spawn(async move { writer.insert_from(SlowInput(STEPS)).await });
        assert_eq!(insert.await.unwrap().unwrap(), 2);
        assert_eq!(drain(&settings, 2, 1).await, [1, STEPS]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_writer_keeps_its_connection_while_it_is_given_nothing_to_publish() {
    on_both_runtimes(|| async {
        let (relay, settings) = relayed(&watched(table(&[])));
        let mut writer = Writer::open(&settings).await.unwrap();
        let connections = relay.connections();
        let busy = tokio::spawn(async move {
            for step in 0..STEPS {
                sleep(WORK);
                let rows: &[&str] = if step < STEPS / 8 { &[] } else { &["oops"] };
                assert_eq!(writer.insert(rows).await.is_ok(), rows.is_empty());
            }
            writer.insert(["{}"]).await.unwrap();
        });
        busy.await.unwrap();
        assert_eq!(relay.connections(), connections);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_sink_that_blocks_gets_every_row_once() {
    on_both_runtimes(|| async {
        let settings = watched(filled(&[("batch_size", "1"), ("prefetch", "1000")], STEPS).await);
        let reader = Reader::open(&settings).await.unwrap().until_empty();
        let mut running = Running::behind(reader, |_| {
            sleep(WORK);
            ready(Ok(()))
        });
        running.ended().await.unwrap();
        assert_eq!((running.rows(), running.notices("")), (all(0..STEPS), 0));
        assert_eq!(Client::new(&settings).await.depths(&settings, 1).await, [0]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn an_acknowledgement_does_not_wait_for_the_next_batch() {
    on_both_runtimes(|| async {
        let (relay, settings) =
            relayed(&filled(&[("batch_size", "1"), ("prefetch", "10")], 10).await);
        let (relay, reader) =
            (Arc::new(relay), Reader::open(&settings).await.unwrap().max_rows(10));
        let seen = relay.clone();
        let mut running = Running::behind(reader, move |batch| {
            wait_until("the last batch is acknowledged", || {
                acks(&seen).concat().len() == batch[0] as usize
            });
            ready(Ok(()))
        });
        assert_eq!(running.ended().await.unwrap().messages, 10);
    });
}
