//! `harewire decode`.
//!
//! Bytes are pushed through the stages as they are read, so a live pipe shows each frame as it
//! comes, and no stage holds more than the frame that it is working on.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueHint;
use harewire_codec::stream::Side;

pub(crate) use self::capture::Live;
use self::hex::Radix;
use self::input::Input;
pub(crate) use self::output::{ClosedPipe, Options, Output};
use self::session::{Content, Session};

mod capture;
mod detect;
mod frame;
mod hex;
mod input;
mod output;
mod session;
mod splitter;

const READ_SIZE: usize = 128 * 1024;

const EXAMPLES: &str = "\
Examples:
  Both directions of every connection in a capture
    harewire decode capture.pcap
  Live traffic
    tcpdump -i any -U -w - port 5672 or port 5552 | harewire decode
  Hex from a log
    echo '01 00 01 00 00 00 0d 00 3c 00 50 00 00 00 00 00 00 00 07 01 ce' | harewire decode
  Bytes as a program prints them
    printf '%s' 'b\"AMQP\\x00\\x00\\t\\x01\"' | harewire decode
  What is in the records of a stream
    harewire decode --messages capture.pcap
  Why channels were closed
    harewire decode --json capture.pcap | jq 'select(.name == \"channel.close\").fields'

The exit status is 1 if a frame is broken or bytes are missing, and 2 for a wrong option.";

/// Show the frames in a packet capture, a hex dump or the raw bytes of a connection
///
/// The input is pcap or pcapng, or one direction of a connection as raw bytes or hex, or one
/// AMQP 1.0 message. Its form, protocol and side are detected. Every frame is validated
/// completely, including CRCs and compressed batches.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The file to read, or - for standard input, which is the default
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,

    /// Read the input as this protocol. In a capture, show only its connections
    #[arg(long, value_enum)]
    protocol: Option<Content>,

    /// Read the input as sent by this side. In a capture, show only its frames
    #[arg(long, value_name = "SIDE", value_parser = ["client", "server"])]
    from: Option<String>,

    /// Read a list of bytes such as [0, 83, 119, 64] in this way, where its digits allow both
    #[arg(long, value_parser = ["decimal", "hex"])]
    radix: Option<String>,

    #[command(flatten)]
    output: Options,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let path = self.file.as_deref().filter(|path| *path != Path::new("-"));
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let (mut source, len): (Box<dyn Read>, _) = match path {
            Some(path) => {
                let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
                let len = file.metadata().ok().filter(|meta| meta.is_file()).map(|meta| meta.len());
                (Box::new(file), len)
            }
            None => (Box::new(io::stdin().lock()), None),
        };

        let from = self.from.map(|it| if it == "client" { Side::Client } else { Side::Server });
        let radix = self.radix.map(|it| if it == "hex" { Radix::Hex } else { Radix::Decimal });
        let output = Output::new(self.output);
        let mut session = Session { content: self.protocol, from, ..Session::new(output) };
        if path.is_none() && io::IsTerminal::is_terminal(&io::stdin()) {
            session.output.note("reading standard input: paste hex, then press Ctrl-D");
        }

        let (mut input, mut buffer, mut read) = (Input::new(radix), vec![0; READ_SIZE], 0);
        let mut pump = || loop {
            match source.read(&mut buffer) {
                Ok(0) => return input.finish(&mut session),
                Ok(more) => {
                    input.feed(&buffer[..more], &mut session)?;
                    read += more as u64;
                    session.output.flush();
                    session.output.progress(read, len);
                    session.output.status()?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error).context(format!("cannot read {name}")),
            }
        };
        let outcome = pump();
        // What came before a fault is printed too.
        session.output.finish();
        match outcome.and(session.output.status()) {
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            Ok(()) if session.output.has_faults => Ok(ExitCode::FAILURE),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}
