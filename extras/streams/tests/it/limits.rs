//! Chunks that unpack to a great deal, and a broker that is short of disk.

use harewire_streams::client::stream::Event;
use harewire_streams::codec::stream::{BatchBuilder, Compression, command};
use harewire_streams::{Environment, Start};
use harewire_testbed::{Alarm, Cluster};
use tokio::task::block_in_place;

use crate::support::*;

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_chunk_of_over_a_gibibyte_is_read_whole_and_a_batch_at_a_time() {
    const RECORDS: u64 = 110;
    let (environment, (connection, mut events)) = (direct().await, raw().await);
    let stream = new_stream(&environment).await;
    let declare =
        command::DeclarePublisher { stream: stream.as_str().into(), ..Default::default() };
    connection.call(declare).await.unwrap();
    let mut batch = BatchBuilder::new(Compression::ZSTD);
    batch.push(vec![0; 10 << 20]).unwrap();
    let batch = batch.finish().unwrap();
    // The broker mostly writes one frame as one chunk, but it need not.
    let published = connection
        .publish(0, |frames| (1..=RECORDS).try_for_each(|id| frames.push_batch(id, batch)));
    published.await.unwrap().unwrap();
    assert!(matches!(events.next().await, Some(Event::Confirm(_))));

    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    for offset in 0..RECORDS {
        let chunk = soon("a chunk comes", consumer.next_chunk()).await.unwrap().unwrap();
        assert!(
            chunk
                .records()
                .map(|record| (record.offset, record.data.len()))
                .eq([(offset, 10 << 20)])
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a broker"]
async fn opening_waits_out_a_disk_alarm_and_names_it() {
    let cluster = block_in_place(|| Cluster::one_node().start());
    let builder = Environment::builder().seed(cluster.node(0).stream_uri().parse().unwrap());
    let (environment, states) =
        (builder.timeout(PATIENCE).connect().await.unwrap(), States::default());
    let stream = new_stream(&environment).await;
    block_in_place(|| cluster.raise_alarm(0, Alarm::Disk));

    // What has no publisher goes on working.
    let member = environment.consumer().name("g").single_active().stream(&stream, Start::Next);
    let member = if needs(3, 11) { Some(member.open().await.unwrap()) } else { None };
    let clear = async {
        until("it has been refused twice", async || states.setbacks(&stream) > 1).await;
        assert!(format!("{:?}", states.last(&stream)).contains("disk alarm"));
        block_in_place(|| cluster.clear_alarm(0, Alarm::Disk));
    };
    let open = environment.producer().on_state(states.listener()).open(&stream);
    let producer = tokio::join!(open, clear).0.unwrap();
    producer.send(data("1")).await.unwrap();
    producer.close().await.unwrap();
    if let Some(mut member) = member {
        expect(&mut member, [1]).await;
    }
}
