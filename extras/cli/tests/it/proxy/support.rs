//! Running a proxy, and standing in for the broker behind it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use harewire_testbed::wait_until;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Run, command};

pub(super) const HEADER: &[u8] = b"AMQP\0\0\x09\x01";
pub(super) const HEARTBEAT: &[u8] = b"\x08\0\0\0\0\0\0\xce";

/// Nobody reads its standard output until [`read_output`](Self::read_output) or the end.
pub(super) struct Proxy {
    pub(super) child: Child,
    /// As it has printed it.
    pub(super) uri: String,
    pub(super) addr: SocketAddr,
    stderr: Collected,
    stdout: Option<Collected>,
}

struct Collected(Arc<Mutex<String>>, Option<JoinHandle<()>>);

impl Collected {
    fn from(pipe: impl Read + Send + 'static) -> Self {
        let text = Arc::<Mutex<String>>::default();
        let theirs = text.clone();
        let collect = move || {
            for line in BufReader::new(pipe).lines() {
                *theirs.lock().unwrap() += &(line.unwrap() + "\n");
            }
        };
        Self(text, Some(thread::spawn(collect)))
    }

    #[track_caller]
    fn await_words(&self, words: &str) -> String {
        wait_until(&format!("it prints {words:?}"), || self.0.lock().unwrap().contains(words));
        self.0.lock().unwrap().clone()
    }

    fn finish(&mut self) -> String {
        self.1.take().unwrap().join().unwrap();
        self.0.lock().unwrap().clone()
    }
}

impl Proxy {
    pub(super) fn start(upstream: &str, flags: &[&str]) -> Self {
        Self::spawn(&mut command(&[&["proxy", upstream], flags].concat()))
    }

    pub(super) fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stderr = Collected::from(child.stderr.take().unwrap());
        let said = stderr.await_words("\n");
        let first_line = said.lines().next().unwrap();
        let uri = first_line.strip_prefix("note: listening on ").expect(&said).to_owned();
        let addr: SocketAddr = uri.split_once("://").unwrap().1.parse().unwrap();
        assert_eq!(addr.ip().to_string(), "127.0.0.1");
        Self { child, uri, addr, stderr, stdout: None }
    }

    pub(super) fn read_output(&mut self) {
        if let Some(pipe) = self.child.stdout.take() {
            self.stdout = Some(Collected::from(pipe));
        }
    }

    #[track_caller]
    pub(super) fn await_output(&mut self, words: &str) {
        self.read_output();
        self.stdout.as_ref().unwrap().await_words(words);
    }

    #[track_caller]
    pub(super) fn await_remark(&self, words: &str) {
        self.stderr.await_words(words);
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Presses Ctrl-C.
    pub(super) fn stop(mut self) -> Run {
        self.read_output();
        self.signal(Signal::INT);
        self.wait()
    }

    /// The run's `stderr` leaves out the line with the address.
    pub(super) fn wait(mut self) -> Run {
        wait_until("the proxy ends", || self.child.try_wait().unwrap().is_some());
        Run {
            status: self.child.wait().unwrap().code().expect("ended by a signal"),
            stdout: self.stdout.as_mut().map(Collected::finish).unwrap_or_default(),
            stderr: self.stderr.finish().split_once('\n').unwrap().1.into(),
        }
    }

    /// The most memory that it has had, in bytes.
    #[cfg(target_os = "linux")]
    pub(super) fn peak_memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        1024 * line.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A socket in the broker's place.
pub(super) struct Upstream(TcpListener);

impl Upstream {
    pub(super) fn with_proxy(scheme: &str, flags: &[&str]) -> (Self, Proxy) {
        let this = Self::new();
        let proxy = Proxy::start(&this.uri(scheme), flags);
        (this, proxy)
    }

    pub(super) fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(super) fn uri(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.0.local_addr().unwrap())
    }

    /// The client's and the broker's end of a new connection through `proxy`.
    pub(super) fn connect(&self, proxy: SocketAddr) -> (TcpStream, TcpStream) {
        let client = TcpStream::connect(proxy).unwrap();
        let server = self.0.accept().unwrap().0;
        for socket in [&client, &server] {
            socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        }
        (client, server)
    }
}

/// A port that refuses connections, and that no other test can take while the socket lives.
pub(super) fn closed_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let addr = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, addr)
}

/// Sends `bytes` and checks that they arrive.
#[track_caller]
pub(super) fn pass(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) {
    let mut arrived = vec![0; bytes.len()];
    thread::scope(|scope| {
        scope.spawn(move || from.write_all(bytes).unwrap());
        to.read_exact(&mut arrived).unwrap();
    });
    assert!(arrived == bytes);
}

/// Sends `bytes`, closes that half, and returns all that arrives.
pub(super) fn say_last(mut from: &TcpStream, mut to: &TcpStream, bytes: &[u8]) -> Vec<u8> {
    let mut arrived = Vec::new();
    thread::scope(|scope| {
        scope.spawn(move || from.write_all(bytes).and(from.shutdown(Shutdown::Write)).unwrap());
        to.read_to_end(&mut arrived).unwrap();
    });
    arrived
}

pub(super) fn reset(socket: TcpStream) {
    socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
}
