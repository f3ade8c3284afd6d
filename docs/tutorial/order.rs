use harewire_codec::amqp::Delivery;

/// Returns the price in cents of an order such as `3x250`, or `None` if it is malformed.
pub fn total(delivery: &Delivery<'_>) -> Option<u32> {
    let body = delivery.body();
    let (count, cents) = str::from_utf8(&body).ok()?.split_once('x')?;
    let (count, cents) = (count.parse::<u32>().ok()?, cents.parse::<u32>().ok()?);
    count.checked_mul(cents)
}
