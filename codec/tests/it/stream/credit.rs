//! The credit window against a model of the broker.

use harewire_codec::stream::CreditWindow;
use proptest::collection::vec;

use crate::support::check;

/// A subscription, with everything that is on its way in either direction.
#[derive(Debug)]
struct Subscription {
    window: CreditWindow,
    /// The broker's credit, and the chunks that it has yet to send.
    credit: u32,
    backlog: u32,
    credit_in_flight: u32,
    chunks_in_flight: u32,
    held: u32,
    finished: u32,
}

impl Subscription {
    fn new(initial: u16) -> Self {
        let window = CreditWindow::new(initial);
        let credit = window.initial().into();
        Self {
            window,
            credit,
            backlog: 0,
            credit_in_flight: 0,
            chunks_in_flight: 0,
            held: 0,
            finished: 0,
        }
    }

    /// A broker starts only above half the initial credit, and then goes on as far as it can.
    fn run_broker(&mut self) {
        self.credit += std::mem::take(&mut self.credit_in_flight);
        if self.credit > u32::from(self.window.initial() / 2) {
            let sent = self.credit.min(self.backlog);
            self.credit -= sent;
            self.backlog -= sent;
            self.chunks_in_flight += sent;
        }
    }

    fn receive(&mut self, most: u32) {
        for _ in 0..most.min(self.chunks_in_flight) {
            (self.chunks_in_flight, self.held) = (self.chunks_in_flight - 1, self.held + 1);
            self.window.handle_delivered();
        }
        assert!(self.held <= self.window.initial().into());
        self.poll();
    }

    fn finish(&mut self, most: u32) {
        for _ in 0..most.min(self.held) {
            (self.held, self.finished) = (self.held - 1, self.finished + 1);
            self.window.handle_finished();
        }
        self.poll();
    }

    fn poll(&mut self) {
        while let Some(credit) = self.window.poll_credit() {
            assert!(credit > 0);
            self.credit_in_flight += credit as u32;
        }
    }

    /// Runs until `total` chunks are finished, and fails if a round brings no progress.
    fn drain(&mut self, total: u32) {
        while self.finished < total {
            let before = self.finished;
            self.run_broker();
            self.receive(u32::MAX);
            self.finish(u32::MAX);
            assert!(self.finished > before, "stalled: {self:?}");
        }
    }
}

#[test]
fn the_flow_never_stalls_and_never_overruns() {
    check(512, (0..20u16, vec((0..4, 1..6u32), 0..80)), |(initial, steps)| {
        let (mut subscription, mut written) = (Subscription::new(initial), 0);
        for (step, count) in steps {
            match step {
                0 => {
                    (subscription.backlog, written) =
                        (subscription.backlog + count, written + count)
                }
                1 => subscription.run_broker(),
                2 => subscription.receive(count),
                _ => subscription.finish(count),
            }
        }
        subscription.drain(written);
        // A live stream, where each chunk has to pass the threshold anew.
        for total in written + 1..written + 30 {
            subscription.backlog += 1;
            subscription.drain(total);
        }
    });
}

#[test]
fn the_largest_window_is_refilled_in_pieces_that_fit_the_signed_field() {
    let mut subscription = Subscription::new(u16::MAX);
    subscription.backlog = 200_000;
    subscription.drain(200_000);
}

#[test]
fn credit_is_returned_together_and_only_for_finished_chunks() {
    let mut window = CreditWindow::new(10);
    (0..10).for_each(|_| window.handle_delivered());
    assert_eq!(window.poll_credit(), None);
    (0..7).for_each(|_| window.handle_finished());
    assert_eq!((window.poll_credit(), window.poll_credit()), (Some(7), None));
}
