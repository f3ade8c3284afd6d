//! A `Reader` with the input that it was left to keep.

use harewire_codec::Limits;
use harewire_codec::amqp::{AnyMessage, AssemblyError, Item, Oversized, ReadError, Reader};

#[derive(Debug, Default)]
pub(crate) struct Decoder {
    pub(crate) reader: Reader,
    pub(crate) kept: Vec<u8>,
    pub(crate) oversized: Vec<Oversized>,
}

impl Decoder {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { reader: Reader::new(limits), ..Self::default() }
    }

    /// Handles each of `reads`, and returns the whole messages.
    pub(crate) fn feed(
        &mut self,
        reads: &[impl AsRef<[u8]>],
    ) -> Result<Vec<AnyMessage<'static>>, AssemblyError> {
        let mut messages = Vec::new();
        for read in reads {
            self.kept.extend_from_slice(read.as_ref());
            let mut input = &self.kept[..];
            let outcome = loop {
                match self.reader.read(&mut input) {
                    Ok(Some(Item::Message(message))) => messages.push(message.detach()),
                    Ok(Some(Item::Oversized(message))) => self.oversized.push(message),
                    Ok(Some(Item::Frame(..))) => {}
                    Ok(None) => break Ok(()),
                    Err(ReadError::Assembly(error)) => break Err(error),
                    Err(ReadError::Decode(error)) => panic!("{error}"),
                }
            };
            self.kept.drain(..self.kept.len() - input.len());
            outcome?;
        }
        Ok(messages)
    }
}
