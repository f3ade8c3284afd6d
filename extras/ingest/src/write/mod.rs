//! Publishing rows to one table.

mod fields;
mod input;
mod outlet;
mod row;

use std::{panic::AssertUnwindSafe, sync::Arc};

use serde::Serialize;
use tokio::io::AsyncRead;

use self::input::Input;
use self::outlet::Outlet;
use self::row::{MAX_ROW, TOO_LONG};
use crate::error::Result;
use crate::format::{self, Splitter};
use crate::outcome::Report;
use crate::topology::Topology;
use crate::{Error, ErrorKind, Notice, Rows, Settings};

/// Inserts rows into one table, whichever others share its exchange.
///
/// An insert that returns `Ok` is safe in the table's queues. One that fails, or is cancelled, may
/// have put some rows there, so trying again can repeat them. With
/// [`Settings::transactional_channel`] that is so only if it fails or is cancelled during the commit.
///
/// After a lost connection, unconfirmed messages are sent again with the same ids, for as long as
/// the connection's `timeout`. A transaction fails instead. After a failure, the next insert
/// connects and declares again.
///
/// ```no_run
/// use harewire_ingest::{Settings, Writer};
///
/// # async fn run() -> Result<(), harewire_ingest::Error> {
/// let mut writer = Writer::open(&Settings::new("visits", "events")).await?;
/// writer.insert([r#"{"page":"/"}"#, r#"{"page":"/about"}"#]).await?;
/// writer.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(derive_more::Debug)]
#[debug("Writer {{ settings: {:?}, .. }}", topology.settings)]
pub struct Writer {
    topology: Arc<Topology>,
    /// An insert takes this and puts it back only on success. So one that ends early takes its
    /// transaction and its outstanding confirms along.
    outlet: Option<Outlet>,
    /// A panic in it leaves the writer as a cancelled insert does.
    report: AssertUnwindSafe<Report>,
}

impl Writer {
    /// Checks the settings and connects. It declares a table that is new, and adds no shard or key
    /// to one that exists.
    ///
    /// Safe to cancel: the table may be partly declared, and the next reader completes it.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let topology = Arc::new(Topology::new(settings)?);
        let outlet = Some(Outlet::open(&topology).await?);
        Ok(Self { topology, outlet, report: AssertUnwindSafe(Box::new(|_| {})) })
    }

    /// Calls `report` with every [`Notice`]. They are also logged through `tracing`.
    #[must_use]
    pub fn on_notice(mut self, report: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.report = AssertUnwindSafe(Box::new(report));
        self
    }

    /// Inserts rows that are already in the table's format, and returns their number. Each item must
    /// be one row; if one is not, nothing is published.
    ///
    /// Cancelling has the effect of a failure.
    pub async fn insert(&mut self, rows: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<u64> {
        let rows = row::check(rows.into_iter().map(Ok), &self.topology.settings)?;
        self.publish(&rows).await
    }

    /// Like [`insert`](Self::insert), for values that serialize to a JSON object, to the fields of
    /// CSV or TSV, or for the raw format to a string.
    ///
    /// Cancelling has the effect of a failure.
    pub async fn insert_serialized(
        &mut self,
        rows: impl IntoIterator<Item: Serialize>,
    ) -> Result<u64> {
        let settings = &self.topology.settings;
        let rows = row::check(row::serialize(rows.into_iter(), settings), settings)?;
        self.publish(&rows).await
    }

    /// Inserts the rows of a file or a pipe as they come, and returns their number. The input is read
    /// like the body of a message, and may have any length. Unless the format is raw, it may also be
    /// UTF-16 with a byte-order mark.
    ///
    /// With [`Settings::column_names`], the header row of CSV or TSV shows the file's separator,
    /// quoting and column order, and rows are published in the table's form. A title and empty rows
    /// are left out, with a [`Notice`]. Without a header, rows must be as wide as the first.
    ///
    /// It is one insert. If a row is not valid, the error names its line; the rows before it have
    /// been inserted, unless the channel is transactional.
    ///
    /// Cancelling has the effect of a failure, and loses the input that was read.
    pub async fn insert_from(&mut self, input: impl AsyncRead + Unpin) -> Result<u64> {
        let is_transactional = self.topology.settings.transactional_channel;
        let mut outlet = self.take_outlet().await?;
        let (mut text, mut rows) = (Vec::new(), Rows::default());
        let (mut inserted, mut lines) = (0, 0);
        let mut input = Input::new(input, &self.topology.settings);
        let mut splitter = Splitter::new(&self.topology.settings, true);
        let outcome = loop {
            let is_last = match input.fill(&mut text).await {
                Ok(is_last) => is_last,
                Err(error) => {
                    break Err(Error::caused(ErrorKind::Io, "cannot read the input", error.into()));
                }
            };
            rows.truncate(0);
            let split = splitter.split_part(&text, is_last, &mut rows);
            let sent = async {
                outlet.publish(&rows).await?;
                if is_transactional { Ok(()) } else { self.settle(&mut outlet).await }
            };
            sent.await.map_err(|error| match inserted {
                _ if is_transactional => error,
                0 => error.and("some rows may have been inserted"),
                _ => error.and(format!("rows inserted for certain: the first {inserted}")),
            })?;
            inserted += rows.len() as u64;
            let (line, why) = match split {
                Ok(_) if is_last => break Ok(()),
                Ok(done) => {
                    lines += format::count_lines(&text[..done]);
                    text.drain(..done);
                    if text.len() <= MAX_ROW {
                        continue;
                    }
                    (lines + 1, TOO_LONG.into())
                }
                Err(fault) => (lines + fault.line_number_in(&text), fault.reason),
            };
            break Err(Error::new(ErrorKind::InvalidRow, format_args!("line {line}: {why}")));
        };
        if let Some(notice) = splitter.left_out() {
            notice.report(&self.topology.settings.table, &self.report);
        }
        outcome.map_err(|error| match inserted {
            1.. if !is_transactional => error.and(format!("rows inserted before it: {inserted}")),
            _ => error.and("no row was inserted"),
        })?;
        self.settle(&mut outlet).await?;
        self.outlet = Some(outlet);
        Ok(inserted)
    }

    /// Closes the connection. Every insert has had its outcome, so there is no failure to report.
    /// Dropping a writer closes it in the background, and loses nothing either.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(self) {
        if let Some(outlet) = self.outlet {
            outlet.close().await;
        }
    }

    async fn publish(&mut self, rows: &Rows) -> Result<u64> {
        let mut outlet = self.take_outlet().await?;
        outlet.publish(rows).await?;
        self.settle(&mut outlet).await?;
        self.outlet = Some(outlet);
        Ok(rows.len() as u64)
    }

    async fn settle(&self, outlet: &mut Outlet) -> Result<()> {
        if let messages @ 1.. = outlet.settle().await? {
            Notice::Resent { messages }.report(&self.topology.settings.table, &self.report);
        }
        Ok(())
    }

    async fn take_outlet(&mut self) -> Result<Outlet> {
        match self.outlet.take().filter(|outlet| outlet.is_usable()) {
            Some(outlet) => Ok(outlet),
            None => Outlet::open(&self.topology).await,
        }
    }
}
