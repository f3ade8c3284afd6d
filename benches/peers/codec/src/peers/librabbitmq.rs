//! librabbitmq, the C client, through `librabbitmq.c`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use harewire_benches::values::Message;
use harewire_benches::{Checksum, Contender, Row};

use super::names::LIBRABBITMQ;
use super::slab::Slab;

pub(super) fn contenders() -> Vec<Contender> {
    vec![decoder(Row::A1, false), decoder(Row::A2, true), encoder(Row::E1), encoder(Row::E2Pre)]
}

fn decoder(row: Row, rich: bool) -> Contender {
    let connection = shim_connection();
    Contender::decoder(row, LIBRABBITMQ, move |input| {
        let mut sum = Checksum::default();
        // SAFETY: the connection is never freed, and the input is whole deliveries.
        sum.number(unsafe { shim_decode(connection, input.as_ptr(), input.len(), rich.into()) });
        sum
    })
}

fn encoder(row: Row) -> Contender {
    let wire = &row.workload().wire;
    // SAFETY: the bytes start with a whole publish.
    let properties = unsafe { shim_properties(wire.as_ptr(), wire.len()) };
    Contender::encoder(row, LIBRABBITMQ, move |messages, out: &mut Slab| {
        for Message { exchange, routing_key, body, .. } in messages {
            // SAFETY: each pointer comes with its length, and the properties are never freed.
            out.append(|room| unsafe {
                shim_publish(
                    room.as_mut_ptr(),
                    room.len(),
                    exchange.as_ptr(),
                    exchange.len(),
                    routing_key.as_ptr(),
                    routing_key.len(),
                    properties,
                    body.as_ptr(),
                    body.len(),
                )
            });
        }
    })
}

unsafe extern "C" {
    safe fn shim_connection() -> *mut c_void;
    fn shim_decode(connection: *mut c_void, input: *const u8, len: usize, rich: c_int) -> u64;
    fn shim_properties(publish: *const u8, len: usize) -> *mut c_void;
    fn shim_publish(
        out: *mut u8,
        room: usize,
        exchange: *const u8,
        exchange_len: usize,
        key: *const u8,
        key_len: usize,
        properties: *mut c_void,
        body: *const u8,
        body_len: usize,
    ) -> usize;
}
