//! What it costs to cross into a guest and back, with every limit on. The guest does no work.
#![allow(missing_docs, reason = "criterion's macros make public items")]

#[path = "../tests/it/guests.rs"]
mod guests;

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, StringArray};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use wasmill_api::guest::{Call, Keyed};
use wasmill_plan::ModuleSpec;
use wasmill_sandbox::{Sandbox, SandboxOptions};

use guests::NoMaps;

const INTEGERS: [&str; 2] = ["a:int64", "b:int64"];

fn calls(criterion: &mut Criterion) {
    let sandbox = Sandbox::new(SandboxOptions::default()).unwrap();
    let mut group = criterion.benchmark_group("boundary");
    for rows in [1, 4096] {
        let integer: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows as i64));
        let integers = [integer.clone(), integer];
        let words = StringArray::from_iter_values((0..=rows).map(|row| format!("{row:016}")));
        let sliced_words: [ArrayRef; 1] = [Arc::new(words.slice(1, rows))];
        let slots: Vec<u32> = (0..rows as u32).collect();
        let values = [BinaryArray::from_iter_values((0..rows as u64).map(u64::to_le_bytes))];
        let keyed = Keyed { count: rows, slots: &slots, keys: &[], values: &values };
        let unkeyed = Call { rows, columns: &integers, ..Call::default() };

        group.throughput(Throughput::Elements(rows as u64));
        for (name, mode, fields, call) in [
            ("two-int64-in", "discard", &INTEGERS[..], unkeyed),
            ("two-int64-in-and-out", "echo", &INTEGERS, unkeyed),
            ("two-int64-and-state-in-and-out", "echo", &INTEGERS, Call { keyed, ..unkeyed }),
            ("string-in-and-out", "echo", &["s:string"], Call { columns: &sliced_words, ..unkeyed }),
        ] {
            let spec = ModuleSpec { config: serde_json::json!({ "mode": mode }), ..guests::spec("echo") };
            let mut guest = guests::module(&sandbox, spec, fields).guest(0, 1);
            group.bench_function(BenchmarkId::new(name, rows), |bencher| {
                bencher.iter(|| guest.process(&call, &NoMaps).unwrap());
            });
        }
    }
}

/// From nothing to the first call's result, with the module in the compile cache.
fn warm_start(criterion: &mut Criterion) {
    let cache = tempfile::tempdir().unwrap();
    let start = || {
        let options = SandboxOptions { cache: Some(cache.path().into()), ..SandboxOptions::default() };
        let mut guest = guests::module(&Sandbox::new(options).unwrap(), guests::spec("echo"), &[]).guest(0, 1);
        guest.process(&Call { rows: 1, ..Call::default() }, &NoMaps).unwrap()
    };
    start();
    criterion.bench_function("warm-start", |bencher| bencher.iter(start));
}

criterion_group!(benches, calls, warm_start);
criterion_main!(benches);
