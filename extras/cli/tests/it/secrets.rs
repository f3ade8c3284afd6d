//! Credentials stay out of everything that is printed.

use harewire_codec::Secret;
use harewire_codec::amqp::{self, connection};
use harewire_codec::stream::{self, command};

use crate::support::{decode, encode, recording};

const PASSWORD: &str = "\0u\0~~~~~~~~~~~~";

fn amqp_login() -> Vec<u8> {
    let (mechanism, locale) = ("PLAIN".into(), "en".into());
    let login =
        connection::StartOk { mechanism, response: PASSWORD.into(), locale, ..Default::default() };
    encode(&[amqp::Frame::method(0, login)])
}

fn stream_login(password: &str) -> Vec<u8> {
    let (mechanism, data) = ("PLAIN".into(), Secret::from(password).into());
    let mut wire = Vec::new();
    let login = command::SaslAuthenticate { correlation_id: 1, mechanism, data };
    stream::Frame::from(login).encode(&mut wire).unwrap();
    wire
}

/// Looks for the password as text, as hex, as one byte's value and as a length.
#[track_caller]
fn assert_hidden(protocol: &str, wire: &[u8]) {
    for format in ["--full", "--json"] {
        let run = decode(&["--protocol", protocol, format], wire);
        let printed = run.stdout + &run.stderr;
        for trace in ["~", "7e7e", "0x7e", "21222191"] {
            assert!(!printed.contains(trace), "{wire:02x?} gave {printed}");
        }
    }
}

#[test]
fn recorded_logins_are_masked_unless_asked_for() {
    for name in [
        "amqp/pika-hello",
        "amqp/pika-blocked",
        "amqp/pyamqp-nowait",
        "amqp/raw-oddities",
        "stream/raw-challenge",
        "stream/raw-reauthenticate",
    ] {
        let bytes = recording(&format!("{name}.client.bin"));
        for format in ["--full", "--json"] {
            assert!(
                !decode(&[format], &bytes).clean().shows("<redacted>").stdout.contains("guest")
            );
            decode(&[format, "--show-secrets"], &bytes).clean().shows("guest");
        }
    }
}

#[test]
fn no_wrong_byte_before_a_password_lets_it_out() {
    for (protocol, login) in [("amqp", amqp_login()), ("stream", stream_login(PASSWORD))] {
        for at in 0..login.iter().position(|&byte| byte == b'~').unwrap() {
            for byte in [login[at].wrapping_add(2), login[at].wrapping_sub(8)] {
                let mut wire = login.clone();
                wire[at] = byte;
                assert_hidden(protocol, &wire);
            }
        }
    }
}

#[test]
fn a_password_that_overruns_its_frame_is_not_quoted() {
    let wire = [&stream_login("\0u\0")[..], b"~~~~~~~~"].concat();
    assert_hidden("stream", &wire);
    decode(&["--show-secrets"], &wire).says(1, "21222191");
}

#[test]
fn a_login_read_as_a_message_is_not_shown() {
    assert_hidden("message", &amqp_login());
}
