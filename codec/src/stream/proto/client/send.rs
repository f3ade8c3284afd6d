//! What a client sends.

use bytes::BytesMut;

use super::connection::{ClientConnection, OpenRequest};
use super::login::authenticate;
use super::subscription::Subscription;
use crate::SendError;
use crate::stream::frame::command;
use crate::stream::frame::{Frame, PublishBuilder, encode_command};
use crate::stream::proto::close::CloseReason;
use crate::stream::proto::credit::CreditWindow;

/// The longest publisher or consumer name. Older brokers accept more, and fail later
/// (spec/stream.md, "Publishing").
const REFERENCE_MAX: usize = 255;

impl ClientConnection {
    /// Reserves an unused id for [`DeclarePublisher`](command::DeclarePublisher).
    ///
    /// The id is not returned again until that request could not be sent, the broker has refused
    /// it, or the broker has answered [`DeletePublisher`](command::DeletePublisher). A late confirm
    /// therefore never reaches a new owner.
    pub fn reserve_publisher_id(&mut self) -> Result<u8, SendError> {
        self.publishers.reserve()
    }

    /// Reserves an unused id for [`Subscribe`](command::Subscribe).
    ///
    /// The id is not returned again until that request could not be sent, the broker has refused
    /// it, or the broker has answered [`Unsubscribe`](command::Unsubscribe). A late chunk therefore
    /// never reaches a new owner.
    pub fn reserve_subscription_id(&mut self) -> Result<u8, SendError> {
        self.subscriptions.reserve()
    }

    /// Releases a reserved publisher id that will not be declared. Any other id is unaffected.
    pub fn release_publisher_id(&mut self, id: u8) {
        self.publishers.release(id);
    }

    /// Releases a reserved subscription id that will not be used. Any other id is unaffected.
    pub fn release_subscription_id(&mut self, id: u8) {
        self.subscriptions.release(id);
    }

    /// Sends a request under a new correlation id, and returns that id. The request is a command's
    /// struct or a [`Frame`], and any number can be outstanding.
    pub fn call<'a>(&mut self, request: impl Into<Frame<'a>>) -> Result<u32, SendError> {
        let request = request.into();
        let misuse = SendError::Misuse { what: request.name(), why: "gets no response: use send" };
        if !request.expects_reply() {
            return Err(misuse);
        }
        self.send_frame(request)?.ok_or(misuse)
    }

    /// Sends any frame. A request is assigned a correlation id, which is returned.
    ///
    /// Frames that would make the broker close the connection are refused: a command that the
    /// broker is too old for, a negative credit, or a reference of over 255 bytes. The reason of a
    /// Close is truncated to fit.
    #[inline(always)]
    pub fn send<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Result<Option<u32>, SendError> {
        let (frame, frame_max) = (frame.into(), self.negotiated.frame_max);
        match frame {
            Frame::StoreOffset(store)
                if self.is_open() && store.reference.len() <= REFERENCE_MAX =>
            {
                Ok(encode_command(&store, self.life.out.tail(), frame_max).map(|()| None)?)
            }
            _ => self.send_frame(frame),
        }
    }

    /// Calls `fill` to encode entries directly into the output, and returns its result. The entries
    /// are split into frames by their encoded size.
    ///
    /// If an entry can never fit, only that entry fails, inside `fill`. The outer error means that
    /// nothing was sent: the connection is not open, or there were filter values for a broker
    /// before 3.13.
    #[inline]
    pub fn publish<T>(
        &mut self,
        publisher_id: u8,
        fill: impl FnOnce(&mut PublishBuilder<'_, BytesMut>) -> T,
    ) -> Result<T, SendError> {
        self.life.check_open()?;
        let (out, negotiated) = (self.life.out.tail(), &self.negotiated);
        let start = out.len();
        let mut entries = PublishBuilder::new(out, publisher_id, negotiated.frame_max);
        let (filled, has_filter_values) = (fill(&mut entries), entries.has_filter_values);
        drop(entries);
        // A broker closes the connection on a version that it does not know
        // (spec/stream.md, "Framing"), and only what `fill` has written shows which it needs.
        if has_filter_values && !negotiated.supports_filtering() {
            out.truncate(start);
            return Err(SendError::Unsupported("filter values"));
        }
        Ok(filled)
    }

    /// Records that the application has finished one of a subscription's chunks, even if it skipped
    /// every record, and sends credit as a [`CreditWindow`] does. The application then never holds
    /// more chunks than the credit that it subscribed with.
    ///
    /// Either call this for every chunk or send [`Credit`](command::Credit) yourself. It does
    /// nothing once the subscription or the connection is being ended.
    #[inline]
    pub fn finish_chunk(&mut self, subscription_id: u8) {
        self.update_credit(subscription_id, CreditWindow::handle_finished);
    }

    /// Updates a subscription's window, sends the credit that is then due, and returns the
    /// subscription's start. A caller who sends credit itself never finishes a chunk, so none is due.
    #[inline]
    pub(super) fn update_credit(
        &mut self,
        subscription_id: u8,
        change: impl FnOnce(&mut CreditWindow),
    ) -> Option<u64> {
        let is_open = self.is_open();
        let (subscription, is_ending) = self.subscriptions.get_mut(subscription_id)?;
        if is_open && !is_ending {
            change(&mut subscription.window);
            while let Some(credit) = subscription.window.poll_credit() {
                let credit = command::Credit { subscription_id, credit };
                encode_command(&credit, self.life.out.tail(), 0)
                    .expect("a Credit has a fixed size");
            }
        }
        Some(subscription.start)
    }

    /// Renews the password or token that the connection was opened with, before it expires, and
    /// answers any challenge as the login did. It needs a broker from 3.13 on, which closes the
    /// connection if it refuses the secret.
    pub fn update_secret(&mut self, secret: impl AsRef<[u8]>) -> Result<u32, SendError> {
        let renewed = self.options.credentials.renewed(secret);
        let correlation_id = self.call(authenticate(&renewed, None))?;
        self.requests.entry(correlation_id).and_modify(|request| request.is_renewal = true);
        Ok(correlation_id)
    }

    /// Closes the connection, which ends with [`Closed`](crate::stream::ClientEvent::Closed) if the broker
    /// agrees. The default reason is a normal close.
    pub fn close(&mut self, reason: &CloseReason) -> Result<u32, SendError> {
        self.life.check_open()?;
        let correlation_id = self.next_correlation_id();
        reason.send(correlation_id, &mut self.life.out);
        self.add_request(correlation_id, &command::Close::default().into(), None);
        self.life.begin_close();
        Ok(correlation_id)
    }

    /// Stops waiting for a request's response, so that requests do not accumulate if the broker
    /// never answers. No event is reported for it, but it may still take effect.
    pub fn forget(&mut self, correlation_id: u32) {
        match self.requests.get_mut(&correlation_id) {
            // The connection needs these responses itself.
            Some(request) if request.id.is_some() || request.key == command::Close::KEY => {
                request.is_wanted = false;
            }
            _ => _ = self.requests.remove(&correlation_id),
        }
    }

    fn send_frame(&mut self, frame: Frame<'_>) -> Result<Option<u32>, SendError> {
        self.try_send(frame).inspect_err(|_| match frame {
            Frame::DeclarePublisher(declare) => self.publishers.release(declare.publisher_id),
            Frame::Subscribe(subscribe) => self.subscriptions.release(subscribe.subscription_id()),
            _ => {}
        })
    }

    #[inline]
    fn try_send(&mut self, frame: Frame<'_>) -> Result<Option<u32>, SendError> {
        self.life.check_open()?;
        self.check(&frame)?;
        let frame_max = self.negotiated.frame_max;
        if let Frame::Close(close) = frame {
            return self.close(&CloseReason::of(&close)).map(Some);
        }
        if !frame.expects_reply() {
            frame.encode_within(self.life.out.tail(), frame_max)?;
            if let Frame::ConsumerUpdateResponse(response) = &frame {
                self.subscriptions.declared_mut().for_each(|s| s.handle_update_response(response));
                self.requested_subscriptions()
                    .for_each(|(_, s)| s.handle_update_response(response));
            }
            return Ok(None);
        }
        let request = self.next_correlation_id();
        frame.with_correlation_id(request).encode_within(self.life.out.tail(), frame_max)?;
        let id = frame.publisher_id().or(frame.subscription_id());
        match (frame, id) {
            (Frame::DeclarePublisher(_), Some(id)) => self.publishers.handle_declaring(id),
            (Frame::DeletePublisher(_), Some(id)) => self.publishers.handle_deleting(id),
            (Frame::Subscribe(_), Some(id)) => self.subscriptions.handle_declaring(id),
            (Frame::Unsubscribe(_), Some(id)) => self.subscriptions.handle_deleting(id),
            _ => {}
        }
        self.add_request(request, &frame, id);
        Ok(Some(request))
    }

    fn check(&self, frame: &Frame<'_>) -> Result<(), SendError> {
        let misuse = |why| Err(SendError::Misuse { what: frame.name(), why });
        match *frame {
            Frame::Unknown(_) => Ok(()),
            // An unknown key or version would close the connection (spec/stream.md, "Framing").
            _ if !self.negotiated.supports(frame) => Err(SendError::Unsupported(frame.name())),
            // The field is signed, but credit cannot be taken back (spec/stream.md, "Credit").
            Frame::Credit(credit) if credit.credit < 0 => misuse("must not be negative"),
            Frame::DeclarePublisher(command::DeclarePublisher { reference, .. })
            | Frame::QueryPublisherSequence(command::QueryPublisherSequence {
                reference, ..
            })
            | Frame::StoreOffset(command::StoreOffset { reference, .. })
            | Frame::QueryOffset(command::QueryOffset { reference, .. })
                if reference.len() > REFERENCE_MAX =>
            {
                misuse("has a reference of over 255 bytes")
            }
            _ => Ok(()),
        }
    }

    fn add_request(&mut self, correlation_id: u32, frame: &Frame<'_>, id: Option<u8>) {
        let subscription = match frame {
            Frame::Subscribe(subscribe) => Some(Subscription::new(subscribe)),
            _ => None,
        };
        let request =
            OpenRequest { key: frame.key(), id, subscription, is_renewal: false, is_wanted: true };
        self.requests.insert(correlation_id, request);
    }

    /// After the ids have wrapped, one that still awaits its response is skipped, since a
    /// response is matched by its id alone (spec/stream.md, "Framing").
    pub(super) fn next_correlation_id(&mut self) -> u32 {
        loop {
            self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
            if !self.requests.contains_key(&self.last_correlation_id) {
                return self.last_correlation_id;
            }
        }
    }
}
