//! A consumer's session, and its share of the shards.

use std::{future::pending, time::Duration};

use harewire_queues::{self as queues, Consumer, Delivery, Publisher, Session, State};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep};

use super::{dead, run::Run};
use crate::error::Result;
use crate::topology::Role;
use crate::{Error, ErrorKind, Notice, OnUnparsable, Unparsable};

/// How long nothing must be delivered before the queues are asked whether they are empty.
const QUIET: Duration = Duration::from_millis(50);
/// RabbitMQ drops a silent connection after at most this many heartbeat intervals.
const SILENT_INTERVALS: u32 = 3;

pub(super) struct Subscription<'r> {
    run: &'r Run,
    session: Session,
    consumer: Consumer,
    /// The states of the session and the consumer, and whether each is the consumer's.
    states: UnboundedReceiver<(State, bool)>,
    dead_letters: Option<Publisher>,
    is_recovering: bool,
    /// Until then, another consumer of the queues may be this one's last connection, whose end the
    /// broker has not noticed. Its messages are not counted in a queue, and will come back.
    doubts_until: Instant,
}

pub(super) enum Event {
    Delivery(Delivery),
    /// Nothing is arriving.
    Idle,
    /// The queues have nothing more to send.
    Empty,
    /// The deliveries so far can no longer be acknowledged, and will come again.
    Lost,
}

impl<'r> Subscription<'r> {
    pub(super) async fn open(run: &'r Run, index: usize, is_restart: bool) -> Result<Self> {
        let (topology, role) = (&run.topology, Role::Recovery { shards: run.shards });
        let (of_session, states) = unbounded_channel();
        let of_consumer = of_session.clone();
        let on_state = move |state: &State| _ = of_session.send((state.clone(), false));
        let name = format!("consumer {}", index + 1);
        let (session, connection) = topology.connect(&name, role, on_state).await?;
        if is_restart {
            topology.declare(&connection, role).await?;
        }
        let shards = (index + 1..=run.shards).step_by(topology.settings.num_consumers);
        let consumer = shards
            .fold(session.consumer(), |consumer, number| consumer.queue(topology.name(number)))
            .prefetch(topology.settings.prefetch())
            .on_state(move |state| _ = of_consumer.send((state.clone(), true)))
            .open()
            .await?;
        let (is_recovering, doubts_until, dead_letters) = (is_restart, Instant::now(), None);
        Ok(Self { run, session, consumer, states, dead_letters, is_recovering, doubts_until })
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Event> {
        if !self.run.ends_when_empty {
            return self.next_or(pending()).await;
        }
        let quiet = async {
            sleep(QUIET).await;
            Event::Idle
        };
        match self.next_or(quiet).await? {
            Event::Idle => self.next_or(self.ask()).await,
            event => Ok(event),
        }
    }

    #[inline]
    pub(super) fn try_next(&mut self) -> Result<Option<Delivery>> {
        Ok(self.consumer.try_next().transpose()?)
    }

    /// Applies the policy to a message that cannot be parsed, or with line 0 that the sink refuses.
    pub(super) async fn reject(&mut self, it: &Delivery, line: u64, reason: String) -> Result<()> {
        let message_id = it.properties().message_id().ok().flatten().map(ToString::to_string);
        let why = Unparsable { queue: it.queue().into(), message_id, line, reason };
        self.run.notify(&match self.run.topology.settings.on_unparsable {
            OnUnparsable::Stop => {
                let verb = if line == 0 { "store" } else { "parse" };
                let error = Error::new(ErrorKind::Unparsable, format_args!("cannot {verb} {why}"));
                return Err(error.and("it stays there until on_unparsable is dead_letter or skip"));
            }
            OnUnparsable::Skip => Notice::Skipped(why),
            OnUnparsable::DeadLetter => {
                let publisher = match &mut self.dead_letters {
                    Some(publisher) => publisher,
                    none => none.insert(self.run.topology.publisher(&self.session).open().await?),
                };
                dead::send(publisher, &self.run.topology, it, &why).await?;
                Notice::DeadLettered(why)
            }
        });
        Ok(())
    }

    /// Waits until every dead letter has been confirmed.
    pub(super) async fn flush_dead_letters(&self) -> Result<()> {
        let Some(publisher) = &self.dead_letters else { return Ok(()) };
        Ok(publisher.flush().await?)
    }

    /// Fails unless the broker has every acknowledgement.
    ///
    /// It closes the connection and not the consumer, which would requeue deliveries one by one and
    /// so change their order in a quorum queue.
    pub(super) async fn close(mut self) -> Result<()> {
        let answer = self.consumer.inspect_queue(&self.consumer.queues()[0]);
        let closing = async { (answer.await, self.session.close().await).0 };
        // Unread deliveries can fill the event buffer, and hold up the answers.
        let mut unread = queues::Batch::new();
        let reading = async {
            while let Some(delivery) = self.consumer.next().await {
                delivery.into_iter().for_each(|delivery| unread.push(delivery));
            }
            pending().await
        };
        tokio::select! {
            closed = closing => Ok(closed.map(drop)?),
            never = reading => never,
        }
    }

    async fn next_or(&mut self, other: impl Future<Output = Event>) -> Result<Event> {
        let mut other = std::pin::pin!(other);
        loop {
            tokio::select! {
                biased;
                Some((state, of_consumer)) = self.states.recv() => {
                    if self.handle_state(state, of_consumer)? {
                        return Ok(Event::Lost);
                    }
                }
                Some(delivery) = self.consumer.next() => return Ok(Event::Delivery(delivery?)),
                event = &mut other => return Ok(event),
            }
        }
    }

    /// Returns whether the channel has been lost.
    fn handle_state(&mut self, state: State, of_consumer: bool) -> Result<bool> {
        match state {
            State::Recovering { cause, pause, .. } => {
                // The session reports a lost connection, and knows the cause better.
                let is_news = !of_consumer || cause.kind() != queues::ErrorKind::Connection;
                let cause = Error::from(cause);
                if !cause.is_transient() {
                    return Err(cause);
                } else if is_news {
                    self.run.notify(&Notice::Recovering { cause, pause });
                }
                self.is_recovering |= of_consumer;
                return Ok(of_consumer);
            }
            State::Active { .. } if of_consumer && self.is_recovering => {
                let silence = self.run.topology.heartbeat() * SILENT_INTERVALS;
                (self.is_recovering, self.doubts_until) = (false, Instant::now() + silence);
                self.run.notify(&Notice::Recovered);
            }
            _ => {}
        }
        Ok(false)
    }

    /// Asks whether the queues are empty. A failure is left to the consumer's recovery.
    fn ask(&self) -> impl Future<Output = Event> + use<> {
        let answers: Vec<_> =
            self.consumer.queues().iter().map(|queue| self.consumer.inspect_queue(queue)).collect();
        let most_consumers = if Instant::now() < self.doubts_until { 1 } else { u32::MAX };
        async move {
            for answer in answers {
                let counts =
                    answer.await.map(|it| (it.view().message_count, it.view().consumer_count));
                if !matches!(counts, Ok((0, consumers)) if consumers <= most_consumers) {
                    return Event::Idle;
                }
            }
            Event::Empty
        }
    }
}
