//! Times harewire's contenders and the floors, per message. `cargo bench amqp/decode` picks by name.

use std::time::Duration;

use criterion::{Criterion, Throughput};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_millis(1500))
        .sample_size(30)
        .nresamples(10_000)
        .configure_from_args();

    for contenders in harewire_benches::contenders().chunk_by_mut(|a, b| a.row() == b.row()) {
        let row = contenders[0].row();
        let (count, bytes) = (row.workload().count as u64, row.workload().wire.len() as u64);
        let mut group = criterion.benchmark_group(row.name());
        group.throughput(match row.touches_every_byte() {
            true => Throughput::ElementsAndBytes { elements: 1, bytes: bytes / count },
            false => Throughput::Elements(1),
        });
        for contender in contenders {
            if let Err(mismatch) = contender.check() {
                panic!("{mismatch}");
            }
            group.bench_function(contender.name(), |bencher| {
                // A contender works on a row's messages together, and criterion counts single ones.
                bencher.iter_custom(|messages| {
                    let iterations = messages.div_ceil(count);
                    contender.run(iterations).mul_f64(messages as f64 / (iterations * count) as f64)
                });
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
