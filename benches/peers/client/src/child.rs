//! Runs a contender in a process of its own, so that the CPU time and memory are its alone.

use std::fmt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tokio::runtime::Builder;

use crate::contender::Contender;
use crate::contenders::CONTENDERS;
use crate::job::{Job, LARGE, Result};
use crate::row::Row;
use crate::{round_trips, tls};

/// The first argument of a child.
pub(crate) const FLAG: &str = "--child";

/// How long a run may take before a message is taken to be lost.
const PATIENCE: Duration = Duration::from_secs(300);

/// What one run cost, from starting the runtime to the connection's close.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// User and system time, of all threads.
    pub(crate) cpu: Duration,
    pub(crate) elapsed: Duration,
    pub(crate) peak_rss_kib: u64,
    /// The median and the 99th percentile, in the row that makes calls.
    pub(crate) round_trip: Option<[Duration; 2]>,
}

/// The kind of tokio runtime, or how a contender without one waits for its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavor {
    CurrentThread,
    MultiThread,
    Blocking,
    Polling,
}

impl Flavor {
    pub(crate) const ALL: [Self; 4] =
        [Self::CurrentThread, Self::MultiThread, Self::Blocking, Self::Polling];
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CurrentThread => "current-thread",
            Self::MultiThread => "multi-thread",
            Self::Blocking => "blocking",
            Self::Polling => "polling",
        })
    }
}

/// The parent's side: starts a child and reads its report.
pub(crate) fn run(job: &Job, contender: &Contender, flavor: Flavor) -> Result<Usage> {
    let output = Command::new(std::env::current_exe()?)
        .args([FLAG, contender.name])
        .args([flavor.to_string(), job.row.to_string(), job.messages.to_string()])
        .arg(job.port.to_string())
        .envs(job.row.has_tls().then(tls::trust).transpose()?.into_iter().flatten())
        .stderr(Stdio::inherit())
        .output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<u64> = report.split_whitespace().flat_map(str::parse).collect();
    match numbers[..] {
        [cpu, elapsed, peak_rss_kib, ref round_trip @ ..] if output.status.success() => Ok(Usage {
            cpu: Duration::from_micros(cpu),
            elapsed: Duration::from_micros(elapsed),
            peak_rss_kib,
            round_trip: round_trip.first_chunk().map(|times| times.map(Duration::from_nanos)),
        }),
        _ => Err(format!("{} failed on {} ({})", contender.name, job.row, output.status).into()),
    }
}

/// The child's side: does the job and prints what it cost.
pub(crate) fn main(arguments: &[String]) -> Result {
    let [name, flavor, row, messages, port] = arguments else {
        return Err(format!("usage: {FLAG} CONTENDER RUNTIME ROW MESSAGES PORT").into());
    };
    let contender = CONTENDERS.iter().find(|each| each.name == name).ok_or("no such contender")?;
    let flavor = Flavor::ALL.into_iter().find(|each| each.to_string() == *flavor);
    let mut builder = match flavor.ok_or("no such runtime")? {
        Flavor::MultiThread => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let mut job = Job::new(Row::named(row)?[0], messages.parse()?, port.parse()?);
    job.polls = flavor == Some(Flavor::Polling);
    tls::install_provider();
    if matches!(job.row, Row::F3 | Row::F4) {
        LazyLock::force(&LARGE);
    }

    let (start, cpu_before) = (Instant::now(), cpu_micros()?);
    let runtime = builder.enable_all().build()?;
    // As a task, so that on several threads the work shares the workers with the connection.
    let task = runtime.spawn((contender.run)(job));
    let finished = runtime.block_on(async { tokio::time::timeout(PATIENCE, task).await });
    let (elapsed, cpu) = (start.elapsed(), cpu_micros()? - cpu_before);
    // Some peers block when they are dropped in mid-run.
    std::mem::forget(runtime);
    finished.map_err(|_| format!("not finished after {PATIENCE:?}"))???;
    println!("{cpu} {} {}", elapsed.as_micros(), peak_rss_kib()?);
    if let Some([median, tail]) = round_trips::percentiles() {
        println!("{} {}", median.as_nanos(), tail.as_nanos());
    }
    Ok(())
}

fn cpu_micros() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds())
}

/// Linux carries `ru_maxrss` over from the parent through `exec`; `VmHWM` starts afresh.
#[cfg(target_os = "linux")]
fn peak_rss_kib() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.ok_or("/proc/self/status has no VmHWM")?.trim().parse()?)
}

#[cfg(not(target_os = "linux"))]
fn peak_rss_kib() -> Result<u64> {
    let peak = u64::try_from(getrusage(UsageWho::RUSAGE_SELF)?.max_rss())?;
    Ok(if cfg!(target_vendor = "apple") { peak / 1024 } else { peak })
}
