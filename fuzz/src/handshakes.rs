//! The AMQP 0-9-1 handshake, under any sequence of frames.

use std::time::Duration;

use harewire_codec::amqp::Method;
use harewire_codec::{Credentials, Limits, amqp};

use crate::{report, show};

const PASSWORD: &str = "correct horse battery staple";

/// Reads `data` as credentials, the client's tuning, and the broker's frames.
///
/// Whatever they are, the client writes only valid frames and in the protocol's order, opens only
/// after all of them, agrees to no more than was offered, and is silent once it has ended.
pub fn check(data: &[u8]) {
    let Some((&[mode, tuning], input)) = data.split_first_chunk() else { return };
    let credentials = match mode >> 1 & 3 {
        0 => Credentials::plain("user", PASSWORD),
        1 => Credentials::amqplain("user", PASSWORD),
        2 => Credentials::external(),
        _ => Credentials::custom("RABBIT-CR-DEMO", PASSWORD)
            .with_responder(|challenge| (!challenge.is_empty()).then(|| PASSWORD.into())),
    };
    let described = open_amqp(input, credentials, tuning);
    assert!(!described.contains(PASSWORD) || String::from_utf8_lossy(input).contains(PASSWORD));
}

/// Returns the connection's last `Debug` text.
fn open_amqp(input: &[u8], credentials: Credentials, tuning: u8) -> String {
    const ORDER: [&str; 4] =
        ["protocol-header", "connection.start-ok", "connection.tune-ok", "connection.open"];
    let mut options = amqp::HandshakeOptions::default();
    options.credentials = credentials;
    options.channel_max = tuning.into();
    options.frame_max = 1024 * u32::from(tuning);
    options.heartbeat = (tuning & 1 == 1).then_some(tuning.into());
    options.connection_name = (tuning & 2 == 2).then(|| "fuzz".into());

    let (mut out, mut opened) = (Vec::new(), false);
    let mut client = amqp::ClientConnection::new(options.into(), Duration::ZERO).unwrap();
    client.handle_eof();
    let outcome = client.handle_input(&mut &input[..], Duration::ZERO);
    client.output().write_to(&mut out).unwrap();
    match outcome {
        Ok(Some(amqp::ClientEvent::Opened)) => {
            let offer = amqp::Frames::new(input).find_map(|frame| match frame {
                Ok(amqp::Frame::Method { method: Method::ConnectionTune(tune), .. }) => Some(tune),
                _ => None,
            });
            let (offer, agreed) = (offer.expect("the broker has tuned"), client.negotiated());
            assert_within(agreed.channel_max.into(), offer.channel_max.into());
            assert_within(agreed.frame_max, offer.frame_max);
            assert!(agreed.frame_max >= 4096);
            show(agreed);
            opened = true;
        }
        Ok(other) => panic!("the login ended with {other:?}"),
        Err(error) => {
            report(&error);
            assert_eq!(client.handle_input(&mut &input[..], Duration::ZERO).err(), Some(error));
            assert!(client.output().is_empty());
        }
    }

    let mut frames = amqp::Frames::new(&out);
    let mut sent = Vec::new();
    for frame in frames.by_ref().map(Result::unwrap) {
        assert_eq!((frame.channel(), frame.validate(&Limits::default())), (0, Ok(())));
        sent.push(frame.name());
    }
    assert!(frames.remaining().is_empty());
    sent.retain(|name| !["connection.secure-ok", "connection.close-ok"].contains(name));
    assert!(ORDER.starts_with(&sent) && (!opened || sent == ORDER), "sent {sent:?}");
    format!("{client:?}")
}

/// Zero means no maximum.
fn assert_within(agreed: u32, offered: u32) {
    assert!(offered == 0 || (1..=offered).contains(&agreed), "{agreed} is above {offered}");
}
