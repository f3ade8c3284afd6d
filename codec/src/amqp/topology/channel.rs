//! What belongs to a channel: its settings and its consumers.

use alloc::collections::BTreeSet;

use bstr::{BStr, BString};

use super::graph::Id;
use crate::amqp::{TableBuf, basic};

#[derive(Clone, Debug, Default)]
pub(super) struct Channel {
    pub(super) mode: Option<Mode>,
    pub(super) prefetch: Prefetch,
    /// Each consumer under its tag, which several lack if they were started with `nowait`.
    pub(super) consumers: BTreeSet<(BString, Id)>,
    pub(super) last_queue: Option<LastQueue>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Mode {
    Confirm,
    Transactional,
}

/// The queue that an empty name stands for.
#[derive(Clone, Debug)]
pub(super) enum LastQueue {
    Named(BString),
    ServerNamed(Id),
}

/// The limits that `basic.qos` sets, where 0 means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Prefetch {
    /// For each consumer that starts from now on.
    each: u16,
    /// For the whole channel.
    global: u16,
}

impl Prefetch {
    pub(super) fn apply(&mut self, qos: basic::Qos) {
        if qos.global {
            self.global = qos.prefetch_count;
        } else {
            // RabbitMQ lifts the channel's limit whenever the other is set
            // (spec/amqp.md, "Methods").
            *self = Self { each: qos.prefetch_count, global: 0 };
        }
    }

    /// Applies and returns the next method on the way to `wanted`, unless that has been reached.
    pub(super) fn step_towards(&mut self, wanted: Self) -> Option<basic::Qos> {
        let global = self.each == wanted.each;
        let prefetch_count = if global { wanted.global } else { wanted.each };
        let qos = basic::Qos { prefetch_size: 0, prefetch_count, global };
        (*self != wanted).then(|| {
            self.apply(qos);
            qos
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Consumer {
    pub(super) channel: u16,
    pub(super) queue: Id,
    pub(super) tag: BString,
    /// The channel's limits when it started. It keeps its own, whatever is set later.
    pub(super) prefetch: Prefetch,
    no_local: bool,
    no_ack: bool,
    exclusive: bool,
    arguments: TableBuf,
}

impl Consumer {
    pub(super) fn new(
        channel: u16,
        queue: Id,
        tag: &BStr,
        consume: basic::Consume<'_>,
        prefetch: Prefetch,
    ) -> Self {
        let basic::Consume { no_local, no_ack, exclusive, .. } = consume;
        let (tag, arguments) = (tag.into(), consume.arguments.into());
        Self { channel, queue, tag, prefetch, no_local, no_ack, exclusive, arguments }
    }

    pub(super) fn method<'a>(&'a self, queue: &'a BStr) -> basic::Consume<'a> {
        basic::Consume {
            queue,
            consumer_tag: self.tag.as_ref(),
            no_local: self.no_local,
            no_ack: self.no_ack,
            exclusive: self.exclusive,
            arguments: self.arguments.view(),
            ..Default::default()
        }
    }
}
