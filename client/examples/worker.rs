//! An application of many tasks that lives through a broker's restart: three workers square numbers,
//! and a requester awaits each confirm and gets the answers by direct reply-to.
//!
//! `cargo run --example worker [URI]`

mod support;

use harewire_client::Error;
use harewire_client::amqp::{Channel, Connection, Options};
use harewire_client::codec::amqp::{PropertyFields, Topology, basic, confirm, queue};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn main() -> support::Result {
    Ok(run(&support::amqp_uri().parse()?, |n, square| println!("{n} * {n} = {square}"))?)
}

#[tokio::main]
async fn run(options: &Options, mut show: impl FnMut(u8, u16)) -> Result<(), Error> {
    let (jobs, mut topology, mut next) = (support::fresh_name("jobs"), Topology::new(), 1);
    let queue = jobs.as_str().into();
    topology.record(1, queue::Declare { queue, exclusive: true, ..Default::default() }, None);
    loop {
        match session(options, &mut topology, &jobs, &mut next, &mut show).await {
            Err(error) if error.is_transient() => eprintln!("trying again: {error}"),
            outcome => return outcome,
        }
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
}

async fn session(
    options: &Options,
    topology: &mut Topology,
    jobs: &str,
    next: &mut u8,
    show: &mut impl FnMut(u8, u16),
) -> Result<(), Error> {
    let (connection, _) = Connection::connect(options).await?;
    let _restored = connection.restore(topology).await?;
    let channel = connection.open_channel().await?;
    let mut workers = tokio::task::JoinSet::new();
    for _ in 0..3 {
        workers.spawn(work(connection.open_channel().await?, jobs.to_owned()));
    }

    channel.call(confirm::Select::default()).await?;
    let consume = basic::Consume { queue: REPLY_TO.into(), no_ack: true, ..Default::default() };
    let mut answers = channel.consume(consume).await?;
    while *next <= 20 {
        let properties = PropertyFields { reply_to: Some(REPLY_TO.into()), ..Default::default() };
        let publish =
            basic::Publish { routing_key: jobs.into(), mandatory: true, ..Default::default() };
        channel.publish_confirmed(publish, properties, &[*next]).await?.await?;
        let answer = tokio::select! {
            Some(answer) = answers.next() => answer?,
            Some(Ok(ended)) = workers.join_next() => return ended,
        };
        show(*next, answer.body().first_chunk().map_or(0, |&square| u16::from_be_bytes(square)));
        *next += 1;
    }
    connection.close().await
}

async fn work(channel: Channel, jobs: String) -> Result<(), Error> {
    channel.call(basic::Qos { prefetch_count: 10, ..Default::default() }).await?;
    channel.call(confirm::Select::default()).await?;
    let consume = basic::Consume { queue: jobs.as_str().into(), ..Default::default() };
    let mut jobs = channel.consume(consume).await?;
    while let Some(job) = jobs.next().await.transpose()? {
        if let (Ok(Some(reply_to)), &[n]) = (job.properties().reply_to(), &**job.body()) {
            let square = u16::from(n).pow(2).to_be_bytes();
            // Direct reply-to stores nothing, and RabbitMQ 3 returns a mandatory answer even when it
            // has delivered it. After a failure the requester asks again.
            let publish = basic::Publish { routing_key: reply_to, ..Default::default() };
            channel.publish_confirmed(publish, PropertyFields::default(), &square).await?.await?;
        }
        channel.ack(&job).await?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a broker"]
fn every_number_is_answered_through_a_restart() {
    let (cluster, mut answers) = (harewire_testbed::Cluster::one_node().start(), Vec::new());
    let show = |n, square| {
        answers.push((n, square));
        (n == 10).then(|| cluster.restart(0));
    };
    run(&cluster.node(0).amqp_uri().parse().unwrap(), show).unwrap();
    assert_eq!(answers, Vec::from_iter((1..=20).map(|n| (n, u16::from(n).pow(2)))));
}
