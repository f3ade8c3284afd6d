//! Where each command goes.

use std::thread;
use std::time::{Duration, SystemTime};

use super::context::{Script, Target};
use super::fault;
use super::line::{Line, Outcome};

impl Script<'_> {
    /// Runs commands that are separated by `;`, and returns the last one's lines joined by ` | `.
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
            ("sleep", target) if line.flag("retry") => match target {
                Target::Mock(broker) => broker.advance(Duration::from_secs(180)),
                Target::Real(..) => thread::sleep(Duration::from_millis(500)),
            },
            // Declares a queue twice a second, and says whether it went away all the same.
            ("keep-declaring", _) => {
                let look = format!("sleep 500; declare {} passive", line.word(0));
                let is_gone = (0..120).any(|_| self.ask(&look).starts_with("channel closed 404"));
                return Ok(vec![format!("gone={is_gone}")]);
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
            // Repeats a command of the Stream protocol until it returns `ok`.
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
}
