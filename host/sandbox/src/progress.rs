//! Tells the user of a compilation that is long enough to be taken for a hang.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use wasmparser::{Parser, Payload};

/// About a second's work. Going by size, not time, keeps what a command prints the same on every machine.
const MUCH_CODE_BYTES: u64 = 512 << 10;
const REPORT_EVERY: Duration = Duration::from_secs(3);

/// Runs `compile`, and logs meanwhile if the module has much code. `name` is how the user knows the module.
pub fn while_compiling<T>(name: &str, wasm: &[u8], compile: impl FnOnce() -> T) -> T {
    if code_bytes(wasm) < MUCH_CODE_BYTES {
        return compile();
    }
    tracing::info!("compiling {name} ({:.1} MiB) for this machine", wasm.len() as f64 / f64::from(1 << 20));
    let start = Instant::now();
    thread::scope(|scope| {
        let (_compiling, ended) = mpsc::channel::<()>();
        // A thread that cannot be started costs only the reports.
        let _ = thread::Builder::new().name("progress".into()).spawn_scoped(scope, move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                tracing::info!("still compiling {name}, after {} s", start.elapsed().as_secs());
            }
        });
        compile()
    })
}

/// Data and debug information take next to no time.
fn code_bytes(wasm: &[u8]) -> u64 {
    let size = |payload| match payload {
        Payload::CodeSectionStart { size, .. } => u64::from(size),
        _ => 0,
    };
    Parser::new(0).parse_all(wasm).map_while(Result::ok).map(size).sum()
}
