//! Where a message carries its filter value, since the broker does not deliver it.

use std::sync::Once;

use harewire_codec::message::Message;

use crate::report::say;

/// Publishers over AMQP 0-9-1 and AMQP 1.0 set the value under this name too.
pub(super) const ANNOTATION: &str = "x-stream-filter-value";

pub(super) fn annotated(message: Message<'_>) -> Option<&[u8]> {
    message.message_annotations().ok()??.get(ANNOTATION).ok()??.as_bytes()
}

/// Finds the value in an application property, or else in the annotation.
pub(super) fn finder(
    property: Option<String>,
    match_unfiltered: bool,
) -> impl for<'m> Fn(Message<'m>) -> Option<&'m [u8]> + Send + Sync {
    let warning = Once::new();
    move |message| {
        let value = match &property {
            Some(name) => message
                .application_properties()
                .ok()
                .flatten()
                .and_then(|all| all.get(name).ok()??.as_bytes()),
            None => annotated(message),
        };
        if value.is_none() && !match_unfiltered {
            warning.call_once(|| {
                let place = property.as_deref().unwrap_or(ANNOTATION);
                say(format_args!(
                    "note: messages without {place} are left out; see --filter-property and \
                     --match-unfiltered"
                ));
            });
        }
        value
    }
}
