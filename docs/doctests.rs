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
    ingest "ingest.md",
    mock "mock.md",
    performance "performance.md",
    robustness "robustness.md",
    streams "streams.md",
}
