//! The lock that keeps two runs of `produce --name` apart, on whichever machines they are.
//!
//! A run holds it by being the active member of a consumer group, whose records it never reads. The
//! broker releases it when the run's connection ends.

use std::time::Duration;

use anyhow::ensure;
use harewire_streams::{Consumer, ConsumerBuilder, Environment, ErrorKind, PartitionState, Start};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::report::say;

/// A run that waits joins again this often, since old brokers can leave a group with no active member.
const REJOIN_AFTER: Duration = Duration::from_secs(3);
const BEYOND_THE_END: Start = Start::Offset(1 << 59);

pub(super) struct Lock {
    /// `None` once the broker has turned out to be too old for groups.
    group: Option<ConsumerBuilder>,
    /// The run's member, and whether that is the active one.
    member: Option<(Consumer, watch::Receiver<bool>)>,
    timeout: Duration,
}

impl Lock {
    pub(super) fn new(
        environment: &Environment,
        stream: &str,
        name: &str,
        timeout: Duration,
    ) -> Self {
        let group = environment.consumer().name(name).single_active().credit(1);
        Self { group: Some(group.stream(stream, BEYOND_THE_END)), member: None, timeout }
    }

    /// Returns once this run holds the lock, which it can lose along with a connection. A broker
    /// that is too old for groups has no lock to hold.
    pub(super) async fn hold(&mut self) -> anyhow::Result<()> {
        let (begun, mut has_waited) = (Instant::now(), false);
        while !self.member.as_ref().is_some_and(|(_, is_active)| *is_active.borrow())
            && let Some(group) = self.group.clone()
        {
            if has_waited {
                ensure!(begun.elapsed() < self.timeout, "another run is still using this --name");
            }
            self.release().await;
            let (report, mut is_active) = watch::channel(false);
            let group = group.on_state(move |_, state| {
                report.send_replace(matches!(state, PartitionState::Active { .. }));
            });
            let member = match group.open().await {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    self.group = None;
                    break;
                }
                member => member?,
            };
            let is_late = timeout(REJOIN_AFTER, is_active.wait_for(|is| *is)).await.is_err();
            if is_late && !std::mem::replace(&mut has_waited, true) {
                say("note: waiting for another run that is using this --name");
            }
            self.member = Some((member, is_active));
        }
        Ok(())
    }

    pub(super) async fn release(&mut self) {
        if let Some((member, _)) = self.member.take() {
            member.close().await.ok();
        }
    }
}
