//! Pushes orders through a job, swaps its module, and prints what comes out. docs/embedding.md says how to run it.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{env, thread};

use wasmill::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use wasmill::{BoxError, JobFile, RunOptions};

/// Sends the same order before and after a swap.
pub fn totals(job: &Path, next_module: &Path) -> Result<Vec<RecordBatch>, BoxError> {
    let customers: ArrayRef = Arc::new(StringArray::from(vec!["ada"]));
    let amounts: ArrayRef = Arc::new(Int64Array::from(vec![20]));
    let order = RecordBatch::try_from_iter([("customer", customers), ("amount", amounts)])?;

    let (orders, source) = wasmill::channel(order.schema());
    let (sink, results) = mpsc::channel();
    let file = JobFile::read(job)?.source("orders", source).sink("results", sink);
    let mut run = file.prepare(RunOptions::default())?;
    eprintln!("Dashboard: {}", run.serve("127.0.0.1:0")?.dashboard);
    let handle = run.handle();
    let running = thread::spawn(move || run.complete());

    orders.send(order.clone())?;
    let first = results.recv();
    handle.swap("totals", next_module)?;
    orders.send(order)?;
    // That ends the input, and so the run.
    drop(orders);
    running.join().map_err(|_| "the run has panicked")??;
    Ok(first.into_iter().chain(results).collect())
}

fn main() -> Result<(), BoxError> {
    let job = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/embed.toml");
    let modules = env::var("MODULES").map_err(|_| "set MODULES to the folder of the Rust samples' modules")?;
    println!("{:?}", totals(&job, &Path::new(&modules).join("running-total-v2.wasm"))?);
    Ok(())
}
