//! One transactional producer, from the moment at which it fences all before it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use wasmill_api::parcel::{Position, newer_than};
use wasmill_api::{Fault, Storage};

use super::marker::{self, Target};
use super::parcel::Receipt;
use super::sender::{Deliveries, PATIENCE, Sender, transaction_time};
use super::topic::Rules;
use crate::Connection;

/// librdkafka's default for `transaction.timeout.ms`.
pub(super) const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const NUDGE_EVERY: Duration = Duration::from_secs(1);

/// After a fault the outcome of its last transaction is unknown, and only a new one can find out.
pub(super) struct Session {
    sender: Arc<Sender>,
    connection: Connection,
    pub target: Target,
    group: Arc<ConsumerGroupMetadata>,
    pub marker: Option<Position>,
    marked_at: Instant,
    /// The broker aborts a transaction that is older.
    timeout: Duration,
}

impl Session {
    pub fn open(connection: &Connection, target: &Target, rules: Rules) -> Result<Self, Fault> {
        let sender = fence(connection, target, rules)?;
        // Only now: until the fence, an earlier producer could still move it.
        let (marker, group) = marker::fetch(connection, target, "read_committed")?;
        let timeout = transaction_time(connection, USUAL_TIMEOUT);
        let (connection, target) = (connection.clone(), target.clone());
        Ok(Self { sender, connection, target, group: Arc::new(group), marker, marked_at: Instant::now(), timeout })
    }

    /// Writes the marker, and returns the [`Position::writer`] of the parcels to come.
    ///
    /// A marker that exists is not moved: a stale process that got here late would move it past parcels
    /// that its successor has yet to commit. A new one starts at the clock, so that it is past all that
    /// an expired one covered.
    pub fn begin_writing(&mut self, now_micros: i64) -> Result<u64, Fault> {
        let writer = Position::next_writer(self.marker, now_micros);
        self.sender.begin()?;
        self.end(self.marker.unwrap_or(Position { writer, ..Position::default() }))?;
        Ok(writer)
    }

    pub fn refresh_if_due(&mut self) -> Result<(), Fault> {
        let Some(marker) = self.marker.filter(|_| self.marked_at.elapsed() >= self.timeout) else { return Ok(()) };
        self.sender.begin()?;
        self.end(marker)
    }

    /// Commits the parcels that are newer than the marker, in one transaction unless that could time out.
    pub fn commit(&mut self, receipts: &[Receipt], storage: &dyn Storage) -> Result<(), Fault> {
        let mut pending = newer_than(self.marker, receipts).peekable();
        let mut began = None;
        while let Some(receipt) = pending.next() {
            let parcel = receipt.read_after(self.marker, storage)?;
            let mut rest = &parcel[..];
            while !rest.is_empty() {
                if began.is_none() {
                    self.sender.begin()?;
                    began = Some(Instant::now());
                }
                self.sender.keep_pace()?;
                self.sender.send_some(&self.target.topic, &mut rest, 0)?;
                let is_last = rest.is_empty() && pending.peek().is_none();
                if began.take_if(|began| is_last || began.elapsed() > self.timeout / 4).is_some() {
                    self.end(Position { left: Reverse(rest.len()), ..receipt.position })?;
                }
            }
        }
        Ok(())
    }

    /// Ends its open transaction, if the cluster can be reached.
    pub fn abandon(self) {
        let Self { sender, connection, target, .. } = self;
        drop(sender);
        if let Err(fault) = fence(&connection, &target, Rules::default()) {
            tracing::warn!("{fault}");
        }
    }

    fn end(&mut self, position: Position) -> Result<(), Fault> {
        let (target, group, timeout) = (self.target.clone(), self.group.clone(), self.timeout);
        self.sender.drain(0)?;
        let doing = format!("cannot write the marker to the group `{}`", target.group());
        call(&self.sender, &self.target.topic, &doing, timeout, move |producer| {
            producer.send_offsets_to_transaction(&marker::offsets(&target, position)?, &group, timeout)
        })?;
        let doing = "cannot confirm a commit";
        call(&self.sender, &self.target.topic, doing, timeout, move |producer| producer.commit_transaction(timeout))?;
        (self.marker, self.marked_at) = (Some(position), Instant::now());
        Ok(())
    }
}

/// A producer that has ended the last transaction of the target's id, one way or the other.
fn fence(connection: &Connection, target: &Target, rules: Rules) -> Result<Arc<Sender>, Fault> {
    let timeout = transaction_time(connection, USUAL_TIMEOUT);
    let sender = Arc::new(Sender::transactional(connection, rules, &target.id, timeout, &[])?);
    take_over(&sender, &target.id, &target.topic).map(|()| sender)
}

/// Makes a new producer, which has this transactional id, the only one that may use it.
pub(super) fn take_over(sender: &Arc<Sender>, id: &str, topic: &str) -> Result<(), Fault> {
    let (doing, asked) = (format!("cannot take over the transactional id `{id}`"), topic.to_owned());
    call(sender, topic, &doing, PATIENCE, move |producer| {
        // With a connection already made, it need not wait for its timer to look for the coordinator.
        producer.client().fetch_metadata(Some(&asked), PATIENCE)?;
        producer.init_transactions(PATIENCE)
    })
}

/// Makes a call that blocks, on a thread that is left behind if it outlasts `timeout`.
///
/// While librdkafka has no connection on which to look a group's coordinator up, it opens none, and
/// `send_offsets_to_transaction` waits for ever. A request for metadata gets it going again.
pub(super) fn call(
    sender: &Arc<Sender>,
    topic: &str,
    doing: &str,
    timeout: Duration,
    call: impl FnOnce(&BaseProducer<Deliveries>) -> KafkaResult<()> + Send + 'static,
) -> Result<(), Fault> {
    let (own, (answer, answered)) = (sender.clone(), mpsc::channel());
    let thread = thread::Builder::new().name("kafka-call".into()).spawn(move || answer.send(call(&own.producer)).ok());
    let thread = thread.map_err(|error| Fault::io("cannot start a thread for a transaction", &error))?;
    let (began, mut nudged) = (Instant::now(), Instant::now());
    let result = loop {
        let waited = answered.recv_timeout(Duration::from_millis(10));
        sender.poll();
        match waited {
            Ok(result) => break thread.join().map_or(Err(KafkaError::Canceled), |_| result),
            Err(RecvTimeoutError::Disconnected) => break Err(KafkaError::Canceled),
            Err(_) if began.elapsed() > timeout + NUDGE_EVERY => break Err(KafkaError::Flush(Code::OperationTimedOut)),
            Err(_) if nudged.elapsed() > NUDGE_EVERY => {
                sender.warn_if_slow(began);
                // Its failure says nothing that the call's will not.
                sender.producer.client().fetch_metadata(Some(topic), NUDGE_EVERY).ok();
                nudged = Instant::now();
            }
            Err(_) => {}
        }
    };
    result.map_err(|error| sender.fault(doing, &error))
}
