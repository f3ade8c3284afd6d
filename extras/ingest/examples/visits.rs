//! Inserts visits into a table of four shards, and has a sink count them by page.
//!
//! `cargo run --example visits [amqp://...]`
//!
//! The table stays on the broker: the exchange `harewire-example`, and what starts with
//! `harewire:harewire-example:visits:`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Mutex};

use harewire_ingest::{Error, Reader, Settings, Writer};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Visit {
    page: String,
}

type Counts = BTreeMap<String, u64>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let uri = std::env::args().nth(1).unwrap_or("amqp://localhost".into());
    println!("{:?}", run(&uri, "harewire-example").await?);
    Ok(())
}

async fn run(uri: &str, exchange: &str) -> Result<Counts, Error> {
    let mut settings = Settings::new("visits", exchange);
    settings.set("uri", uri)?;
    (settings.num_consumers, settings.num_queues) = (2, 2);

    // Once this returns, the rows are safe in the table's queues.
    let mut writer = Writer::open(&settings).await?;
    let pages = ["/", "/", "/about"].into_iter().cycle().take(300);
    let inserted = writer.insert_serialized(pages.map(|page| Visit { page: page.into() })).await?;
    writer.close().await;

    // Each consumer has a clone of the sink. `Ok` acknowledges the batch, so a real sink gives it
    // only after its database has committed.
    let counts = Arc::new(Mutex::new(Counts::new()));
    let table = counts.clone();
    let sink = move |visits: Vec<Visit>| {
        let table = table.clone();
        async move {
            let mut table = table.lock().unwrap();
            visits.into_iter().for_each(|visit| *table.entry(visit.page).or_default() += 1);
            Ok::<(), Infallible>(())
        }
    };

    // A service would have no `max_rows`, and a signal in place of `pending`.
    let reader = Reader::open(&settings).await?.on_notice(|notice| eprintln!("{notice}"));
    let summary = reader.max_rows(inserted).run_deserialized(sink, pending()).await?;
    println!("{} rows came in {} batches", summary.rows, summary.batches);
    Ok(counts.lock().unwrap().clone())
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn every_visit_is_counted() {
    let exchange = harewire_testbed::unique_name("example");
    let counts = run(&harewire_testbed::shared().amqp_uri(), &exchange).await.unwrap();
    assert_eq!(counts, Counts::from([("/".into(), 200), ("/about".into(), 100)]));
}
