//! Confirming publishes, one by one or those together that were read together.

use harewire_codec::amqp::basic;

use crate::clients::Mode;
use crate::ids::{ChannelId, ConnectionId};
use crate::state::State;

impl State {
    /// Answers the channel's next publish, now or with those that follow it.
    pub(super) fn confirm(&mut self, id: ChannelId, is_taken: bool) {
        if !is_taken {
            self.send_confirm(id);
        }
        let Mode::Confirming { last_publish, last_answered } = &mut self.channel(id).mode else {
            return;
        };
        *last_publish += 1;
        let delivery_tag = *last_publish;
        if !is_taken {
            *last_answered = delivery_tag;
            self.send(id, basic::Nack { delivery_tag, multiple: false, requeue: false });
        } else if self.options.batch_confirms {
            self.unconfirmed.insert(id);
        } else {
            self.send_confirm(id);
        }
    }

    /// Sends the confirms that a connection's channels have put off.
    pub(crate) fn send_confirms(&mut self, id: ConnectionId) {
        while let Some(&channel) = self.unconfirmed.range(ChannelId::all(id)).next() {
            self.send_confirm(channel);
        }
    }

    pub(super) fn send_confirm(&mut self, id: ChannelId) {
        self.unconfirmed.remove(&id);
        let Mode::Confirming { last_publish, last_answered } = &mut self.channel(id).mode else {
            return;
        };
        let delivery_tag = *last_publish;
        let count = delivery_tag - std::mem::replace(last_answered, delivery_tag);
        if count > 0 {
            self.send(id, basic::Ack { delivery_tag, multiple: count > 1 });
        }
    }
}
