//! These speak just enough of each protocol by hand to see that the nodes are what they claim.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use harewire_testbed::{Alarm, Cluster, Tls, shared, unique_name, wait_until};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

const PLAIN: (&str, &[u8]) = ("PLAIN", b"\0guest\0guest");
const EXTERNAL: (&str, &[u8]) = ("EXTERNAL", b"");

fn tcp(addr: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(addr).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    socket
}

#[allow(deprecated, reason = "ring is the provider that the client uses")]
fn with_certificate(tls: &Tls, addr: SocketAddr) -> impl Read + Write {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&tls.ca).unwrap()).unwrap();
    let cert = CertificateDer::from_pem_file(&tls.client_cert).unwrap();
    let key = PrivateKeyDer::from_pem_file(&tls.client_key).unwrap();
    let config =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![cert], key)
            .unwrap();
    StreamOwned::new(ClientConnection::new(Arc::new(config), addr.ip().into()).unwrap(), tcp(addr))
}

/// `bytes` after their length in `width` bytes.
fn sized(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

fn read(socket: &mut impl Read, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    socket.read_exact(&mut bytes).unwrap();
    bytes
}

fn read_sized(socket: &mut impl Read) -> Vec<u8> {
    let len = u32::from_be_bytes(read(socket, 4).try_into().unwrap());
    read(socket, len as usize)
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Logs in over AMQP 0-9-1, and returns the payloads of `connection.start` and `connection.tune`.
fn amqp_login(mut socket: impl Read + Write, (mechanism, data): (&str, &[u8])) -> [Vec<u8>; 2] {
    let arguments =
        [sized(4, b""), sized(1, mechanism.as_bytes()), sized(4, data), sized(1, b"en")];
    let start_ok = [&[0, 10, 0, 11], &arguments.concat()[..]].concat();
    let frame = [&[1, 0, 0], &sized(4, &start_ok)[..], &[0xce]].concat();
    let replies = [&b"AMQP\0\0\x09\x01"[..], &frame].map(|request| {
        socket.write_all(request).unwrap();
        read(&mut socket, 3);
        let payload = read_sized(&mut socket);
        read(&mut socket, 1);
        payload
    });
    assert_eq!(replies[1][..4], [0, 10, 0, 30]);
    replies
}

/// Logs in over the Stream protocol, and returns the response to Open.
fn stream_login(mut socket: impl Read + Write, (mechanism, data): (&str, &[u8])) -> Vec<u8> {
    let authenticate = [sized(2, mechanism.as_bytes()), sized(4, data)].concat();
    let mut response = Vec::new();
    for (key, body) in [(17, vec![0; 4]), (18, vec![]), (19, authenticate), (21, sized(2, b"/"))] {
        socket.write_all(&sized(4, &[&[0, key, 0, 1, 0, 0, 0, 7], &body[..]].concat())).unwrap();
        response = read_sized(&mut socket);
        assert_eq!(response[..10], [0x80, key, 0, 1, 0, 0, 0, 7, 0, 1]);
        if key == 19 {
            let tune = read_sized(&mut socket);
            socket.write_all(&sized(4, &tune)).unwrap();
        }
    }
    response
}

#[test]
fn names_differ() {
    let name = unique_name("orders");
    assert!(name.starts_with("orders-"));
    assert_ne!(name, unique_name("orders"));
}

#[test]
#[ignore = "needs a broker"]
fn the_shared_node_speaks_both_protocols() {
    let node = shared();
    let [start, _] = amqp_login(tcp(node.amqp_addr()), PLAIN);
    assert!(contains(&start, node.version().to_string().as_bytes()));
    stream_login(tcp(node.stream_addr()), PLAIN);
    assert!(node.ctl(&["list_users"]).lines().any(|user| user.starts_with("guest")));
}

#[test]
#[ignore = "needs a broker"]
fn the_client_certificate_logs_in() {
    let tls = shared().tls();
    amqp_login(with_certificate(tls, tls.amqp_addr), EXTERNAL);
    let login = if shared().version().at_least(3, 13) { EXTERNAL } else { PLAIN };
    stream_login(with_certificate(tls, tls.stream_addr), login);
}

#[test]
#[ignore = "needs a broker"]
fn a_private_node_takes_settings_and_keeps_its_data() {
    let cluster = Cluster::one_node().plugins(&[]).config("heartbeat = 7").start();
    let node = cluster.node(0).clone();
    let [_, tune] = amqp_login(tcp(node.amqp_addr()), PLAIN);
    assert!(tune.ends_with(&[0, 7]));
    wait_until("the log has the boot", || node.log().contains("0 plugins started"));

    let alarms = || node.ctl(&["eval", "[R || {{_, R, _}, _} <- rabbit_alarm:get_alarms()]."]);
    cluster.raise_alarm(0, Alarm::Memory);
    cluster.raise_alarm(0, Alarm::Disk);
    cluster.clear_alarm(0, Alarm::Memory);
    assert_eq!(alarms(), "[disk]");

    node.ctl(&["add_user", "kept", "secret"]);
    cluster.restart(0);
    let mut socket = tcp(node.amqp_addr());
    amqp_login(&mut socket, ("PLAIN", b"\0kept\0secret"));

    cluster.freeze(0);
    drop(cluster);
    assert_eq!(socket.read(&mut [0]).unwrap_or(0), 0);
}

#[test]
#[ignore = "needs a broker"]
fn a_cluster_replicates_and_takes_a_killed_node_back() {
    let cluster = Cluster::three_nodes().relayed().start();
    let login = |node: usize| {
        let addr = cluster.relay(node).addr();
        let mut socket = tcp(addr);
        let open = stream_login(&mut socket, PLAIN);
        assert!(contains(&open, addr.port().to_string().as_bytes()));
        assert_eq!(cluster.node_at(addr.port()), Some(node));
        socket
    };
    let call = |socket: &mut TcpStream, key: u8, body: &[u8]| {
        socket.write_all(&sized(4, &[&[0, key, 0, 1, 0, 0, 0, 7], body].concat())).unwrap();
        read_sized(socket)
    };
    let await_three_members = |node: usize| {
        wait_until("Metadata lists a leader and two replicas", || {
            let metadata = call(&mut login(node), 15, b"\0\0\0\x01\0\x01s");
            metadata[8..12] == [0, 0, 0, 3] && metadata[metadata.len() - 8..][..4] == [0, 0, 0, 2]
        });
    };

    assert_eq!(call(&mut login(0), 13, b"\0\x01s\0\0\0\0")[8..], [0, 1]);
    await_three_members(2);
    cluster.freeze(2);
    cluster.thaw(2);
    cluster.kill(1);
    assert_eq!(tcp(cluster.relay(1).addr()).read(&mut [0]).unwrap_or(0), 0);
    cluster.restart(1);
    await_three_members(1);
    let status = cluster.node(1).tool("streams", &["stream_status", "s"]);
    assert!(cluster.nodes().iter().all(|node| status.contains(&node.name())), "{status}");
}
