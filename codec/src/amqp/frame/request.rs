//! Pairing each request with the type of its reply.

use crate::amqp::basic::GetReply;
use crate::amqp::frame::identity::Identity;
use crate::amqp::{Method, access, basic, channel, confirm, connection, exchange, queue, tx};

/// A method that the peer answers, unless its `nowait` is set. This trait is sealed.
///
/// [`Method`] is one too, for a request that is chosen at run time. Its reply is a `Method`, and
/// [`expects_reply`](Method::expects_reply) says whether one will come.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Request: Sealed {
    /// The answer.
    type Reply: View;
}

/// Names a method's type independently of the bytes that it borrows, as in
/// `queue::DeclareOk<'static>`. A type that owns bytes uses it to return a borrowed view. This
/// trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait View: Sealed + 'static {
    /// The method when it borrows for `'a`.
    type View<'a>: Copy + core::fmt::Debug;

    /// Returns the arguments of `method` if it has this type.
    fn select(method: Method<'_>) -> Option<Self::View<'_>>;
}

trait Sealed {}

impl<M: Identity> Sealed for M {}
impl Sealed for Method<'_> {}

/// Implements `View` for every method, and `Request` for each that names a reply.
macro_rules! roles {
    ($(
        $variant:ident($class:ident::$name:ident $(<$lt:lifetime>)?)
        $(-> $reply:ident $(<$reply_lt:lifetime>)?)?,
    )*) => {$(
        request!($class::$name $(<$lt>)? $(=> $class::$reply $(<$reply_lt>)?)?);

        impl View for with_lifetime!(['static] $class::$name $(<$lt>)?) {
            type View<'a> = $class::$name $(<$lt>)?;

            #[inline]
            fn select(method: Method<'_>) -> Option<Self::View<'_>> {
                match method {
                    Method::$variant(method) => Some(method),
                    _ => None,
                }
            }
        }
    )*};
}

each_method!(roles);

impl View for GetReply<'static> {
    type View<'a> = GetReply<'a>;

    fn select(method: Method<'_>) -> Option<GetReply<'_>> {
        match method {
            Method::BasicGetOk(ok) => Some(GetReply::Ok(ok)),
            Method::BasicGetEmpty(empty) => Some(GetReply::Empty(empty)),
            _ => None,
        }
    }
}

impl Request for Method<'_> {
    type Reply = Method<'static>;
}

impl View for Method<'static> {
    type View<'a> = Method<'a>;

    #[inline]
    fn select(method: Method<'_>) -> Option<Method<'_>> {
        Some(method)
    }
}
