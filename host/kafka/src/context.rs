//! Takes the logs and errors that wait in a client's queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, TopicPartitionList};
use wasmill_api::{Backoff, Fault};
use xxhash_rust::xxh3::xxh3_64;

use crate::{PlainConsumer, Reporter};

/// Hands one client's logs and errors to its [`Reporter`].
pub struct Context {
    reporter: Arc<Reporter>,
    events: AtomicU64,
    /// The job has asked for librdkafka's debugging lines.
    shows_debug: bool,
    /// The last error that said that this client's user lacks a right.
    denial: Mutex<Option<KafkaError>>,
    /// By name, the id under which this client fetches each topic. Only the debugging lines of `metadata` tell.
    pub(super) topic_ids: Mutex<HashMap<String, u64>>,
}

impl Context {
    pub(super) fn new(reporter: Arc<Reporter>, shows_debug: bool) -> Self {
        Self { reporter, events: AtomicU64::new(0), shows_debug, denial: Mutex::default(), topic_ids: Mutex::default() }
    }

    /// Takes in a line such as `Topic NAME changed id from OLD to NEW`.
    fn note_topic_id(&self, line: &str) -> Option<()> {
        let (topic, change) = line.strip_prefix("Topic ")?.split_once(" changed id from ")?;
        self.topic_ids.lock().insert(topic.to_owned(), hash_id(change.split_once(" to ")?.1));
        Some(())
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
            (RDKafkaLogLevel::Debug, "METADATA") if self.note_topic_id(message).is_some() => {}
            (RDKafkaLogLevel::Debug, _) if !self.shows_debug => {}
            // These also come as an error or a fault if they last, but for `CONFWARN`: properties for the other end.
            (RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug, _)
            | (_, "FAIL" | "TXNERR" | "FATAL" | "GETPID" | "CONFWARN") => {
                tracing::debug!("{facility}: {}", self.reporter.scrub(message))
            }
            _ => self.reporter.warn(facility, message),
        }
    }

    fn stats_raw(&self, _: &[u8]) {
        self.count_event();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.count_event();
        match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => *self.denial.lock() = Some(error),
            _ => self.reporter.note(&error, reason),
        }
    }
}

impl ConsumerContext for Context {}

/// What positions hold of a cluster's or a topic's id, which is in base64. Zero if there is none.
pub(super) fn hash_id(id: &str) -> u64 {
    if id.bytes().all(|digit| digit == b'A') { 0 } else { xxh3_64(id.as_bytes()) }
}

impl PlainConsumer {
    /// Hands the logs and errors that wait in its main queue to the reporter.
    pub fn drain(&self) {
        self.context().drain(|| drop(self.poll(Duration::ZERO)));
    }

    /// Fails if a broker has turned its login down.
    pub fn check_login(&self) -> Result<(), Fault> {
        self.drain();
        self.context().reporter.rejection().map_or(Ok(()), Err)
    }

    /// See [`Reporter::fault`].
    pub fn fault(&self, doing: impl std::fmt::Display, error: &KafkaError) -> Fault {
        self.drain();
        self.context().reporter.fault(doing, error)
    }

    /// The offsets of its group. Without the right to that, librdkafka would look for its coordinator for ever.
    pub(super) fn group_offsets(
        &self,
        wanted: &TopicPartitionList,
        patience: Duration,
    ) -> KafkaResult<TopicPartitionList> {
        let (began, times, mut timeouts) = (Instant::now(), Backoff(Duration::from_millis(500), patience / 4), 0);
        loop {
            let found = self.committed_offsets(wanted.clone(), times.after(timeouts));
            self.drain();
            self.context().denial.lock().clone().map_or(Ok(()), Err)?;
            match found.as_ref().err().and_then(KafkaError::rdkafka_error_code).filter(|_| began.elapsed() < patience) {
                Some(Code::OperationTimedOut) => timeouts += 1,
                // The coordinator is moving, or a new cluster has yet to make its topic of offsets.
                Some(Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress) => {
                    std::thread::sleep(Duration::from_millis(100));
                }
                _ => return found,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_login_is_found_behind_any_number_of_other_events() {
        let context = Context::new(Arc::new(Reporter::new("Kafka".into(), Vec::new())), true);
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
