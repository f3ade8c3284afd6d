//! Pairing each request with the type of its response.

use super::any::Frame;
use super::command;
use super::identity::Identity;

/// A command that the peer answers under the same correlation id. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait Request: Identity {
    /// The type of the response.
    type Reply: View;
}

/// Names a command's type independently of the bytes that it borrows, as in
/// `command::OpenResponse<'static>`. A type that owns bytes uses it to return a borrowed view. This
/// trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait View: Identity + 'static {
    /// The command when it borrows for `'a`.
    type View<'a>: Copy + core::fmt::Debug;

    /// Returns the fields of `frame` if it is this command.
    fn select(frame: Frame<'_>) -> Option<Self::View<'_>>;
}

/// Implements `View` for every command, and `Request` for each that names a reply.
macro_rules! roles {
    ($($name:ident $(<$lt:lifetime>)? $(-> $reply:ident $(<$reply_lt:lifetime>)?)?,)*) => {$(
        request!(command::$name $(<$lt>)? $(=> command::$reply $(<$reply_lt>)?)?);

        impl View for with_lifetime!(['static] command::$name $(<$lt>)?) {
            type View<'a> = command::$name $(<$lt>)?;

            #[inline]
            fn select(frame: Frame<'_>) -> Option<Self::View<'_>> {
                match frame {
                    Frame::$name(command) => Some(command),
                    _ => None,
                }
            }
        }
    )*};
}

each_command!(roles);
