//! The commands of `harewire mock --control`: a line in, and a line of JSON out.

use std::io::{BufRead, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use harewire_mock::Broker;
use jiff::{Span, SpanRelativeTo};
use serde_json::{Value, json};

use super::view;
use crate::escape;

/// Each command with its operand, and what it does.
const COMMANDS: [(&str, &str, &str); 18] = [
    ("queues", "", "The names of the classic and quorum queues"),
    ("queue", "NAME", "Its ready messages, and the numbers of unacknowledged ones and consumers"),
    ("streams", "", "The names of the streams"),
    ("stream", "NAME", "Its records and stored offsets"),
    ("exchanges", "", "The names of the exchanges"),
    ("exchange", "NAME", "Its type, arguments and bindings"),
    ("publishes", "", "The latest AMQP 0-9-1 publishes, with the queues that each reached"),
    ("connections", "", "The open connections"),
    ("now", "", "The clock, in Unix milliseconds"),
    ("advance", "SPAN", "Move the clock on, by 250ms, 90s, 1h30m or 7d, say"),
    ("drop-connection", "ID", "Close a connection's socket without a word"),
    ("drop-connections", "", "Close all of them so"),
    ("restart", "", "Close all connections, and lose transient queues and messages"),
    ("block-publishers", "", "Raise a resource alarm"),
    ("unblock-publishers", "", "End it"),
    ("nack-next-publish", "", "Discard and nack the next publish that asks for a confirm"),
    ("stream-unavailable", "NAME", "Take a stream away, as the loss of its leader would"),
    ("stream-available", "NAME", "Bring it back"),
];

pub(super) fn help() -> String {
    let row = |(name, operand, what)| format!("  {:24} {what}\n", format!("{name} {operand}"));
    COMMANDS.map(row).concat()
}

/// Answers every line until the input ends. A wrong line gets an error and changes nothing.
pub(super) fn serve(broker: &Broker, input: impl BufRead, mut output: impl Write) -> Result<()> {
    for line in input.split(b'\n') {
        let line = line.context("cannot read a command")?;
        let outcome = str::from_utf8(&line).context("the command is not UTF-8");
        let outcome = outcome.and_then(|line| execute(broker, line));
        let mut answer = outcome.unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
        answer["ok"] = answer.get("error").is_none().into();
        let mut text = Vec::new();
        escape::write_json(&mut text, &answer)?;
        text.push(b'\n');
        output.write_all(&text).and_then(|()| output.flush()).context("cannot answer a command")?;
    }
    Ok(())
}

fn execute(broker: &Broker, line: &str) -> Result<Value> {
    // .NET starts what it writes to a process with a byte-order mark.
    let line = line.trim_start_matches('\u{feff}').trim();
    let (command, operand) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let Some((_, wanted, _)) = COMMANDS.iter().find(|(name, ..)| *name == command) else {
        let names = COMMANDS.map(|(name, ..)| name).join(", ");
        bail!("unknown command '{command}'; the commands are {names}");
    };
    ensure!(wanted.is_empty() || !operand.is_empty(), "{command} needs a {wanted}");
    ensure!(!wanted.is_empty() || operand.is_empty(), "{command} takes no operand");
    let name = &unquoted(operand.trim_start())?;
    let missing = |kind| anyhow!("there is no {kind} '{name}'");
    match command {
        "queues" => return Ok(json!({ "queues": broker.queue_names() })),
        "streams" => return Ok(json!({ "streams": broker.stream_names() })),
        "exchanges" => return Ok(json!({ "exchanges": broker.exchange_names() })),
        "queue" => {
            return view::queue(broker.queue(name).ok_or(missing("classic or quorum queue"))?);
        }
        "stream" => return Ok(view::stream(broker.stream(name).ok_or(missing("stream"))?)),
        "exchange" => return view::exchange(broker.exchange(name).ok_or(missing("exchange"))?),
        "publishes" => return view::publishes(&broker.publishes()),
        "connections" => return Ok(view::connections(&broker.connections())),
        "now" | "advance" => {
            if command == "advance" {
                broker.advance(span(name)?);
            }
            return Ok(json!({ "now": view::millis(broker.now()) }));
        }
        "drop-connection" => {
            let id = name.parse::<u64>().ok();
            let open = broker.connections().into_iter().find(|open| Some(open.id.into()) == id);
            let was_open = open.is_some_and(|open| broker.drop_connection(open.id));
            ensure!(was_open, "there is no open connection with the id {name}");
        }
        "drop-connections" => broker.drop_connections(),
        "restart" => broker.restart(),
        "block-publishers" => broker.block_publishers(),
        "unblock-publishers" => broker.unblock_publishers(),
        "nack-next-publish" => broker.nack_next_publish(),
        "stream-unavailable" => {
            ensure!(broker.set_stream_available(name, false), missing("stream"))
        }
        "stream-available" => ensure!(broker.set_stream_available(name, true), missing("stream")),
        _ => unreachable!("{command} is in the list of commands"),
    }
    Ok(json!({}))
}

/// An operand is the rest of its line, or a JSON string for a name that a line cannot hold as it is.
fn unquoted(operand: &str) -> Result<String> {
    match operand.starts_with('"') {
        true => serde_json::from_str(operand).context("an operand in quotes must be a JSON string"),
        false => Ok(operand.into()),
    }
}

fn span(text: &str) -> Result<Duration> {
    let span = text.parse::<Span>().ok();
    let span = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    span.and_then(|span| span.try_into().ok()).ok_or_else(|| {
        anyhow!("'{text}' is not a span forward in ms, s, m, h, d or w, such as 250ms or 1h30m")
    })
}
