//! Everything that a guest can call.

pub mod log;
pub mod maps;
pub mod wasi;

use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Engine, Result};

use crate::host::Host;
use crate::wire;
use crate::wire::telemetry::{self, Level};

impl wire::types::Host for Host {}

pub fn linker(engine: &Engine) -> Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wire::World::add_to_linker::<_, HasSelf<Host>>(&mut linker, |host| host)?;
    wasi::link(&mut linker)?;
    Ok(linker)
}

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
            self.counted.count(name, amount);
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
