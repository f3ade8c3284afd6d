//! Joining lists that stand in several files, so that an enum of all methods or commands needs no
//! list of its own.

/// Defines this module's `list!`, which hands these entries to [`gather!`].
macro_rules! enlist {
    ($($entries:tt)*) => {
        macro_rules! list {
            ($then:ident $modules:tt $gathered:tt) => {
                gather!($then $modules $gathered $($entries)*);
            };
        }

        pub(crate) use list;
    };
}

/// Calls `$then!` with the entries in brackets, followed by those that each module has enlisted.
macro_rules! gather {
    ($then:ident [($($module:tt)*) $($modules:tt)*] [$($gathered:tt)*] $($new:tt)*) => {
        $($module)*::list!($then [$($modules)*] [$($gathered)* $($new)*]);
    };
    ($then:ident [] [$($gathered:tt)*] $($new:tt)*) => {
        $then! { $($gathered)* $($new)* }
    };
}
