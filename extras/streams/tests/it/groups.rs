//! Single active consumer.

use std::time::Duration;

use futures_util::FutureExt;
use harewire_streams::codec::stream::{Frame, Frames, Side};
use harewire_streams::{Consumer, Environment, PartitionState, Start, StreamOptions};
use harewire_testbed::Direction::{ToClient, ToServer};
use harewire_testbed::{Relay, unique_name};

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
    let member = member.super_stream(&name, Start::First).handover_timeout(Duration::ZERO);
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
    passed(&relay, ToClient, b"\xa0\x0271").await;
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
    let member = |environment: &Environment| {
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

async fn join(environment: &Environment, stream: &str, states: &States) -> Consumer {
    let member = environment.consumer().name("g").single_active().on_state(states.listener());
    member.stream(stream, Start::First).open().await.unwrap()
}

/// The correlation ids of the updates that passed a relay one way, or of their answers.
fn updates(relay: &Relay, side: Side) -> Vec<u32> {
    let wires = relay.recorded(if side == Side::Server { ToClient } else { ToServer });
    let frames = wires.iter().flat_map(|wire| Frames::new(wire, side));
    let ids = frames.filter_map(|frame| match frame {
        Ok(Frame::ConsumerUpdate(update)) => Some(update.correlation_id),
        Ok(Frame::ConsumerUpdateResponse(answer)) => Some(answer.correlation_id),
        _ => None,
    });
    ids.collect()
}

async fn all_are_answered(relay: &Relay) {
    until("every update has its one answer", async || {
        let (mut sent, mut answered) = (updates(relay, Side::Server), updates(relay, Side::Client));
        sent.sort_unstable();
        answered.sort_unstable();
        !sent.is_empty() && sent == answered
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_cut_at_any_stage_of_taking_over_skips_and_repeats_nothing() {
    if !needs(3, 11) {
        return;
    }
    let run = async |(direction, key)| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, states) = (new_stream(&operator).await, States::default());
        write(&operator, &stream, 0..10).await;
        let mut first = join(&operator, &stream, &States::default()).await;
        expect(&mut first, 0..3).await;
        next(&mut first).await.mark_processed();
        let mut second = join(&environment, &stream, &states).await;

        relay.cut_on(direction, &frame(key, 1));
        first.close().await.unwrap();
        expect(&mut second, 4..10).await;
        assert!(relay.cuts() == 1 && states.setbacks(&stream) > 0, "{key:#x}");
        write(&operator, &stream, 10..12).await;
        expect(&mut second, 10..12).await;
    };
    // The update, the question for the stored offset, its response, and the update's answer.
    let stages = [(ToClient, 0x001a), (ToServer, 0x000b), (ToClient, 0x800b), (ToServer, 0x801a)];
    futures_util::future::join_all(stages.map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_member_that_was_cut_off_stands_by_and_then_follows_its_successor() {
    if !needs(3, 11) {
        return;
    }
    let ((environment, relay), operator) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&operator).await, States::default());
    write(&operator, &stream, 0..3).await;
    let mut first = join(&environment, &stream, &states).await;
    expect(&mut first, 0..2).await;
    next(&mut first).await.mark_processed();
    first.store_offsets().await.unwrap();
    let mut second = join(&operator, &stream, &States::default()).await;

    cut_off(&relay, &states, &stream).await;
    write(&operator, &stream, 3..6).await;
    expect(&mut second, 3..4).await;
    next(&mut second).await.mark_processed();
    relay.accept();
    until("it is back", async || states.is_attached(&stream)).await;
    assert!(matches!(states.last(&stream), Some(PartitionState::Standby { .. })));
    assert!(first.next().now_or_never().is_none());
    second.close().await.unwrap();
    expect(&mut first, 5..6).await;
}

/// An update that went unanswered would end the connection, for its other users too.
#[tokio::test]
#[ignore = "needs a broker"]
async fn an_update_for_a_member_that_is_leaving_is_answered() {
    if !needs(3, 11) {
        return;
    }
    // The update is held up on its way, or its handling is.
    let run = async |stalled| {
        let ((environment, relay), operator) = (relayed().await, direct().await);
        let (stream, other) = (new_stream(&operator).await, new_stream(&operator).await);
        let (states, active) = (States::default(), States::default());
        relay.record();
        let builder = environment.consumer().on_state(states.listener());
        let mut bystander = builder.stream(&other, Start::First).open().await.unwrap();
        let first = join(&operator, &stream, &active).await;
        until("it is active", async || active.node(&stream).is_some()).await;
        let second = join(&environment, &stream, &states).await;

        relay.stall(stalled);
        first.close().await.unwrap();
        if stalled == ToServer {
            passed(&relay, ToClient, &frame(0x001a, 1)).await;
        }
        drop(second);
        let has_ended = || matches!(states.last(&stream), Some(PartitionState::Ended { .. }));
        until("it has left", async || has_ended()).await;
        relay.resume(stalled);
        all_are_answered(&relay).await;

        write(&operator, &other, 0..1).await;
        expect(&mut bystander, [0]).await;
        assert_eq!(states.setbacks(&other), 0);
        write(&operator, &stream, 0..1).await;
        expect(&mut join(&operator, &stream, &active).await, [0]).await;
    };
    futures_util::future::join_all([ToClient, ToServer].map(run)).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_restarted_stream_leaves_one_member_active_and_no_update_unanswered() {
    if !needs(3, 12) {
        return;
    }
    let ((environment, relay), operator) = (relayed().await, direct().await);
    let (stream, states) = (new_stream(&operator).await, [States::default(), States::default()]);
    write(&operator, &stream, 0..3).await;
    relay.record();
    let mut first = join(&environment, &stream, &states[0]).await;
    expect(&mut first, 0..2).await;
    next(&mut first).await.mark_processed();
    first.store_offsets().await.unwrap();
    let mut second = join(&environment, &stream, &states[1]).await;

    let name = stream.clone();
    let restart = move || harewire_testbed::shared().tool("streams", &["restart_stream", &name]);
    tokio::task::spawn_blocking(restart).await.unwrap();
    let is_back = |states: &States| states.setbacks(&stream) > 0 && states.is_attached(&stream);
    until("both are back", async || states.iter().all(is_back)).await;
    write(&operator, &stream, 3..6).await;
    let either = async {
        tokio::select! {
            record = first.next() => (record, true),
            record = second.next() => (record, false),
        }
    };
    let (record, is_first) = soon("one of them reads", either).await;
    let (active, standby) =
        if is_first { (&mut first, &mut second) } else { (&mut second, &mut first) };
    assert_eq!(number(&record.unwrap().unwrap()), 3);
    expect(active, 4..6).await;
    all_are_answered(&relay).await;
    assert!(standby.next().now_or_never().is_none());
    assert_eq!(states.iter().filter_map(|states| states.node(&stream)).count(), 1);
}
