//! Certificates that other clients accept and rustls does not, served by OpenSSL.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use harewire_client::{Error, ErrorKind, amqp};
use harewire_testbed::unique_name;
use tokio::net::TcpStream;

const NAMED: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1";
const UNNAMED: &str = "extendedKeyUsage=serverAuth,clientAuth";
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";

/// A directory with the authority `ca`, and what has been issued since.
struct Certificates(PathBuf);

impl Certificates {
    fn new() -> Self {
        let this = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique_name("certificates")));
        std::fs::create_dir(&this.0).unwrap();
        this.issue("ca", "P-256", "ca", AUTHORITY);
        this
    }

    fn openssl(&self, args: &str) -> Command {
        let mut command = Command::new("openssl");
        command.args(args.split_whitespace()).current_dir(&self.0);
        command
    }

    fn issue(&self, name: &str, curve: &str, issuer: &str, extensions: &str) {
        std::fs::write(self.0.join("extensions"), extensions).unwrap();
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        let signer = match issuer == name {
            true => format!("-signkey {name}.key"),
            false => format!("-CA {issuer}.pem -CAkey {issuer}.key -set_serial 1"),
        };
        for args in [
            format!("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:{curve} -out {name}.key"),
            format!("req -new -key {name}.key -subj /O={name}/CN=localhost -out request"),
            format!("x509 -req -in request {signer} {extensions} -out {name}.pem"),
        ] {
            let output = self.openssl(&args).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }

    fn serve(&self, name: &str, flags: &str) -> Server {
        let args = format!("s_server -accept 127.0.0.1:0 -cert {name}.pem -key {name}.key {flags}");
        let mut command = self.openssl(&args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let port = (&mut output)
            .lines()
            .find_map(|line| line.unwrap().strip_prefix("ACCEPT 127.0.0.1:")?.parse().ok());
        Server { child, _output: output, port: port.unwrap() }
    }

    /// Shakes hands with `localhost`. In `query`, `./` is this directory.
    async fn secure(&self, server: &Server, query: &str) -> Result<(), Error> {
        let query = query.replace("./", &format!("{}/", self.0.display()));
        let options: amqp::Options = format!("amqps://localhost?{query}").parse().unwrap();
        let socket = TcpStream::connect(("127.0.0.1", server.port)).await.unwrap();
        options.tls.unwrap().secure(socket, &options.host).await.map(drop)
    }

    async fn fails(&self, server: &Server, query: &str, words: &[&str]) {
        let error = self.secure(server, query).await.unwrap_err();
        let text = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Tls, "{text}");
        assert!(words.iter().all(|word| text.contains(word)), "{words:?}: {text}");
        assert_eq!(
            text.contains("check the client"),
            words.contains(&"check the client"),
            "{text}"
        );
    }
}

impl Drop for Certificates {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).ok();
    }
}

struct Server {
    child: Child,
    /// OpenSSL ends if nobody holds this.
    _output: BufReader<ChildStdout>,
    port: u16,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_common_name_alone_is_named_with_its_cure() {
    let certificates = Certificates::new();
    for (name, issuer, extensions) in
        [("v3", "ca", UNNAMED), ("v1", "ca", ""), ("own", "own", AUTHORITY)]
    {
        certificates.issue(name, "P-256", issuer, extensions);
        let words = ["subject alternative name", "common name", "reissue", "subjectAltName"];
        let query = format!("cacertfile=./{issuer}.pem");
        certificates.fails(&certificates.serve(name, ""), &query, &words).await;
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_p521_key_is_named_with_its_cure_wherever_it_is() {
    let certificates = Certificates::new();
    certificates.issue("large", "P-521", "ca", NAMED);
    certificates.issue("large-ca", "P-521", "large-ca", AUTHORITY);
    certificates.issue("signed", "P-256", "large-ca", NAMED);
    certificates.issue("usable", "P-384", "ca", NAMED);
    for version in ["-tls1_2", "-tls1_3"] {
        for (name, query) in [
            ("large", "cacertfile=./ca.pem"),
            ("signed", "cacertfile=./large-ca.pem"),
            ("usable", "cacertfile=./ca.pem&certfile=./large.pem&keyfile=./large.key"),
        ] {
            let server = certificates.serve(name, version);
            certificates.fails(&server, query, &["P-521", "P-256 or P-384"]).await;
        }
        let server = certificates.serve("usable", version);
        certificates.secure(&server, "cacertfile=./ca.pem").await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_missing_client_certificate_is_told_from_the_brokers_key() {
    let certificates = Certificates::new();
    certificates.issue("server", "P-256", "ca", NAMED);
    let server = certificates.serve("server", "-tls1_2 -Verify 1");
    certificates.fails(&server, "cacertfile=./ca.pem", &["check the client"]).await;
    let mismatched = "cacertfile=./ca.pem&certfile=./server.pem&keyfile=./ca.key";
    certificates.fails(&server, mismatched, &["not the key of"]).await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn disabling_server_name_indication_sends_no_name_and_still_checks_the_host() {
    const DISABLED: &str = "cacertfile=./ca.pem&server_name_indication=disable";
    let certificates = Certificates::new();
    certificates.issue("server", "P-256", "ca", NAMED);
    certificates.issue("other", "P-256", "ca", "subjectAltName=DNS:other.invalid");
    // It refuses a client that sends any name but this one.
    let picky = "-servername other.invalid -servername_fatal -cert2 other.pem -key2 other.key";
    let server = certificates.serve("server", picky);
    certificates.fails(&server, "cacertfile=./ca.pem", &["server_name_indication"]).await;
    certificates.secure(&server, DISABLED).await.unwrap();

    let words = ["\"localhost\"", "other.invalid", "server_name_indication"];
    certificates.fails(&certificates.serve("other", ""), DISABLED, &words).await;
}
