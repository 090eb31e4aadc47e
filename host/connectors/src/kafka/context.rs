//! Takes the logs and errors that wait in a client's queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;

use super::Reporter;

/// Hands one client's logs and errors to its [`Reporter`].
pub struct Context {
    reporter: Arc<Reporter>,
    events: AtomicU64,
}

impl Context {
    pub(super) fn new(reporter: Arc<Reporter>) -> Self {
        Self { reporter, events: AtomicU64::new(0) }
    }

    pub(super) fn count_event(&self) {
        self.events.fetch_add(1, Ordering::Relaxed);
    }

    /// Calls `poll`, which takes one event, until none is left. The library's answer does not tell a log
    /// line from an empty queue, and an error left behind one would make a refused login look like an outage.
    pub(super) fn drain(&self, mut poll: impl FnMut()) {
        loop {
            let before = self.events.load(Ordering::Relaxed);
            poll();
            if self.events.load(Ordering::Relaxed) == before {
                return;
            }
        }
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.count_event();
        match (level, facility) {
            // A failed connection also comes as an error. The other is about properties for the other end.
            (RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug, _)
            | (_, "FAIL" | "CONFWARN") => tracing::debug!("{facility}: {}", self.reporter.scrub(message)),
            _ => self.reporter.warn(facility, message),
        }
    }

    fn stats_raw(&self, _: &[u8]) {
        self.count_event();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.count_event();
        self.reporter.note(&error, reason);
    }
}

impl ConsumerContext for Context {}

/// Takes all that waits in the main queue of a consumer that subscribes to nothing.
pub fn drain(consumer: &BaseConsumer<Context>) {
    consumer.context().drain(|| drop(consumer.poll(Duration::ZERO)));
}

#[cfg(test)]
mod tests {
    use rdkafka::error::RDKafkaErrorCode as Code;

    use super::*;

    #[test]
    fn a_refused_login_is_found_behind_any_number_of_other_events() {
        let context = Context::new(Arc::new(Reporter::new("Kafka".into(), Vec::new())));
        let mut events = 0..=10_000;
        context.drain(|| match events.next() {
            Some(10_000) => context.error(KafkaError::Global(Code::Authentication), "Invalid username or password"),
            Some(5_000) => context.stats_raw(b"{}"),
            Some(_) => context.log(RDKafkaLogLevel::Debug, "CONF", "a line"),
            None => {}
        });
        assert!(context.reporter.rejection().unwrap().message.contains("Invalid username or password"));
    }
}
