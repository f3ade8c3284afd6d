//! What is sent: bodies by reference, frame maxima, and writes that fall short.

use std::io::{self, ErrorKind, IoSlice, Write};

use bytes::{Buf, Bytes};
use harewire_codec::amqp::{Properties, basic};
use proptest::collection::vec;

use super::{Client, client, join_with_channels, opened, server};
use crate::connection::{NOTHING, pattern};
use crate::support::allocator::{allocated, retained};
use crate::support::check;

fn publish<'a>(client: &mut Client, body: impl Into<harewire_codec::amqp::Body<'a>>) {
    client.publish(1, basic::Publish::default(), Properties::EMPTY, body).unwrap();
}

#[test]
fn a_body_is_split_at_the_frame_maximum() {
    let (mut client, _) = opened();
    for (len, pieces) in
        [(0, &[][..]), (131_063, &[131_063]), (131_064, &[131_064]), (131_065, &[131_064, 1])]
    {
        let body = Bytes::from(vec![0; len]);
        let pieces: Vec<_> = pieces.iter().map(|len| format!("1 content-body {len}")).collect();
        publish(&mut client, &body);
        assert_eq!(client.sent()[2..], pieces);
        publish(&mut client, &body[..]);
        assert_eq!(client.sent()[2..], pieces);
    }
}

#[test]
fn a_large_body_is_queued_by_reference_until_it_is_written() {
    let (mut client, mut server) = opened();
    let body = Bytes::from(pattern(0, 1 << 20));
    let bytes = allocated(|| {
        publish(&mut client, &body);
        server.send_message(1, basic::Deliver::default(), Properties::EMPTY, &body).unwrap();
    });
    assert!(bytes < 4096, "{bytes} bytes");
    for output in [client.output(), server.output()] {
        let mut slices = [IoSlice::new(&[]); 32];
        let count = output.chunks_vectored(&mut slices);
        let lent = slices[..count].iter().filter(|s| body.as_ptr_range().contains(&s.as_ptr()));
        // The last frame has 64 bytes, which are cheaper to copy.
        assert_eq!(lent.map(|slice| slice.len()).sum::<usize>(), body.len() - 64);
    }
    assert_eq!(server.hear(&mut client), ["1 publish 1048576"]);
    assert!(!body.is_unique());
    assert_eq!(client.hear(&mut server), ["1 delivery 1048576"]);
    assert!(body.is_unique());

    let small = Bytes::from(vec![0; 16 * 1024 - 1]);
    publish(&mut client, &small);
    assert!(small.is_unique());
}

#[test]
fn properties_above_the_frame_maximum_fail_a_publish_and_pass_in_a_delivery() {
    let client = client(|o| o.handshake.frame_max = 8192);
    let (mut client, mut server) = join_with_channels(client, server(|_| ()));
    let large = Properties::from_bytes(&[0; 9000]);
    for body in [Bytes::new(), vec![0; 20_000].into()] {
        assert!(client.publish(1, basic::Publish::default(), large, &body).is_err());
        assert_eq!(client.sent(), NOTHING);
        server.send_message(1, basic::Deliver::default(), large, &body).unwrap();
        assert_eq!(client.hear(&mut server), [format!("1 delivery {}", body.len())]);
    }
}

/// Takes `room` bytes, a few at a time, and then would block.
struct Narrow {
    wire: Vec<u8>,
    room: usize,
    is_interrupted: bool,
}

impl Write for Narrow {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.is_interrupted = !self.is_interrupted;
        match (self.is_interrupted, self.room) {
            (true, _) => return Err(ErrorKind::Interrupted.into()),
            (_, 0) => return Err(ErrorKind::WouldBlock.into()),
            _ => {}
        }
        let mut block = vec![0; self.room.min(20_000)];
        let len = (&mut block[..]).write_vectored(slices)?;
        self.wire.extend_from_slice(&block[..len]);
        self.room -= len;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn shared_and_copied_bodies_leave_as_the_same_bytes_however_writes_fall_short() {
    let bodies = Bytes::from(pattern(0, 40_000));
    check(100, vec((0..40_000usize, 0..40_000usize), 1..8), |steps| {
        let small_frames =
            || join_with_channels(client(|o| o.handshake.frame_max = 8192), server(|_| ())).0;
        let (mut sharing, mut copying) = (small_frames(), small_frames());
        let mut socket = Narrow { wire: Vec::new(), room: 0, is_interrupted: false };
        for (len, room) in steps {
            publish(&mut sharing, &bodies.slice(..len));
            publish(&mut copying, &bodies[..len]);
            socket.room = room;
            let outcome = sharing.output().write_to(&mut socket).map_err(|error| error.kind());
            let is_done = sharing.output().is_empty();
            assert_eq!(outcome, if is_done { Ok(()) } else { Err(ErrorKind::WouldBlock) });
            assert_eq!(socket.wire.len() + sharing.output().len(), copying.output().len());
        }
        let left = sharing.output().len();
        socket.wire.extend_from_slice(&sharing.output().copy_to_bytes(left));
        assert!(socket.wire == copying.written());
    });
}

#[test]
fn a_writer_that_takes_nothing_is_an_error() {
    let error = client(|_| ()).output().write_to(&mut &mut [0; 4][..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WriteZero);
}

#[test]
fn the_room_of_a_burst_is_given_back_also_after_short_writes() {
    let (mut client, _) = opened();
    let body = vec![0; 8 << 20];
    let held = retained(|| {
        publish(&mut client, &body);
        while !client.output().is_empty() {
            let len = client.output().len().min(100_000);
            client.output().advance(len);
        }
    });
    assert!(held <= 0, "{held} bytes");
}
