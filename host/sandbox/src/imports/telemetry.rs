//! The `telemetry` interface.

use wasmtime::Result;

use crate::host::Host;
use crate::wire::telemetry::{self, Level};

impl telemetry::Host for Host {
    fn log(&mut self, level: Level, message: String) -> Result<()> {
        self.log.line(level, &message);
        Ok(())
    }

    fn panicked(&mut self, message: String) -> Result<()> {
        // The first panic is the cause of any that follow.
        self.panic.get_or_insert_with(|| self.step.scrubber.message(&message));
        Ok(())
    }

    fn count(&mut self, name: String, amount: u64) -> Result<()> {
        if let Some(name) = self.metric_name(&name) {
            self.step.metrics.lock().count(name, amount);
        }
        Ok(())
    }

    fn gauge(&mut self, name: String, value: f64) -> Result<()> {
        if let Some(name) = self.metric_name(&name) {
            self.step.metrics.lock().gauge(name, value);
        }
        Ok(())
    }
}

impl Host {
    /// A name is the guest's text like any other, so a sensitive job keeps none.
    fn metric_name(&self, name: &str) -> Option<String> {
        (!self.step.sensitive).then(|| self.step.scrubber.line(name))
    }
}
