//! A scripted client on the codec: a line of text in, the broker's answer out as lines of text.
//!
//! A line is a command, its operands, and then flags and `name=value` pairs. `''` is the empty
//! string, and `$` a prefix that no other script shares. The commands of the Stream protocol start
//! with `s.`. `on b.2` moves to channel 2 of connection `b`. Connections and channels open when
//! they are first used and again after they were closed, and channels confirm unless told `plain`.
//!
//! No command depends on how fast the broker is. What arrives unasked is kept until `recv N` waits
//! for it, `await` polls for a condition, and only `quiet` looks for an absence.

mod amqp;
mod fault;
mod line;
mod peer;
mod show;
mod stream;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use harewire_mock::Broker;
use harewire_testbed::{Cluster, Node, unique_name};

use line::Line;
pub(crate) use wire::TIMEOUT;

/// The lines that a command gives, or the one line that says how the channel or connection ended.
type Outcome = Result<Vec<String>, String>;

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Mock(&'a Broker),
    /// With its cluster if the script may cause a fault.
    Real(&'a Node, Option<&'a Cluster>),
}

pub(crate) struct Script<'a> {
    target: Target<'a>,
    prefix: String,
    names: BTreeSet<String>,
    /// What `@queue`, `@tag`, `@reply`, `@mark` and the like stand for.
    aliases: BTreeMap<&'static str, String>,
    connection: String,
    channel: u16,
    /// The words of the last close, which differ between brokers and so are in no transcript.
    pub(crate) reason: String,
    peers: BTreeMap<String, peer::Peer>,
    stream_peers: BTreeMap<String, stream::Peer>,
}

impl<'a> Script<'a> {
    pub(crate) fn new(target: Target<'a>) -> Self {
        Self {
            target,
            prefix: unique_name("mock") + "-",
            names: BTreeSet::new(),
            aliases: BTreeMap::new(),
            connection: "a".into(),
            channel: 1,
            reason: String::new(),
            peers: BTreeMap::new(),
            stream_peers: BTreeMap::new(),
        }
    }

    /// A script for a test of the mock alone.
    pub(crate) fn on(broker: &'a Broker) -> Self {
        Self::new(Target::Mock(broker))
    }

    /// Runs commands that are separated by `;`, and gives the last one's lines joined by ` | `.
    pub(crate) fn ask(&mut self, commands: &str) -> String {
        let outcomes = commands.split(';').map(|command| self.run(command.trim()).join(" | "));
        outcomes.collect::<Vec<_>>().pop().unwrap()
    }

    pub(crate) fn run(&mut self, text: &str) -> Vec<String> {
        let mut text = text.replace('$', &self.prefix);
        for (alias, value) in &self.aliases {
            text = text.replace(alias, value);
        }
        let line = Line::new(&text);
        let names = text.split([' ', ',']).filter(|word| word.starts_with(&self.prefix));
        self.names.extend(names.map(Into::into));
        let lines = self.dispatch(&line).unwrap_or_else(|end| vec![end]);
        let generalize = |mut line: String| {
            for (alias, value) in &self.aliases {
                line = line.replace(value, alias);
            }
            line.replace(&self.prefix, "$")
        };
        lines.into_iter().map(generalize).collect()
    }

    fn dispatch(&mut self, line: &Line<'_>) -> Outcome {
        match (line.command, self.target) {
            ("on", _) => {
                let (connection, channel) =
                    line.word(0).split_once('.').unwrap_or((line.word(0), "1"));
                (self.connection, self.channel) = (connection.into(), channel.parse().unwrap());
                if line.flag("plain") {
                    self.open_channel(false)?;
                }
            }
            ("sleep", Target::Mock(broker)) => {
                broker.advance(Duration::from_millis(line.number(0)))
            }
            ("sleep", _) => thread::sleep(Duration::from_millis(line.number(0))),
            ("mark", _) => {
                let now = self.now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
                self.aliases.insert("@seconds", now.as_secs().to_string());
                self.aliases.insert("@millis", now.as_millis().to_string());
            }
            ("fault", Target::Mock(broker)) => fault::inject(broker, line),
            ("fault", Target::Real(_, cluster)) => fault::cause(cluster.unwrap(), line),
            // Repeats a command of the Stream protocol until it gives `ok`.
            ("retry", _) => {
                let command = Line::new(line.rest);
                return self.poll(|script| match script.run_stream(&command)?.concat() {
                    answer if answer == "ok" => Ok(()),
                    answer => Err(answer),
                });
            }
            (command, _) if command.starts_with("s.") => return self.run_stream(line),
            _ => return self.run_amqp(line),
        }
        Ok(Vec::new())
    }

    /// Leaves a shared broker as it was found.
    pub(crate) fn clean_up(mut self) {
        if matches!(self.target, Target::Real(_, None)) {
            self.peers.clear();
            self.stream_peers.clear();
            for name in std::mem::take(&mut self.names) {
                self.ask(&format!("delete {name}; x.delete {name}"));
            }
        }
    }

    fn addrs(&self) -> (SocketAddr, SocketAddr) {
        match self.target {
            Target::Mock(broker) => (broker.amqp_addr(), broker.stream_addr()),
            Target::Real(node, _) => (node.amqp_addr(), node.stream_addr()),
        }
    }

    fn now(&self) -> SystemTime {
        match self.target {
            Target::Mock(broker) => broker.now(),
            Target::Real(..) => SystemTime::now(),
        }
    }

    /// Gives RabbitMQ's processes the chance to send something that they should not. The mock has
    /// done all that it will by the time it answers.
    fn linger(&self) {
        if let Target::Real(..) = self.target {
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Repeats `look` until it succeeds. Its error is what it found instead.
    fn poll(&mut self, look: impl Fn(&mut Self) -> Result<(), String>) -> Outcome {
        let deadline = Instant::now() + wire::patience();
        while let Err(found) = look(self) {
            if Instant::now() > deadline {
                return Err(format!("{TIMEOUT} at {found}"));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(Vec::new())
    }
}
