//! A partition passing from one member of a group to another: the start, the work in hand, the hooks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use harewire_streams::{ConsumerBuilder, Environment, ErrorKind, Record, Start, StreamOptions};
use harewire_testbed::Direction::ToClient;
use harewire_testbed::unique_name;

use crate::support::*;

/// A super stream of two partitions. A second member is given the one that is named here.
struct Group {
    operator: Environment,
    name: String,
    moving: String,
}

impl Group {
    async fn new() -> Self {
        let (operator, name) = (direct().await, unique_name("streams"));
        operator.create_super_stream(&name, 0..2, &StreamOptions::default()).await.unwrap();
        Self { operator, moving: format!("{name}-1"), name }
    }

    fn member(&self, environment: &Environment, start: Start) -> ConsumerBuilder {
        let member = environment.consumer().name("g").single_active();
        member.handover_timeout(Duration::from_secs(40)).super_stream(&self.name, start)
    }

    async fn write(&self, numbers: std::ops::Range<u64>) {
        write(&self.operator, &self.moving, numbers).await;
    }

    async fn stored(&self) -> Option<u64> {
        self.operator.stored_offset("g", &self.moving).await.unwrap()
    }
}

async fn told_to_stop(relay: &harewire_testbed::Relay) {
    use harewire_streams::codec::stream::{Frame, Frames, Side};
    let is_told = |wire: &Vec<u8>| {
        Frames::new(wire, Side::Server)
            .any(|f| matches!(f, Ok(Frame::ConsumerUpdate(u)) if !u.active))
    };
    until("it is told to stop", async || relay.recorded(ToClient).iter().any(is_told)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn the_first_member_fixes_the_start_for_all() {
    if !needs(3, 13) {
        return;
    }
    let now =
        || Start::TimestampMillis(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    let run = async |(kind, is_empty, dies): (usize, bool, bool)| {
        let (group, (environment, relay)) = (Group::new().await, relayed().await);
        if !is_empty {
            group.write(0..5).await;
            group.write(5..10).await;
            // The stream ends in a chunk that holds no records.
            group.operator.store_offset("other", &group.moving, 0).await.unwrap();
        }
        let start =
            || [Start::stored_or(Start::Next), Start::Next, Start::Last, now()][kind].clone();
        let _first = group.member(&environment, start()).open().await.unwrap();
        group.write(100..103).await;
        group.write(103..105).await;
        if dies {
            relay.refuse();
            relay.cut();
        }
        let mut second = group.member(&group.operator, start()).open().await.unwrap();
        if kind == 2 && !is_empty {
            expect(&mut second, 5..10).await;
        }
        expect(&mut second, 100..105).await;
        assert_eq!(group.stored().await, None);
    };
    for kind in 0..4 {
        let cases = [(false, false), (false, true), (true, false), (true, true)];
        join_all(cases.map(|(is_empty, dies)| run((kind, is_empty, dies)))).await;
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_plain_offset_overrides_the_start_of_the_group() {
    if !needs(3, 13) {
        return;
    }
    let group = Group::new().await;
    group.write(0..10).await;
    for offset in [3, 7] {
        let mut member = group.member(&group.operator, Start::Offset(offset)).open().await.unwrap();
        expect(&mut member, [offset]).await;
        member.close().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_handover_waits_for_the_chunk_in_hand() {
    if !needs(3, 13) {
        return;
    }
    let (group, (environment, relay)) = (Group::new().await, relayed().await);
    group.write(0..10).await;
    group.write(10..20).await;
    relay.record();
    let mut first = group.member(&environment, Start::First).open().await.unwrap();
    let chunk = first.next_chunk().await.unwrap().unwrap();
    let mut second = group.member(&group.operator, Start::First).open().await.unwrap();
    told_to_stop(&relay).await;
    group.write(20..21).await;
    assert!(first.next().now_or_never().is_none() && second.next().now_or_never().is_none());

    chunk.mark_processed();
    first.store_offsets().await.unwrap();
    assert_eq!(group.stored().await, Some(9));
    expect(&mut second, 10..21).await;
    let notice =
        async || group.operator.stored_offset("harewire.handover.g", &group.moving).await.unwrap();
    // Only these brokers need the notice.
    let affected = harewire_testbed::Version(4, 1, 2)..harewire_testbed::Version(4, 3, 4);
    let expected = affected.contains(&harewire_testbed::shared().version()).then_some(1 << 62);
    until("the successor has shown itself", async || notice().await == expected).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_partition_comes_back_if_its_successor_leaves_during_the_handover() {
    if !needs(3, 13) {
        return;
    }
    let (group, (environment, relay)) = (Group::new().await, relayed().await);
    group.write(0..10).await;
    relay.record();
    let mut first = group.member(&environment, Start::First).open().await.unwrap();
    let record = next(&mut first).await;
    let second = group.member(&group.operator, Start::First).open().await.unwrap();
    told_to_stop(&relay).await;
    second.close().await.unwrap();
    record.mark_processed();
    expect(&mut first, 1..10).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn closing_waits_for_a_record_that_another_task_has() {
    if !needs(3, 13) {
        return;
    }
    let group = Group::new().await;
    group.write(0..10).await;
    let mut member = group.member(&group.operator, Start::First).open().await.unwrap();
    let record = next(&mut member).await.detach();
    let close = tokio::spawn(member.close());
    assert_eq!(group.stored().await, None);
    record.mark_processed();
    close.await.unwrap().unwrap();
    assert_eq!(group.stored().await, Some(0));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn marks_that_come_after_the_deadline_are_an_error() {
    if !needs(3, 13) {
        return;
    }
    let group = Group::new().await;
    group.write(0..10).await;
    let member = group.member(&group.operator, Start::First);
    let error = member.clone().handover_timeout(Duration::from_secs(41)).open().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    let mut first =
        member.clone().handover_timeout(Duration::from_millis(20)).open().await.unwrap();
    let late = [next(&mut first).await, next(&mut first).await];
    let mut second = member.open().await.unwrap();
    expect(&mut second, 0..1).await;

    late[0].mark_processed();
    let error = first.store_offsets().await.unwrap_err();
    assert!(error.to_string().contains("up to offset 0 were not stored"), "{error}");
    first.store_offsets().await.unwrap();
    late[1].mark_processed();
    assert_eq!(first.close().await.unwrap_err().stream(), Some(&*group.moving));
    assert_eq!(group.stored().await, None);
}

/// An application that gathers records and keeps its offset in a database of its own.
#[derive(Default)]
struct Batcher {
    gathered: Mutex<Vec<Record>>,
    calls: Mutex<Vec<&'static str>>,
}

impl Batcher {
    fn hooks(
        self: &Arc<Self>,
        group: &Group,
        database: &Arc<Mutex<Option<u64>>>,
        member: ConsumerBuilder,
    ) -> ConsumerBuilder {
        let shared = (self.clone(), database.clone(), group.moving.clone());
        let (this, database, moving) = shared.clone();
        let member = member.on_assigned(move |partition| {
            let is_moving = partition.stream == moving;
            this.calls.lock().unwrap().extend(is_moving.then_some("assigned"));
            let last = database.lock().unwrap().filter(|_| is_moving);
            async move { Ok(last.map(|offset| Start::Offset(offset + 1))) }
        });
        member.on_revoked(move |partition| {
            let (this, database, moving) = shared.clone();
            async move {
                tokio::task::yield_now().await;
                if partition.stream == moving {
                    let last = this.gathered.lock().unwrap().drain(..).next_back();
                    let mut database = database.lock().unwrap();
                    *database = last.map(|record| record.offset()).or(*database);
                    this.calls.lock().unwrap().push(if partition.is_lost {
                        "lost"
                    } else {
                        "revoked"
                    });
                }
            }
        })
    }

    async fn gather(
        &self,
        consumer: &mut harewire_streams::Consumer,
        numbers: std::ops::Range<u64>,
    ) {
        for expected in numbers {
            let record = next(consumer).await;
            assert_eq!(number(&record), expected);
            self.gathered.lock().unwrap().push(record);
        }
    }
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn hooks_alternate_and_choose_the_offset() {
    if !needs(3, 13) {
        return;
    }
    let (group, (environment, relay)) = (Group::new().await, relayed().await);
    group.write(0..10).await;
    group.operator.store_offset("g", &group.moving, 7).await.unwrap();
    let (database, [one, two]) = (Arc::new(Mutex::new(Some(1))), <[Arc<Batcher>; 2]>::default());
    let first = one.hooks(&group, &database, group.member(&environment, Start::Next));
    let mut first = first.open().await.unwrap();
    one.gather(&mut first, 2..10).await;
    relay.cut();
    group.write(10..20).await;
    one.gather(&mut first, 10..20).await;

    let states = States::default();
    let second = two.hooks(&group, &database, group.member(&group.operator, Start::Next));
    let mut second = second.on_state(states.listener()).open().await.unwrap();
    let handed_over = until("the second is active", async || states.node(&group.moving).is_some());
    tokio::select! {
        record = first.next() => panic!("{record:?}"),
        () = handed_over => {}
    }
    group.write(20..22).await;
    two.gather(&mut second, 20..22).await;
    first.close().await.unwrap();
    second.close().await.unwrap();
    assert_eq!(*one.calls.lock().unwrap(), ["assigned", "lost", "assigned", "revoked"]);
    assert_eq!(*two.calls.lock().unwrap(), ["assigned", "revoked"]);
    assert_eq!(group.stored().await, Some(7));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_hook_that_fails_panics_or_hangs_is_called_again() {
    if !needs(3, 11) {
        return;
    }
    let run = async |is_group| {
        let (environment, states) = (direct().await, States::default());
        let (stream, calls) = (new_stream(&environment).await, AtomicUsize::new(0));
        write(&environment, &stream, 0..10).await;
        environment.store_offset("g", &stream, 8).await.unwrap();
        let builder = environment.consumer().name("g").stream(&stream, Start::First);
        let builder = if is_group { builder.single_active() } else { builder };
        let builder =
            builder.handover_timeout(Duration::from_millis(200)).on_assigned(move |partition| {
                let call = calls.fetch_add(1, Relaxed);
                async move {
                    match call {
                        0 => Err("the database is down".into()),
                        1 => std::panic::resume_unwind(Box::new(())),
                        2 => std::future::pending().await,
                        _ => Ok(partition.stored_offset.map(|offset| Start::Offset(offset / 2))),
                    }
                }
            });
        let builder = builder.on_revoked(|_| std::future::pending()).on_state(states.listener());
        let mut consumer = builder.open().await.unwrap();
        expect(&mut consumer, 4..10).await;
        let reported = format!("{:?}", states.latest(usize::MAX));
        for cause in ["the database is down", "panicked", "timed out"] {
            assert!(reported.contains(cause), "{reported}");
        }
        assert_eq!(consumer.close().await.unwrap_err().kind(), ErrorKind::TimedOut);
    };
    join_all([false, true].map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn what_a_hook_discards_after_a_loss_comes_again() {
    if !needs(3, 13) {
        return;
    }
    let (group, (environment, relay)) = (Group::new().await, relayed().await);
    group.write(0..5).await;
    let batcher = Arc::new(Batcher::default());
    let (discarder, moving) = (batcher.clone(), group.moving.clone());
    let member = group.member(&environment, Start::First).on_revoked(move |partition| {
        if partition.stream == moving {
            discarder.gathered.lock().unwrap().clear();
        }
        async {}
    });
    let mut member = member.open().await.unwrap();
    batcher.gather(&mut member, 0..5).await;
    relay.cut();
    group.write(5..10).await;
    batcher.gather(&mut member, 0..10).await;

    batcher.gathered.lock().unwrap()[6].mark_processed();
    member.store_offsets().await.unwrap();
    relay.cut();
    group.write(10..11).await;
    batcher.gather(&mut member, 7..11).await;
}
