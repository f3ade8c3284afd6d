//! Compiles the Rust examples of the README and the manual as doctests.

macro_rules! pages {
    ($($name:ident $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme "../README.md",
    codec_readme "../codec/README.md",
    client_readme "../client/README.md",
    client "client.md",
    fuzzing "fuzzing.md",
    ingest "ingest.md",
    mock "mock.md",
    performance "performance.md",
    queues "queues.md",
    records "records.md",
    robustness "robustness.md",
    streams "streams.md",
    tutorial "tutorial.md",
}

/// Only `cargo fuzz` can build a fuzz target, so the page must show the one that it builds.
///
/// ```
/// assert!(include_str!("fuzzing.md").contains(include_str!("../fuzz/fuzz_targets/handler.rs")));
/// ```
#[cfg(doctest)]
mod fuzz_target {}

/// The tutorial's examples use its library, so the page must show the files that are compiled.
///
/// ```
/// let library = include_str!("tutorial/lib.rs").replace("\npub mod order;\n", "");
/// for file in [&library, include_str!("tutorial/order.rs"), include_str!("../fuzz/fuzz_targets/order.rs")] {
///     assert!(include_str!("tutorial.md").contains(file));
/// }
/// ```
#[cfg(doctest)]
mod tutorial_files {}
