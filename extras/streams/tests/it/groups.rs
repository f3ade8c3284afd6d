//! Single active consumer.

use futures_util::FutureExt;
use harewire_streams::{PartitionState, Start, StreamOptions};
use harewire_testbed::{Direction, unique_name};

use crate::support::*;

#[tokio::test]
#[ignore = "needs a broker"]
async fn members_share_partitions_and_go_on_from_the_stored_offset() {
    if !needs(3, 13) {
        return;
    }
    let (environment, name) = (direct().await, unique_name("streams"));
    environment.create_super_stream(&name, 0..2, &StreamOptions::default()).await.unwrap();
    let (kept, shared) = (format!("{name}-0"), format!("{name}-1"));
    let member = environment.consumer().name("g").single_active().credit(1);
    let member = member.super_stream(&name, Start::First);
    for chunk in [0..10, 10..12, 12..14] {
        write(&environment, &shared, chunk).await;
    }

    let states = States::default();
    let mut first = member.clone().on_state(states.listener()).open().await.unwrap();
    expect(&mut first, 0..3).await;
    next(&mut first).await.mark_processed();
    let unfinished = next(&mut first).await;

    let mut second = member.open().await.unwrap();
    expect(&mut second, 4..11).await;
    assert!(matches!(states.last(&shared), Some(PartitionState::Standby { .. })));
    write(&environment, &kept, 100..101).await;
    expect(&mut first, [100]).await;

    next(&mut second).await.mark_processed();
    second.close().await.unwrap();
    unfinished.mark_processed();
    first.store_offsets().await.unwrap();
    assert_eq!(environment.stored_offset("g", &shared).await.unwrap(), Some(11));
    write(&environment, &shared, 14..16).await;
    expect(&mut first, 12..16).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_member_that_is_cut_off_yields_no_waiting_chunk() {
    if !needs(3, 11) {
        return;
    }
    let ((environment, relay), writer) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&writer).await, States::default());
    relay.record();
    let member = environment.consumer().name("g").single_active().on_state(states.listener());
    let mut member = member.stream(&stream, Start::First).open().await.unwrap();
    write(&writer, &stream, 70..72).await;
    passed(&relay, Direction::ToClient, b"\xa0\x0271").await;
    cut_off(&relay, &states, &stream).await;
    assert!(member.next().now_or_never().is_none());
    relay.accept();
    expect(&mut member, 70..72).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_close_during_a_handover_stores_its_marks() {
    if !needs(3, 13) {
        return;
    }
    let ((environment, relay), operator) = (relayed().await, direct().await);
    let name = unique_name("streams");
    operator.create_super_stream(&name, 0..2, &StreamOptions::default()).await.unwrap();
    let shared = format!("{name}-1");
    write(&operator, &shared, 0..3).await;
    let member = |environment: &harewire_streams::Environment| {
        environment.consumer().name("g").single_active().super_stream(&name, Start::First)
    };
    let mut first = member(&environment).open().await.unwrap();
    next(&mut first).await.mark_processed();

    // The handover's store needs a new connection, and is turned away.
    environment.close().await;
    relay.refuse();
    let mut second = member(&operator).open().await.unwrap();
    until("the store is being tried", async || relay.refused() > 0).await;
    let mut close = std::pin::pin!(first.close());
    assert!(close.as_mut().now_or_never().is_none());
    tokio::task::yield_now().await;
    relay.accept();
    soon("it is closed", close).await.unwrap();
    assert_eq!(operator.stored_offset("g", &shared).await.unwrap(), Some(0));
    expect(&mut second, 1..3).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_lone_member_repeats_nothing_after_a_cut() {
    if !needs(3, 11) {
        return;
    }
    let ((environment, relay), writer) = (relayed().await, direct().await);
    let stream = new_stream(&writer).await;
    write(&writer, &stream, 0..10).await;
    writer.store_offset("g", &stream, 1).await.unwrap();
    let member = environment.consumer().name("g").single_active().stream(&stream, Start::First);
    let mut member = member.open().await.unwrap();
    expect(&mut member, 2..5).await;
    relay.cut();
    write(&writer, &stream, 10..12).await;
    expect(&mut member, 5..12).await;
}
