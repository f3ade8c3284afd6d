//! Names that the report looks for, whether or not their peer was built.

/// The C reference, which ratios leave out.
pub(crate) const LIBRABBITMQ: &str = "librabbitmq";
