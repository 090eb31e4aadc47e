//! The partitioner and keyed state, on batches as a job sees them.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::hint::black_box;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use wasmill_api::Batch;
use wasmill_engine::exchange::Partitioner;
use wasmill_state::{KeyGroups, KeyHasher, Keys, Scope, Slots, Small, Table, Value};

const ROWS: usize = 4096;

fn key_columns(distinct: i64) -> [(&'static str, ArrayRef); 2] {
    let mut rng = Rng::with_seed(1);
    let numbers: Int64Array = (0..ROWS).map(|_| rng.i64(0..distinct)).collect();
    let words = StringArray::from_iter_values(numbers.values().iter().map(|number| format!("user-{number}")));
    [("int64", Arc::new(numbers)), ("string", Arc::new(words))]
}

fn partitioner(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("partitioner");
    group.throughput(Throughput::Elements(ROWS as u64));
    let payload: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    for (name, key) in key_columns(1000) {
        let batch = Batch::new(ROWS, vec![key, payload.clone(), payload.clone()]);
        for consumers in [2, 16, 128] {
            let mut partitioner = Partitioner::new(vec![0], KeyGroups::new(128), consumers);
            group.bench_function(BenchmarkId::new(name, consumers), |bencher| {
                bencher.iter(|| partitioner.split(batch.clone(), |_, part| drop(black_box(part))));
            });
        }
    }
}

fn state(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("state");
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, key) in key_columns(1000) {
        let (mut slots, key) = (Slots::new(KeyHasher::new(0)), [key]);
        group.bench_function(BenchmarkId::new("slots", name), |bencher| bencher.iter(|| slots.assign(&key, ROWS)));
    }
    for size in [1000, 1_000_000] {
        let mut table = Table::new("bench", Scope::keyed(KeyGroups::new(128), 0, 1));
        let mut baseline = hashbrown::HashMap::new();
        let mut all = Keys::new(KeyHasher::new(0));
        all.fill_with_words(&(0..size).collect::<Vec<_>>());
        for key in all.iter() {
            table.insert(table.hash(key, &[]), key, &[], Value::plain(&[0; 8]));
            baseline.insert(Small::from(key), Small::from(&[0; 8][..]));
        }
        let (mut rng, mut keys, mut found) = (Rng::with_seed(2), Keys::new(KeyHasher::new(0)), Vec::new());
        let mut draw = |keys: &mut Keys| keys.fill_with_words(&(0..ROWS).map(|_| rng.i64(0..size)).collect::<Vec<_>>());
        // Each reads a batch's values and later writes them, as a call to a guest needs.
        group.bench_function(BenchmarkId::new("table", size), |bencher| {
            bencher.iter(|| {
                draw(&mut keys);
                found.clear();
                table.find_all(&keys, |_, id| {
                    found.extend(id.inspect(|&id| _ = black_box(table.store().get(id).value().bytes[0])))
                });
                found.iter().for_each(|&id| table.store_mut().update(id, Value::plain(&[1; 8])));
            });
        });
        group.bench_function(BenchmarkId::new("hashbrown", size), |bencher| {
            bencher.iter(|| {
                draw(&mut keys);
                keys.iter().for_each(|key| _ = black_box(baseline[key][0]));
                keys.iter().for_each(|key| baseline.get_mut(key).unwrap().assign(&[1; 8]));
            });
        });
    }
}

criterion_group!(benches, partitioner, state);
criterion_main!(benches);
