//! Replaying a topology on a connection.

use std::collections::{BTreeMap, btree_map::Entry};

use harewire_codec::amqp::{Method, Replay, ReplyCode, Topology, basic};

use super::{channel::Channel, connection::Connection, consumer::Consumer};
use crate::{Error, ErrorKind};

/// The channels and consumers that [`Connection::restore`] has opened. Dropping one ends it.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "dropping it closes the channels and cancels the consumers"]
pub struct Restored {
    /// The new channels, each under the id of the channel that it replaces.
    pub channels: BTreeMap<u16, Channel>,
    /// The consumers, with their old tags.
    pub consumers: Vec<Consumer>,
}

impl Connection {
    /// Restores the exchanges, queues, bindings, channels and consumers of `topology` on this new
    /// connection. The topology then has the new channels' ids, and its
    /// [`take_renamed`](Topology::take_renamed) lists the server-named queues that were replaced.
    ///
    /// If the broker refuses a declaration or binding, the others are still made. The first refusal
    /// is then the error, and no consumer is started.
    ///
    /// Safe to cancel: after that or an error, the topology can be restored on another connection.
    pub async fn restore(&self, topology: &mut Topology) -> Result<Restored, Error> {
        let ids: Vec<_> = topology.channels().collect();
        let mut restored = self.run_replay(topology.replay()).await?;
        for id in ids {
            self.channel_for(id, &mut restored.channels).await?;
        }
        topology.renumber_channels(|id| restored.channels[&id].id());
        Ok(restored)
    }

    /// Declares the exchanges, queues and bindings of `topology` again, on the connection that it
    /// describes. Use it when a cancel or a 404 shows that one of them has been deleted.
    ///
    /// Safe to cancel.
    pub async fn redeclare(&self, topology: &mut Topology) -> Result<(), Error> {
        self.run_replay(topology.replay_declarations()).await.map(drop)
    }

    async fn run_replay(&self, mut replay: Replay<'_>) -> Result<Restored, Error> {
        // No topology has a channel 0, so that id stands for the channel that declares.
        const SPARE: u16 = 0;
        let (mut channels, mut consumers) = (BTreeMap::new(), Vec::new());
        let mut refusal = None;
        while let Some(step) =
            replay.step().filter(|step| step.channel.is_none() || refusal.is_none())
        {
            let id = step.channel.unwrap_or(SPARE);
            let channel = self.channel_for(id, &mut channels).await?;
            let answered = match step.method {
                Method::BasicConsume(request) => channel.consume(request).await.map(|consumer| {
                    replay.handle_reply(basic::ConsumeOk { consumer_tag: consumer.tag() });
                    consumers.push((id, consumer));
                }),
                method => channel.call(method).await.map(|reply| {
                    replay.handle_reply(reply.view());
                }),
            };
            match answered {
                Ok(()) => continue,
                Err(error) if error.kind() != ErrorKind::ChannelClosed => return Err(error),
                Err(error) if is_missing(&error) && replay.handle_not_found() => {}
                Err(error) => {
                    refusal.get_or_insert(error);
                    replay.skip();
                }
            }
            channels.remove(&id);
            consumers.retain(|(on, _)| *on != id);
        }
        channels.remove(&SPARE);
        let consumers = consumers.into_iter().map(|(_, consumer)| consumer).collect();
        refusal.map_or(Ok(Restored { channels, consumers }), Err)
    }

    async fn channel_for(
        &self,
        id: u16,
        channels: &mut BTreeMap<u16, Channel>,
    ) -> Result<Channel, Error> {
        Ok(match channels.entry(id) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(self.open_channel().await?).clone(),
        })
    }
}

/// A transient 404 is about a queue that exists and is out of reach.
fn is_missing(error: &Error) -> bool {
    error.reply_code() == Some(ReplyCode::NOT_FOUND) && !error.is_transient()
}
