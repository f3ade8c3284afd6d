//! Checks the mock and RabbitMQ against the same transcripts, which are in `tests/scenarios`.
//!
//! Every `=` line was recorded from RabbitMQ 4.2.5. Where 4.3.5 answered differently, its answer
//! follows in `4.3 =` lines, which recording leaves alone. To add a scenario, write its commands and run
//! `HAREWIRE_RECORD=1 scripts/rabbitmq run -- cargo test -p harewire-mock rabbitmq -- --ignored`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;
use std::{env, fs, thread};

use harewire_mock::{Broker, BrokerBuilder, Version};
use harewire_testbed::{Cluster, Node, shared};

use crate::script::{Script, TIMEOUT, Target};

/// The scenarios that cause faults, and so need a node to themselves.
const FAULTS: &str = "faults.txt";
/// These two need a node with other settings.
const DEPRECATED: &str = "deprecated.txt";
const TIMEOUTS: &str = "timeouts.txt";
const RESTART: &str = "restart.txt";
/// The files that need a node of their own. They have no recording from RabbitMQ 4.3.5.
const OWN_NODE: [&str; 4] = [FAULTS, DEPRECATED, TIMEOUTS, RESTART];
const EXPECTED: &str = "  = ";
const EXPECTED_4_3: &str = "  4.3 = ";
/// Starts a comment in a scenario that cannot be played to its end on RabbitMQ 4.3.
const NOT_ON_4_3: &str = "\n# Not on 4.3";

#[test]
fn the_mock_follows_the_transcripts() {
    check_mock(&load(|name| name != DEPRECATED), 300, &Broker::builder());
}

#[test]
fn the_mock_follows_the_transcripts_of_4_3() {
    let mut files = load(|name| !OWN_NODE.contains(&name));
    for File { scenarios, .. } in &mut files {
        scenarios.retain(|text| !text.contains(NOT_ON_4_3));
        scenarios.iter_mut().for_each(|text| *text = as_on_4_3(text));
    }
    check_mock(&files, 300, &Broker::builder().version(Version::V4_3).permit_deprecated());
}

#[test]
fn the_mock_follows_the_transcripts_with_deprecated_features_denied() {
    let files = load(|name| name == DEPRECATED);
    check_mock(&files, 5, &Broker::builder().deny_deprecated());
    check_mock(&files, 5, &Broker::builder().version(Version::V4_3));
}

#[test]
fn the_mock_follows_the_transcripts_with_confirms_in_batches() {
    let files = load(|name| ["publishing.txt", "quorum-limits.txt", FAULTS].contains(&name));
    check_mock(&files, 30, &Broker::builder().batch_confirms());
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_transcripts() {
    check_or_record(&load(|name| !OWN_NODE.contains(&name)), 16, shared(), None);
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_transcripts_of_faults() {
    let cluster = Cluster::one_node().start();
    check_or_record(&load(|name| name == FAULTS), 1, cluster.node(0), Some(&cluster));
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_transcripts_of_other_settings() {
    let cluster = Cluster::one_node()
        .config("deprecated_features.permit.transient_nonexcl_queues = false")
        .config("deprecated_features.permit.global_qos = false")
        .start();
    // rabbitmq.conf has no keys for these.
    let timers = "application:set_env(rabbit, channel_tick_interval, 100), \
        application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 500).";
    cluster.node(0).ctl(&["eval", timers]);
    let files = load(|name| [DEPRECATED, TIMEOUTS].contains(&name));
    check_or_record(&files, 16, cluster.node(0), Some(&cluster));
}

#[test]
#[ignore = "needs a broker"]
fn rabbitmq_follows_the_transcripts_of_restarts() {
    let cluster = Cluster::one_node().start();
    check_or_record(&load(|name| name == RESTART), 1, cluster.node(0), Some(&cluster));
}

struct File {
    path: PathBuf,
    preamble: String,
    /// Each with its title, commands and expected lines.
    scenarios: Vec<String>,
}

fn load(wanted: impl Fn(&str) -> bool) -> Vec<File> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let read = |path: PathBuf| {
        let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
        let mut parts = text.split("\n## ");
        let preamble = parts.next().unwrap().to_owned();
        File { path, preamble, scenarios: parts.map(|part| format!("## {part}")).collect() }
    };
    let entries = entries.filter(|entry| wanted(entry.file_name().to_str().unwrap()));
    entries.map(|entry| read(entry.path())).collect()
}

/// Puts the answers of 4.3 in the place of those that they follow.
fn as_on_4_3(scenario: &str) -> String {
    let mut lines: Vec<&str> = Vec::new();
    for line in scenario.split('\n') {
        while line.starts_with(EXPECTED_4_3)
            && lines.pop_if(|last| last.starts_with(EXPECTED)).is_some()
        {}
        lines.push(line);
    }
    lines.join("\n").replace(EXPECTED_4_3, EXPECTED)
}

/// The scenario with what really happened in place of its expected lines.
fn play(target: Target<'_>, text: &str) -> String {
    let (mut script, mut transcript) = (Script::new(target), String::new());
    for line in text.lines().filter(|line| !line.starts_with(EXPECTED)) {
        writeln!(transcript, "{line}").unwrap();
        if !line.is_empty() && !line.starts_with('#') && !line.starts_with(EXPECTED_4_3) {
            for outcome in script.run(line) {
                writeln!(transcript, "{EXPECTED}{outcome}").unwrap();
            }
        }
        if transcript.contains(TIMEOUT) {
            // Carrying on would only add more waiting.
            return transcript;
        }
    }
    script.clean_up();
    transcript
}

fn play_all(files: &[File], threads: usize, play: impl Fn(&str) -> String + Sync) -> Vec<String> {
    let scenarios: Vec<_> = files.iter().flat_map(|file| &file.scenarios).collect();
    let mut transcripts = vec![String::new(); scenarios.len()];
    let work = Mutex::new(scenarios.into_iter().zip(&mut transcripts));
    let next = || work.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some((scenario, transcript)) = next() {
                    *transcript = play(scenario);
                }
            });
        }
    });
    transcripts
}

fn check(files: &[File], threads: usize, play: impl Fn(&str) -> String + Sync) {
    let mut report = String::new();
    let expected =
        files.iter().flat_map(|file| file.scenarios.iter().map(move |text| (file, text)));
    for ((file, expected), actual) in expected.zip(play_all(files, threads, play)) {
        let same = expected.lines().zip(actual.lines()).take_while(|(a, b)| a == b).count();
        if *expected != actual {
            let line = |text: &str| text.lines().nth(same).unwrap_or("(the end)").to_owned();
            let command =
                actual.lines().take(same).filter(|line| !line.starts_with(EXPECTED)).last();
            let (name, title) = (file.path.file_name().unwrap(), actual.lines().next().unwrap());
            writeln!(report, "\n{} {title}\nafter      {}", name.display(), command.unwrap())
                .unwrap();
            writeln!(report, "expected {}\nfound    {}", line(expected), line(&actual)).unwrap();
        }
    }
    assert!(report.is_empty(), "{report}");
}

fn check_mock(files: &[File], at_least: usize, options: &BrokerBuilder) {
    let count: usize = files.iter().map(|file| file.scenarios.len()).sum();
    assert!(count >= at_least, "only {count} scenarios were found");
    check(files, 8, |text| {
        let broker = options.clone().manual_clock(SystemTime::now()).start().unwrap();
        play(Target::Mock(&broker), text)
    });
}

fn check_or_record(files: &[File], threads: usize, node: &Node, cluster: Option<&Cluster>) {
    assert_eq!(
        node.version(),
        harewire_testbed::Version(4, 2, 5),
        "the transcripts are those of this version"
    );
    let play = |text: &str| play(Target::Real(node, cluster), text);
    if env::var_os("HAREWIRE_RECORD").is_none() {
        return check(files, threads, play);
    }
    let (mut transcripts, mut stuck) = (play_all(files, threads, play).into_iter(), String::new());
    for file in files {
        let mut text = file.preamble.clone();
        for (old, new) in file.scenarios.iter().zip(&mut transcripts) {
            let timed_out = new.contains(TIMEOUT);
            stuck.extend(timed_out.then_some(new.as_str()));
            write!(text, "\n{}", if timed_out { old } else { &new }).unwrap();
        }
        fs::write(&file.path, text).unwrap();
    }
    assert!(stuck.is_empty(), "these were not recorded:\n{stuck}");
}
