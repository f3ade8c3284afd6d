//! The help's examples, and completions.

use crate::support::harewire;

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        harewire(&["completions", shell], b"").clean().shows("show-secrets");
    }
}

#[cfg(unix)]
mod in_bash {
    use std::fs;
    use std::path::Path;
    use std::process::{Command, Stdio};

    use harewire_mock::Broker;
    use harewire_testbed::unique_name;

    use crate::support::{Run, corpus, harewire, run};

    fn bash(script: &str, directory: &Path) -> Run {
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", script]).current_dir(directory);
        bash.env("HAREWIRE", env!("CARGO_BIN_EXE_harewire"));
        run(bash.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
    }

    /// Other programs are stood in for, and what would run for ever is ended early.
    const SHIMS: &str = r#"
        tcpdump() { cat capture.pcap; }
        jq() { cat; }
        harewire() {
            case "$*" in
                *--count*) ;;
                consume* | ingest*) set -- "$1" --count 0 "${@:2}" ;;
                mock* | proxy*) set -- "$@" --help ;;
            esac
            "$HAREWIRE" "$@"
        }
    "#;

    #[test]
    fn every_example_works() {
        let broker = Broker::start().unwrap();
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique_name("examples"));
        fs::create_dir(&directory).unwrap();
        fs::copy(corpus("pcap/pika-hello.pcap"), directory.join("capture.pcap")).unwrap();
        fs::write(directory.join("monday.log"), "a\nb\n").unwrap();
        fs::write(directory.join("pages.csv"), "page,time\n/,1\n").unwrap();
        harewire(&["produce", &broker.stream_uri(), "audit", "--create"], b"").clean();

        for name in ["", "decode", "proxy", "produce", "consume", "insert", "ingest", "mock"] {
            let args: Vec<_> = name.split_whitespace().chain(["--help"]).collect();
            let help = harewire(&args, b"").clean().stdout.replace("\\\n", "");
            let (_, examples) = help.split_once("Examples:").unwrap();
            let examples: Vec<_> = examples.lines().filter(|it| it.starts_with("    ")).collect();
            assert!(examples.len() >= 2, "{help}");
            for example in examples {
                let example = example
                    .replace("amqp://localhost", &broker.amqp_uri())
                    .replace("rabbitmq-stream://localhost", &broker.stream_uri());
                assert!(
                    example.contains("harewire ") && !example.contains("localhost"),
                    "{example}"
                );
                let run = bash(&format!("{SHIMS}{example}"), &directory);
                let has_only_notes = run.stderr.lines().all(|line| line.starts_with("note: "));
                assert!(run.status == 0 && has_only_notes, "{example}: {}", run.stderr);
            }
        }
        assert_eq!(broker.stream("events").unwrap().records.len(), 6);
        fs::remove_dir_all(directory).unwrap();
    }

    #[test]
    fn commands_flags_and_values_are_completed() {
        for (typed, offered) in [
            ("prod", "produce"),
            ("decode --show", "--show-secrets"),
            ("decode --from cl", "client"),
            ("consume --from n", "next"),
            ("produce --compression z", "zstd"),
            ("ingest --exchange-type c", "consistent_hash"),
            ("insert --format J", "JSONEachRow"),
        ] {
            let script = format!(
                r#"eval "$("$HAREWIRE" completions bash)"
                COMP_WORDS=(harewire {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                _harewire harewire "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
                printf %s "${{COMPREPLY[*]}}""#
            );
            assert_eq!(bash(&script, Path::new(".")).clean().stdout, offered);
        }
    }
}
