//! The client's connection URIs.

use harewire_client::{ErrorKind, amqp, stream};

/// A password that no input is likely to hold, and that holds no character of a URI's syntax.
const PASSWORD: &str = "Zq7vK2xWp9";

/// Taken as the text after a scheme, `data` reads the same for both protocols, and never brings a
/// password into an error. Taken as three parts and escaped, it reads back as those parts.
pub fn check(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    protocols_agree(&text);
    if !text.contains(PASSWORD) {
        password_stays_hidden(&text);
    }
    let mut parts = data.splitn(3, |&byte| byte == b'\n');
    if let (Some(user), Some(password), Some(host)) = (parts.next(), parts.next(), parts.next()) {
        parts_survive(user, password, &String::from_utf8_lossy(host));
    }
}

fn protocols_agree(rest: &str) {
    for (one, other) in [("amqp", "rabbitmq-stream"), ("amqps", "rabbitmq-stream+tls")] {
        let one = format!("{one}://{rest}").parse::<amqp::Options>();
        match (one, format!("{other}://{rest}").parse::<stream::Options>()) {
            (Ok(one), Ok(other)) => {
                assert!(!one.host.is_empty() && one.port != 0);
                assert_eq!((one.host, one.tls.is_some()), (other.host, other.tls.is_some()));
                let (one, other) = (one.handshake, other.handshake);
                assert_eq!(one.virtual_host, other.virtual_host);
                assert_eq!(one.credentials.response(), other.credentials.response());
            }
            (Err(one), Err(other)) => {
                assert_eq!(one.kind(), ErrorKind::InvalidUri);
                let other = other.to_string().replace("rabbitmq-stream+tls://", "amqps://");
                assert_eq!(one.to_string(), other);
            }
            outcomes => panic!("{rest:?}: {outcomes:?}"),
        }
    }
}

/// Whatever stands before or after it, unescaped, as when a password is pasted in.
fn password_stays_hidden(text: &str) {
    let (before, after) = text.split_once('\n').unwrap_or((text, ""));
    // The paste can make a valid URI whose last `@` is in a name or a path that a parameter gives.
    // Ours is then no password, and nothing could tell.
    let is_another_uri = text.contains("connection_name=") || text.contains("file=");
    let shown = match format!("amqp://user:{before}{PASSWORD}{after}@host").parse::<amqp::Options>()
    {
        Ok(_) if is_another_uri => return,
        Ok(options) => format!("{options:?}"),
        Err(error) => format!("{error} {error:?}"),
    };
    assert!(!shown.contains(PASSWORD), "{shown}");
}

fn parts_survive(user: &[u8], password: &[u8], virtual_host: &str) {
    let escape = |part: &[u8]| part.iter().map(|byte| format!("%{byte:02x}")).collect::<String>();
    let (login, path) =
        ([escape(user), escape(password)].join(":"), escape(virtual_host.as_bytes()));
    let options: amqp::Options =
        format!("amqp://{login}@host/{path}").parse().expect("a sound URI");
    assert_eq!(options.handshake.credentials.response().expose(), [&[], user, password].join(&0));
    assert_eq!(options.handshake.virtual_host, if path.is_empty() { "/" } else { virtual_host });
}
