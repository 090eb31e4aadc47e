//! Says why a call failed.

use wasmill_api::RejectKind;
use wasmill_api::guest::Failure;
use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::host::Host;
use crate::imports::wasi::MAX_RESOURCES;
use crate::validate::{self, Malformed};
use crate::wire;

/// wasmtime keeps the type of this error private, so its words identify it.
const OUT_OF_HOSTCALL_FUEL: &str = "fuel allocated for hostcalls has been exhausted";
/// How an error of the system is printed, whichever of several types wasmtime wraps it in.
const OS_ERROR: &str = "(os error ";

/// The host's reason for ending a call while the guest is still running.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Stop {
    kind: RejectKind,
    message: String,
}

impl Stop {
    pub fn new(kind: RejectKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// A result that broke the rules of the boundary.
pub fn malformed(error: Malformed) -> Failure {
    Failure { kind: RejectKind::Invalid, message: format!("the module's result is malformed: {error}"), row: None }
}

/// A failure that the guest returned from a call on `rows` rows.
pub fn returned(failure: wire::Failure, rows: usize, host: &Host) -> Failure {
    let message = host.step.scrubber.message(&failure.message);
    match validate::blamed_row(failure.row, rows) {
        Ok(row) if host.memory.refused => {
            Failure { kind: RejectKind::Memory, message: format!("{}: {message}", out_of_memory(host)), row }
        }
        Ok(row) => Failure { kind: RejectKind::Error, message, row },
        Err(error) => malformed(format!("{error}; it said: {message}")),
    }
}

/// A call that did not return, or whose result could not be copied out within `result_bytes`.
pub fn aborted(error: &wasmtime::Error, result_bytes: u64, host: &Host) -> Failure {
    let scrubber = &host.step.scrubber;
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    let cause = error.root_cause().to_string();
    let (kind, mut message) = if let Some(stop) = error.downcast_ref::<Stop>() {
        (stop.kind, stop.message.clone())
    } else if cause.contains(OUT_OF_HOSTCALL_FUEL) {
        (RejectKind::Output, format!("the call passed its output limit of {} (`limits.output`)", size(result_bytes)))
    } else if host.memory.refused {
        (RejectKind::Memory, out_of_memory(host))
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        (RejectKind::Memory, format!("the guest holds more than {MAX_RESOURCES} files, streams and timers of WASI"))
    } else if let Some(panic) = &host.panic {
        (RejectKind::Trap, format!("the guest panicked: {panic}"))
    } else if let Some(I32Exit(status)) = error.downcast_ref() {
        (RejectKind::Trap, format!("the guest exited with status {status}"))
    } else if backtrace.is_some() || error.is::<Trap>() {
        (RejectKind::Trap, format!("the guest trapped: {}", scrubber.line(cause.trim_start_matches("wasm trap: "))))
    } else if cause.contains(OS_ERROR) {
        (RejectKind::Memory, format!("the system refused its memory: {}; check `ulimit -a`", scrubber.line(&cause)))
    } else {
        (RejectKind::Invalid, format!("the module broke the component model's rules: {}", scrubber.line(&cause)))
    };
    // The first line is wasmtime's heading. The names in the rest are the module's own text.
    if let Some((_, frames)) = backtrace.map(ToString::to_string).as_ref().and_then(|text| text.split_once('\n')) {
        message = format!("{message}\nWasm backtrace:\n{}", scrubber.message(frames));
    }
    Failure { kind, message, row: None }
}

/// The guest needs more memory than it may have.
pub fn out_of_memory(host: &Host) -> String {
    format!("the guest passed its memory limit of {} (`limits.memory`)", size(host.step.limits.memory_bytes))
}

/// A size as a job file would spell it.
pub fn size(bytes: u64) -> String {
    let exact = |&(shift, _): &(u32, &str)| bytes > 0 && bytes.trailing_zeros() >= shift;
    let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(exact).unwrap_or((0, " bytes"));
    format!("{}{unit}", bytes >> shift)
}
