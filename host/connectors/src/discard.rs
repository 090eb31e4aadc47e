//! The sink whose rows go nowhere.

use std::sync::Arc;

use serde::Serialize;
use wasmill_api::{
    Batch, Connectors, DeclaredSink, Delivery, Environment, Factory, Fault, Field, Sink, SinkAbilities, SinkConfig,
    SinkStep, SinkWriter, Takes,
};

pub(crate) fn register(connectors: &mut Connectors) {
    connectors.sinks.push(Factory::new("discard", &[], |_, _| {
        Ok(DeclaredSink::new("discard", Delivery::AtLeastOnce, |_| Ok(Discard)))
    }));
}

/// Its config, itself and its writer.
#[derive(Serialize)]
pub struct Discard;

impl SinkConfig for Discard {
    fn abilities(&self) -> SinkAbilities {
        SinkAbilities { takes: Takes::Changes, discards: true, ..SinkAbilities::default() }
    }

    fn summary(&self, _: &[Field]) -> Vec<String> {
        vec!["discard".into()]
    }

    fn open(&self, _: SinkStep<'_>, _: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        Ok(Arc::new(Self))
    }
}

impl Sink for Discard {
    fn writer(&self, _run: &str, _subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Self))
    }
}

impl SinkWriter for Discard {
    fn write(&mut self, _batch: &Batch) -> Result<(), Fault> {
        Ok(())
    }
}
