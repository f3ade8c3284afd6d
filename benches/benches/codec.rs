//! Times harewire's contenders and the floors. `cargo bench -- A2/` picks one row.

use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(1500))
        .sample_size(30)
        .nresamples(10_000)
        .configure_from_args();

    for mut contender in harewire_benches::contenders() {
        if let Err(mismatch) = contender.check() {
            panic!("{mismatch}");
        }
        let workload = contender.row().workload();
        let mut group = criterion.benchmark_group(contender.row().id());
        group.throughput(Throughput::ElementsAndBytes {
            elements: workload.count as u64,
            bytes: workload.wire.len() as u64,
        });
        group.bench_function(contender.name(), |bencher| {
            bencher.iter_custom(|iterations| {
                let start = Instant::now();
                contender.run(iterations);
                start.elapsed()
            });
        });
        group.finish();
    }
    criterion.final_summary();
}
