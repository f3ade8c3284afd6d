//! A blocking client with one channel, which costs far less than the mock.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    ClientConnection, Content, Frame, Method, OwnedFrame, Properties, basic, channel,
};
use harewire_mock::Broker;

use crate::Result;

pub(crate) const BODY: [u8; 100] = [b'm'; 100];

pub(crate) struct Client {
    pub(crate) socket: TcpStream,
    input: BytesMut,
    pub(crate) output: Vec<u8>,
}

impl Client {
    pub(crate) fn connect(broker: &Broker) -> Result<Self> {
        let socket = TcpStream::connect(broker.amqp_addr())?;
        socket.set_nodelay(true)?;
        let mut client = Self { socket, input: BytesMut::new(), output: Vec::new() };
        let mut login = ClientConnection::new(Default::default(), Default::default())?;
        while !login.is_open() {
            login.output().write_to(&mut client.output)?;
            login.handle_input(&mut &client.read()?.as_bytes()[..], Default::default())?;
        }
        client.call(channel::Open::default())?;
        Ok(client)
    }

    pub(crate) fn call<'a>(&mut self, method: impl Into<Method<'a>>) -> Result<OwnedFrame> {
        Frame::method(1, method).encode(&mut self.output)?;
        self.read()
    }

    pub(crate) fn publish(&mut self, exchange: &str, key: &str) -> Result {
        let method = basic::Publish {
            exchange: exchange.into(),
            routing_key: key.into(),
            ..Default::default()
        };
        Content { channel: 1, method, properties: Properties::EMPTY, body: &BODY }
            .encode(&mut self.output, 0)?;
        if self.output.len() > 60_000 { self.flush() } else { Ok(()) }
    }

    /// Reads up to the end of the next delivery.
    pub(crate) fn receive(&mut self) -> Result {
        while !matches!(self.read()?.view(), Frame::Body { payload, .. } if payload == BODY) {}
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result {
        self.socket.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }

    pub(crate) fn read(&mut self) -> Result<OwnedFrame> {
        loop {
            if let Some(frame) = OwnedFrame::decode(&mut self.input, &Limits::default())? {
                return Ok(frame);
            }
            self.flush()?;
            let mut buffer = [0; 64 * 1024];
            match self.socket.read(&mut buffer)? {
                0 => return Err("the broker closed the connection".into()),
                len => self.input.extend_from_slice(&buffer[..len]),
            }
        }
    }
}
