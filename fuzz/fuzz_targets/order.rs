#![no_main]

use harewire_codec::amqp::Delivery;

libfuzzer_sys::fuzz_target!(|delivery: Delivery<'static>| {
    courier::order::total(&delivery);
});
