//! The client's handshake against a scripted broker.

use std::time::Duration;

use harewire_codec::Credentials;
use harewire_codec::stream::command::{self, Challenge, CommandVersions};
use harewire_codec::stream::{ClientConnection, ClientEvent, ConnectionError};
use harewire_codec::stream::{Frame, HandshakeError, HandshakeOptions, ListBuf, MapBuf};
use harewire_codec::stream::{Negotiated, PublishBuilder, ResponseCode, Side, StringsBuf};

use crate::support::stream_frames;

type Outcome = Result<Option<Negotiated>, HandshakeError>;

struct Client {
    connection: ClientConnection,
    /// Everything that it has sent.
    out: Vec<u8>,
    broker_version: &'static str,
    offer: command::Tune,
}

impl Client {
    fn new(change: impl FnOnce(&mut HandshakeOptions)) -> Self {
        let (mut options, mut out) = (HandshakeOptions::default(), Vec::new());
        change(&mut options);
        let mut connection = ClientConnection::new(options.into(), Duration::ZERO).unwrap();
        connection.output().write_to(&mut out).unwrap();
        let offer = command::Tune { frame_max: 1 << 20, heartbeat: 60 };
        Self { connection, out, broker_version: "4.2.5", offer }
    }

    /// A client that has had the first `steps` of a plain handshake.
    fn after(steps: usize) -> Self {
        let mut client = Self::new(|_| {});
        client.run(0..steps);
        client
    }

    fn run(&mut self, steps: std::ops::Range<usize>) -> Option<Negotiated> {
        steps.into_iter().find_map(|step| self.step(step, ResponseCode::OK).unwrap())
    }

    fn sent(&self) -> Vec<Frame<'_>> {
        stream_frames(&self.out, Side::Client)
    }

    fn last_id(&self) -> u32 {
        self.sent().last().unwrap().correlation_id().unwrap()
    }

    fn hear<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Outcome {
        let wire = super::frame(frame);
        let event = self.connection.handle_input(&mut &wire[..], Duration::ZERO);
        self.connection.output().write_to(&mut self.out).unwrap();
        match event {
            Ok(None) => Ok(None),
            Ok(Some(ClientEvent::Opened)) => Ok(Some(self.connection.negotiated().clone())),
            Err(ConnectionError::Handshake(error)) => Err(error),
            other => panic!("{other:?}"),
        }
    }

    /// Plays the broker's frame number `step` of six.
    fn step(&mut self, step: usize, response_code: ResponseCode) -> Outcome {
        let correlation_id = self.last_id();
        let properties = MapBuf::new().with(("version", self.broker_version)).unwrap();
        let mechanisms =
            StringsBuf::from_items(["ANONYMOUS", "AMQPLAIN", "PLAIN", "EXTERNAL"]).unwrap();
        let versions = [(2, 2), (0x1c, 1), (0x1d, 1)].map(|(key, max_version)| CommandVersions {
            key,
            min_version: 1,
            max_version,
        });
        let commands = ListBuf::<CommandVersions>::from_items(versions).unwrap();
        let (properties, mechanisms, commands) =
            (properties.view(), mechanisms.view(), commands.view());
        let script: [Frame<'_>; 6] = [
            command::PeerPropertiesResponse { correlation_id, response_code, properties }.into(),
            command::SaslHandshakeResponse { correlation_id, response_code, mechanisms }.into(),
            command::SaslAuthenticateResponse { correlation_id, response_code, challenge: None }
                .into(),
            self.offer.into(),
            command::OpenResponse { correlation_id, response_code, properties: None }.into(),
            command::ExchangeCommandVersionsResponse { correlation_id, response_code, commands }
                .into(),
        ];
        self.hear(script[step])
    }

    fn challenge(&mut self, data: &str) -> Outcome {
        self.hear(command::SaslAuthenticateResponse {
            correlation_id: self.last_id(),
            response_code: ResponseCode::SASL_CHALLENGE,
            challenge: Some(Challenge { data: data.into(), wide_length: false }),
        })
    }

    /// The mechanism and data of the last frame, which must be a login.
    fn login(&self) -> (&[u8], &[u8]) {
        match *self.sent().last().unwrap() {
            Frame::SaslAuthenticate(login) => (login.mechanism, login.data.0.unwrap().expose()),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn no_step_is_sent_ahead_of_the_answer_before_it() {
    let all = [
        "peer-properties",
        "sasl-handshake",
        "sasl-authenticate",
        "tune-response",
        "open",
        "exchange-command-versions",
    ];
    for (steps, sent) in [1, 2, 3, 3, 5, 6, 6].into_iter().enumerate() {
        let names: Vec<_> = Client::after(steps).sent().iter().map(Frame::name).collect();
        assert_eq!(names, all[..sent]);
    }
}

#[test]
fn each_mechanism_sends_its_own_response() {
    let amqplain = b"\x05LOGINS\0\0\0\x02me\x08PASSWORDS\0\0\0\x02pw";
    let cases: [(_, &str, &[u8]); 4] = [
        (Credentials::plain("me", "pw"), "PLAIN", b"\0me\0pw"),
        (Credentials::amqplain("me", "pw"), "AMQPLAIN", amqplain),
        (Credentials::external(), "EXTERNAL", b""),
        (Credentials::anonymous(), "ANONYMOUS", b""),
    ];
    for (credentials, mechanism, response) in cases {
        let mut client = Client::new(|options| options.credentials = credentials);
        client.run(0..2);
        assert_eq!(client.login(), (mechanism.as_bytes(), response));
        assert!(client.run(2..6).is_some());
    }
}

#[test]
fn a_mechanism_that_is_not_offered_gets_no_credentials() {
    let mut client = Client::new(|options| options.credentials = Credentials::custom("CR", "x"));
    client.run(0..1);
    assert_eq!(
        client.step(1, ResponseCode::OK).unwrap_err().to_string(),
        r#"the broker does not offer the mechanism CR, only "ANONYMOUS AMQPLAIN PLAIN EXTERNAL""#
    );
    assert_eq!(client.sent().len(), 2);
}

#[test]
fn challenges_are_answered_only_with_a_responder() {
    let credentials = Credentials::external().with_responder(|challenge| Some(challenge.repeat(2)));
    let mut client = Client::new(|options| options.credentials = credentials);
    client.run(0..2);
    for (challenge, response) in [("a", b"aa"), ("b", b"bb")] {
        assert_eq!(client.challenge(challenge), Ok(None));
        assert_eq!(client.login().1, response);
    }
    assert!(client.run(2..6).is_some());
    assert_eq!(Client::after(2).challenge("a"), Err(HandshakeError::UnansweredChallenge));
}

#[test]
fn the_client_announces_itself_and_the_callers_properties_win() {
    let client = Client::new(|options| {
        options.connection_name = Some("billing".into());
        options.client_properties.push(("product", "mine")).unwrap();
    });
    let Frame::PeerProperties(request) = client.sent()[0] else { unreachable!() };
    let keys: Vec<_> = request.properties.iter().map(|pair| pair.key).collect();
    assert_eq!(keys, ["product", "version", "platform", "connection_name"]);
    assert_eq!(request.properties.get("product").unwrap(), "mine");
    assert_eq!(request.properties.get("connection_name").unwrap(), "billing");
}

#[test]
fn tuning_takes_the_smaller_frame_and_the_callers_heartbeat() {
    for (wish, (frame_max, heartbeat), agreed) in [
        ((0, None), (1 << 20, 60), (1 << 20, 60)),
        ((4096, Some(5)), (1 << 20, 60), (4096, 5)),
        ((1 << 30, Some(0)), (1 << 20, 60), (1 << 20, 0)),
        ((4096, Some(600)), (0, 0), (4096, 600)),
        ((0, None), (0, 0), (0, 0)),
    ] {
        let mut client = Client::new(|options| (options.frame_max, options.heartbeat) = wish);
        client.offer = command::Tune { frame_max, heartbeat };
        let result = client.run(0..6).unwrap();
        assert_eq!((result.frame_max, result.heartbeat), agreed);
        let (frame_max, heartbeat) = agreed;
        assert_eq!(client.sent()[3], command::TuneResponse { frame_max, heartbeat }.into());
    }
}

#[test]
fn versions_are_exchanged_only_from_3_11_and_only_for_deliver() {
    for (version, is_new) in [
        ("3.9.29", false),
        ("3.10.8", false),
        ("3.11.0", true),
        ("3.13.7+2.gabc", true),
        ("4.0.0-rc.1", true),
        ("10.1", true),
        ("4", false),
        ("", false),
    ] {
        let mut client = Client::new(|_| {});
        client.broker_version = version;
        assert_eq!(client.run(0..6).unwrap().commands.is_some(), is_new, "{version}");
        match client.sent()[5..] {
            [Frame::ExchangeCommandVersions(request)] if is_new => {
                let deliver = CommandVersions { key: 8, min_version: 1, max_version: 2 };
                assert!(request.commands.iter().eq([deliver]));
            }
            [] if !is_new => {}
            ref other => panic!("{version}: {other:?}"),
        }
    }
}

#[test]
fn the_result_tells_what_the_broker_can_take() {
    let [old, new] = ["3.10.8", "4.2.5"]
        .map(|broker_version| Client { broker_version, ..Client::new(|_| {}) }.run(0..6).unwrap());
    let mut filtered = Vec::new();
    PublishBuilder::new(&mut filtered, 0, 0).push_filtered(1, "f", "").unwrap();
    for (frame, expected) in [
        (command::Publish::empty(0).into(), [true, true]),
        (command::Partitions::default().into(), [true, true]),
        (command::CloseResponse::default().into(), [true, true]),
        (stream_frames(&filtered, Side::Client)[0], [false, true]),
        (command::StreamStats::default().into(), [false, true]),
        (command::SaslAuthenticate::default().into(), [false, true]),
        (command::ConsumerUpdateResponse::default().into(), [false, true]),
        (command::ResolveOffsetSpec::default().into(), [false, false]),
    ] {
        assert_eq!([old.supports(&frame), new.supports(&frame)], expected, "{frame:?}");
    }
    assert_eq!([old.supports_filtering(), new.supports_filtering()], [false, true]);
}

#[test]
fn a_refusal_is_told_apart_by_its_step() {
    for (step, code, text) in [
        (0, 15, "the broker sent peer-properties-response with 15 (internal-error)"),
        (1, 15, "the broker sent sasl-handshake-response with 15 (internal-error)"),
        (2, 11, "the broker refused the login with 11 (authentication-failure-loopback)"),
        (4, 12, "the broker refused the virtual host with 12 (virtual-host-access-failure)"),
    ] {
        assert_eq!(
            Client::after(step).step(step, ResponseCode(code)).unwrap_err().to_string(),
            text
        );
    }
}

#[test]
fn a_close_is_answered_and_reported() {
    let mut client = Client::after(4);
    let (code, reason) = (ResponseCode::FRAME_TOO_LARGE, "no".into());
    let error =
        client.hear(command::Close { correlation_id: 1, response_code: code, reason }).unwrap_err();
    assert_eq!(error.to_string(), "the broker closed the connection with 14 (frame-too-large): no");
    let answer = command::CloseResponse { correlation_id: 1, response_code: ResponseCode::OK };
    assert_eq!(client.sent().last(), Some(&answer.into()));
}

#[test]
fn a_closed_socket_names_the_likely_cause() {
    for (steps, cause) in [(0, "TLS"), (2, "credentials"), (4, "virtual host")] {
        let mut connection = Client::after(steps).connection;
        connection.handle_eof();
        let error = connection.handle_input(&mut &[][..], Duration::ZERO).unwrap_err();
        assert!(error.to_string().contains(cause));
    }
}

#[test]
fn only_heartbeats_may_come_out_of_turn() {
    for steps in 0..6 {
        for step in (0..6).filter(|&step| step != steps) {
            let outcome = Client::after(steps).step(step, ResponseCode::OK);
            assert!(matches!(outcome, Err(HandshakeError::UnexpectedFrame { .. })), "{outcome:?}");
        }
        assert_eq!(Client::after(steps).hear(Frame::HEARTBEAT), Ok(None));
    }
    let stray = command::PeerPropertiesResponse { correlation_id: 99, ..Default::default() };
    assert!(Client::after(0).hear(stray).is_err());
}

#[test]
fn a_virtual_host_that_cannot_be_sent_fails_before_anything_is() {
    let mut options = HandshakeOptions::default();
    options.virtual_host = "v".repeat(65_536);
    let error = ClientConnection::new(options.into(), Duration::ZERO).unwrap_err();
    assert!(error.to_string().starts_with("cannot write open virtual_host"), "{error}");
}
