//! A guest that is called no more once the shadow is over, and whose time and last failure are kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow_array::{ArrayRef, BinaryArray};
use parking_lot::Mutex;
use wasmill_api::Fault;
use wasmill_api::guest::{Call, CallError, Due, Effects, Failure, Guest, MapReader};

pub(super) struct Watched {
    pub guest: Box<dyn Guest>,
    pub is_over: Arc<AtomicBool>,
    /// Finding the guilty row may take another time limit, for which the shadow does not wait.
    pub last_failure: Arc<Mutex<Option<Failure>>>,
    /// Of the calls so far, without the time for which the thread was set aside.
    pub guest_time: Duration,
}

impl Watched {
    fn call<T>(
        &mut self,
        maps: Option<&dyn MapReader>,
        call: impl FnOnce(&mut dyn Guest) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        if self.is_over.load(Ordering::Relaxed) {
            return Err(over().into());
        }
        let start = processor_time();
        let result = call(self.guest.as_mut());
        let ran = start.zip(processor_time()).map_or(Duration::MAX, |(start, end)| end.saturating_sub(start));
        self.guest_time += self.guest.take_guest_time().min(ran);
        result.inspect_err(|error| match error {
            CallError::Failed(failure) if !maps.is_some_and(MapReader::is_interrupted) => {
                *self.last_failure.lock() = Some(failure.clone());
            }
            _ => {}
        })
    }
}

/// How long this thread has run. A busy job keeps it waiting for most of the wall clock's time.
fn processor_time() -> Option<Duration> {
    #[cfg(target_os = "linux")]
    return rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// What a call gets once the shadow is over.
pub(super) fn over() -> Fault {
    Fault::passing("the shadow is over")
}

impl Guest for Watched {
    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        self.call(Some(maps), |guest| guest.process(call, maps))
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        self.call(Some(maps), |guest| guest.fire(due, maps))
    }

    fn add(&mut self, columns: &[ArrayRef], slots: &[u32], stored: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.call(None, |guest| guest.add(columns, slots, stored))
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.call(None, |guest| guest.merge(parts, targets, count))
    }

    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        self.call(None, |guest| guest.finish(accumulators))
    }

    fn migrate(&mut self, state: usize, from_version: u32, values: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.call(None, |guest| guest.migrate(state, from_version, values))
    }

    fn take_guest_time(&mut self) -> Duration {
        std::mem::take(&mut self.guest_time)
    }
}
