//! The client's handshake against a scripted broker.

use std::time::Duration;

use harewire_codec::Credentials;
use harewire_codec::amqp::{ClientConnection, ConnectionError, Frame, HandshakeError};
use harewire_codec::amqp::{HandshakeOptions, Method, Negotiated, ReplyCode, TableBuf, connection};

use crate::support::amqp_frames;

type Outcome = Result<Option<Negotiated>, HandshakeError>;

struct Client {
    connection: ClientConnection,
    out: Vec<u8>,
}

impl Client {
    fn new(change: impl FnOnce(&mut HandshakeOptions)) -> Self {
        let (mut options, mut out) = (HandshakeOptions::default(), Vec::new());
        change(&mut options);
        let mut connection = ClientConnection::new(options.into(), Duration::ZERO).unwrap();
        connection.output().write_to(&mut out).unwrap();
        assert_eq!(out, b"AMQP\0\0\x09\x01");
        Self { connection, out }
    }

    /// A client that has had the first `steps` of a plain handshake.
    fn after(steps: usize) -> Self {
        let mut client = Self::new(|_| {});
        let script = [start().into(), TUNE.into(), Method::from(connection::OpenOk::default())];
        script[..steps].iter().for_each(|&method| drop(client.hear(method).unwrap()));
        client
    }

    fn hear<'a>(&mut self, method: impl Into<Method<'a>>) -> Outcome {
        self.hear_frame(Frame::method(0, method))
    }

    fn hear_frame(&mut self, frame: Frame<'_>) -> Outcome {
        let mut wire = Vec::new();
        frame.encode(&mut wire).unwrap();
        self.feed(&wire)
    }

    fn feed(&mut self, mut wire: &[u8]) -> Outcome {
        let outcome = self.connection.handle_input(&mut wire, Duration::ZERO);
        self.out.clear();
        self.connection.output().write_to(&mut self.out).unwrap();
        match outcome {
            Ok(opened) => Ok(opened.map(|_| self.connection.negotiated().clone())),
            Err(ConnectionError::Handshake(error)) => Err(error),
            Err(error) => panic!("{error}"),
        }
    }

    fn start_ok(&mut self) -> connection::StartOk<'_> {
        assert_eq!(self.hear(start()), Ok(None));
        match amqp_frames(&self.out)[..] {
            [Frame::Method { channel: 0, method: Method::ConnectionStartOk(ok) }] => ok,
            ref other => panic!("{other:?}"),
        }
    }
}

const TUNE: connection::Tune =
    connection::Tune { channel_max: 2047, frame_max: 131_072, heartbeat: 60 };

fn start() -> connection::Start<'static> {
    let mechanisms = "ANONYMOUS AMQPLAIN PLAIN EXTERNAL CR".into();
    connection::Start { mechanisms, locales: "en_US".into(), ..Default::default() }
}

#[test]
fn each_mechanism_sends_its_own_response() {
    let amqplain = b"\x05LOGINS\0\0\0\x02me\x08PASSWORDS\0\0\0\x03new";
    let cases: [(_, _, &[u8]); 8] = [
        (Credentials::default(), "PLAIN", b"\0guest\0guest"),
        (Credentials::plain("me", b"\xff"), "PLAIN", b"\0me\0\xff"),
        (Credentials::plain("me", "old").renewed("new"), "PLAIN", b"\0me\0new"),
        (Credentials::amqplain("me", "new"), "AMQPLAIN", amqplain),
        (Credentials::amqplain("me", "old").renewed("new"), "AMQPLAIN", amqplain),
        (Credentials::external(), "EXTERNAL", b""),
        (Credentials::anonymous(), "ANONYMOUS", b""),
        (Credentials::custom("CR", "old").renewed("new"), "CR", b"new"),
    ];
    for (credentials, mechanism, response) in cases {
        let mut client = Client::new(|options| options.credentials = credentials);
        let ok = client.start_ok();
        assert_eq!((ok.mechanism, ok.response.expose()), (mechanism.into(), response));
        assert_eq!(ok.locale, "en_US");
    }
}

#[test]
fn a_mechanism_that_is_not_offered_gets_no_credentials() {
    let mut client = Client::new(|_| {});
    let start = connection::Start { mechanisms: "AMQPLAIN EXTERNAL".into(), ..Default::default() };
    assert_eq!(
        client.hear(start).unwrap_err().to_string(),
        r#"the broker does not offer the mechanism PLAIN, only "AMQPLAIN EXTERNAL""#
    );
    assert!(client.out.is_empty());
}

#[test]
fn challenges_are_answered_until_the_responder_gives_up() {
    let responder = |challenge: &[u8]| (challenge != b"?").then(|| challenge.repeat(2));
    let credentials = Credentials::custom("CR", "").with_responder(responder);
    let mut client = Client::new(|options| options.credentials = credentials);
    client.start_ok();
    for (challenge, response) in [("a", "aa"), ("b", "bb")] {
        assert_eq!(client.hear(connection::Secure { challenge: challenge.into() }), Ok(None));
        let answer = connection::SecureOk { response: response.into() };
        assert_eq!(amqp_frames(&client.out), [Frame::method(0, answer)]);
    }
    for mut client in [client, Client::after(1)] {
        let outcome = client.hear(connection::Secure { challenge: "?".into() });
        assert_eq!(outcome, Err(HandshakeError::UnansweredChallenge));
    }
}

#[test]
fn the_client_announces_itself_and_the_callers_properties_win() {
    let mut client = Client::new(|options| {
        options.connection_name = Some("billing".into());
        options.client_properties = TableBuf::new().with("product", "mine").unwrap();
    });
    let properties = client.start_ok().client_properties;
    let keys: Vec<_> = properties.iter().map(|entry| entry.unwrap().0).collect();
    assert_eq!(keys, ["product", "version", "platform", "capabilities", "connection_name"]);
    assert_eq!(properties.get("product"), Ok(Some("mine".into())));
    assert_eq!(properties.get("connection_name"), Ok(Some("billing".into())));
    let capabilities = properties.get("capabilities").unwrap().unwrap().as_table().unwrap();
    for name in ["authentication_failure_close", "consumer_cancel_notify", "connection.blocked"] {
        assert_eq!(capabilities.get(name), Ok(Some(true.into())));
    }
}

#[test]
fn tuning_stays_within_what_brokers_accept() {
    // The wish, the offer and the outcome, each as channels, frame size and heartbeat.
    for (wish, offer, agreed) in [
        ((0, 0, None), (2047, 131_072, 60), (2047, 131_072, 60)),
        ((10, 10_000, Some(5)), (2047, 131_072, 60), (10, 10_000, 5)),
        ((4000, 1 << 20, Some(600)), (2047, 131_072, 60), (2047, 131_072, 600)),
        ((1, 4096, Some(0)), (2047, 131_072, 60), (1, 8192, 0)),
        ((10, 10_000, None), (0, 0, 0), (10, 10_000, 0)),
        ((0, 0, None), (0, 0, 0), (0, 16 << 20, 0)),
        ((0, 1, None), (1, 4096, 1), (1, 4096, 1)),
    ] {
        let mut client = Client::new(|options| {
            (options.channel_max, options.frame_max, options.heartbeat) = wish;
            options.virtual_host = "sales".into();
        });
        client.start_ok();
        let (channel_max, frame_max, heartbeat) = offer;
        assert_eq!(client.hear(connection::Tune { channel_max, frame_max, heartbeat }), Ok(None));

        let (channel_max, frame_max, heartbeat) = agreed;
        let tune_ok = connection::TuneOk { channel_max, frame_max, heartbeat };
        let open = connection::Open { virtual_host: "sales".into(), ..Default::default() };
        assert_eq!(amqp_frames(&client.out), [Frame::method(0, tune_ok), Frame::method(0, open)]);
        let result = client.hear(connection::OpenOk::default()).unwrap().unwrap();
        assert_eq!((result.channel_max, result.frame_max, result.heartbeat), agreed);
    }
}

#[test]
fn a_frame_maximum_below_the_protocols_minimum_is_refused() {
    let outcome = Client::after(1).hear(connection::Tune { frame_max: 4095, ..TUNE });
    assert!(matches!(outcome, Err(HandshakeError::FrameMaxTooSmall { offered: 4095, .. })));
}

#[test]
fn a_close_is_answered_and_told_apart_by_when_it_comes() {
    for (steps, code, text) in [
        (1, 403, "the broker refused the login with 403 (access-refused): no"),
        (2, 530, "the broker refused the virtual host with 530 (not-allowed): no"),
        (2, 403, "the broker refused the virtual host with 403 (access-refused): no"),
        (2, 541, "the broker closed the connection with 541 (internal-error): no"),
        (0, 320, "the broker closed the connection with 320 (connection-forced): no"),
    ] {
        let mut client = Client::after(steps);
        let (reply_code, reply_text) = (ReplyCode(code), "no".into());
        let close = connection::Close { reply_code, reply_text, ..Default::default() };
        assert_eq!(client.hear(close).unwrap_err().to_string(), text);
        assert_eq!(amqp_frames(&client.out), [Frame::method(0, connection::CloseOk {})]);
    }
}

#[test]
fn a_closed_socket_names_the_likely_cause() {
    for (steps, cause) in [(0, "TLS"), (1, "credentials"), (2, "virtual host")] {
        let mut client = Client::after(steps);
        client.connection.handle_eof();
        assert!(client.feed(&[]).unwrap_err().to_string().contains(cause));
    }
}

#[test]
fn only_heartbeats_may_come_out_of_turn() {
    let unexpected = |outcome| match outcome {
        Err(HandshakeError::UnexpectedFrame { frame, .. }) => frame,
        other => panic!("{other:?}"),
    };
    let mut client = Client::after(0);
    assert_eq!(client.hear_frame(Frame::HEARTBEAT), Ok(None));
    assert_eq!(unexpected(client.hear_frame(Frame::method(1, start()))), "connection.start");

    assert_eq!(unexpected(Client::after(0).hear(TUNE)), "connection.tune");
    assert_eq!(unexpected(Client::after(1).hear(start())), "connection.start");
}

#[test]
fn a_virtual_host_that_cannot_be_sent_fails_before_anything_is() {
    let mut options = HandshakeOptions::default();
    options.virtual_host = "v".repeat(256);
    let error = ClientConnection::new(options.into(), Duration::ZERO).unwrap_err();
    assert!(error.to_string().starts_with("cannot write connection.open virtual_host"), "{error}");
}
