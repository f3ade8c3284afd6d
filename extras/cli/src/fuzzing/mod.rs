//! The properties that the fuzz targets assert. Each module has the `check` of one target.

pub mod hex;
pub mod reassembly;

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn the_checks_hold_for_random_input(data: Vec<u8>) {
        hex::check(&data);
        reassembly::check(&data);
    }
}
