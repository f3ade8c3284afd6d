//! Builds the librabbitmq reference where that library is installed.

const SHIM: &str = "src/peers/librabbitmq.c";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(librabbitmq)");
    println!("cargo::rerun-if-changed={SHIM}");
    // scripts/compare sets this, so that installing or removing the library is noticed.
    println!("cargo::rerun-if-env-changed=LIBRABBITMQ_VERSION");

    let probe = |link| pkg_config::Config::new().cargo_metadata(link).probe("librabbitmq");
    if let Ok(library) = probe(false) {
        cc::Build::new().file(SHIM).includes(library.include_paths).compile("shim");
        // The linker wants the library after the code that calls it.
        probe(true).expect("librabbitmq was found a moment ago");
        println!("cargo::rustc-cfg=librabbitmq");
    }
}
