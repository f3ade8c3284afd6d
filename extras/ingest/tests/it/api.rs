//! What the public types promise to the compiler.

use std::{fmt::Debug, future::pending, hash::Hash};

use harewire_ingest::*;

fn shared<T: Debug + Send + Sync + Unpin + 'static>() {}
fn cloned<T: Clone + Debug + Send + Sync + Unpin + 'static>() {}
fn value<T: Clone + Debug + Eq + Hash + Send + Sync + 'static>() {}
fn send(_: impl Future + Send) {}

async fn sink<B>(_: B) -> std::io::Result<()> {
    Ok(())
}

const _: &[fn()] = &[
    shared::<(Reader, Writer)>,
    cloned::<(Error, Notice, Origins, Settings)>,
    value::<(
        ErrorKind,
        ExchangeType,
        Format,
        OnUnparsable,
        Origin<'static>,
        QueueType,
        Rows,
        Summary,
        Unparsable,
    )>,
];

const _: fn(&Settings, Reader, Reader, Reader, Writer) =
    |settings, bytes, typed, told, mut writer| {
        send(Reader::open(settings));
        send(bytes.run(sink::<Rows>, pending()));
        send(typed.run_deserialized(sink::<Vec<String>>, pending()));
        send(told.run_with_origins(|rows: Vec<String>, _| sink(rows), pending()));
        send(Writer::open(settings));
        send(writer.insert([""]));
        send(writer.insert_serialized([""]));
        send(writer.insert_from(tokio::io::empty()));
        send(writer.close());
    };
