//! Single active consumer.

use harewire_streams::{PartitionState, Start, StreamOptions};
use harewire_testbed::unique_name;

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
    assert!(matches!(states.last(&shared), Some(PartitionState::Standby)));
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
