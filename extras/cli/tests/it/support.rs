//! Running the binary, and finding the recordings.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harewire_codec::amqp;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn json(&self) -> Vec<Value> {
        parse_lines(&self.stdout)
    }

    /// Asserts success with nothing on standard error.
    #[track_caller]
    pub(crate) fn clean(self) -> Self {
        assert_eq!((self.status, self.stderr.as_str()), (0, ""));
        self
    }

    #[track_caller]
    pub(crate) fn says(self, status: i32, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {:?}", self.stderr);
        assert_eq!(self.status, status, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn shows(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "{words:?} is not in\n{}", self.stdout);
        self
    }
}

pub(crate) fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_harewire"));
    command.args(args).env_remove("CLICOLOR_FORCE");
    command.env_remove("HAREWIRE_AMQP_URI").env_remove("HAREWIRE_STREAM_URI");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn harewire(args: &[&str], input: &[u8]) -> Run {
    run(&mut command(args), input)
}

pub(crate) fn run(command: &mut Command, input: &[u8]) -> Run {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The command may stop reading at a fault.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    Run {
        status: output.status.code().expect("ended by a signal"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub(crate) fn decode(args: &[&str], input: impl AsRef<[u8]>) -> Run {
    harewire(&[&["decode"], args].concat(), input.as_ref())
}

pub(crate) fn corpus(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../spec/corpus").join(name)
}

pub(crate) fn recording(name: &str) -> Vec<u8> {
    fs::read(corpus(name)).unwrap()
}

pub(crate) fn expected(name: impl AsRef<Path>) -> Vec<Value> {
    parse_lines(&fs::read_to_string(corpus("").join(name)).unwrap())
}

/// Each direction of each recorded conversation.
pub(crate) fn conversations() -> Vec<PathBuf> {
    let paths: Vec<_> = ["amqp", "stream"]
        .into_iter()
        .flat_map(|protocol| fs::read_dir(corpus(protocol)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "bin"))
        .collect();
    assert!(paths.len() > 100, "the corpus is missing");
    paths
}

pub(crate) fn encode(frames: &[amqp::Frame<'_>]) -> Vec<u8> {
    let mut wire = Vec::new();
    frames.iter().for_each(|frame| frame.encode(&mut wire).unwrap());
    wire
}

pub(crate) fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
