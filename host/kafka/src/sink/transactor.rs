//! The transactional producer of one task of a cluster.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::producer::Producer;
use wasmill_api::Fault;

use super::SendBuffer;
use super::parcel::Message;
use super::sender::{PATIENCE, Sender, transaction_time};
use super::session::{call, take_over};
use super::topic::Rules;
use crate::Connection;

/// An abort is a courtesy to readers, for which no worker should be held up.
const ABORT_TIME: Duration = Duration::from_secs(3);

/// Writes to any topics, one transaction after another. After a fault only a new one can go on.
pub struct Transactor {
    sender: Arc<Sender>,
    /// One that exists, to ask for while a call waits.
    topic: String,
    timeout: Duration,
    is_open: bool,
}

impl Transactor {
    /// The largest message of a cluster's own topics.
    pub const MAX_MESSAGE_BYTES: usize = 8 << 20;

    /// Fences every earlier producer with this `id`, and ends the transaction that it left. `topic` is one
    /// of the cluster's own, and `buffers` are those that it will empty. A transaction may last `timeout`, unless
    /// the connection's properties say otherwise.
    pub fn open(
        connection: &Connection,
        id: &str,
        topic: &str,
        buffers: &[Arc<SendBuffer>],
        timeout: Duration,
    ) -> Result<Self, Fault> {
        let limits = buffers.iter().map(|buffer| Ok(Rules::fetch(connection, &buffer.topic)?.max_bytes));
        let limits = limits.collect::<Result<Vec<_>, Fault>>()?;
        // One producer has one size of batch, which each of its topics must take.
        let batch_bytes = limits.iter().copied().fold(Rules::default().max_bytes, usize::min).to_string();
        let rules =
            Rules { max_bytes: limits.into_iter().fold(Self::MAX_MESSAGE_BYTES, usize::max), ..Rules::default() };
        let timeout = transaction_time(connection, timeout);
        let sender = Arc::new(Sender::transactional(connection, rules, id, timeout, &[("batch.size", &batch_bytes)])?);
        take_over(&sender, id, topic)?;
        Ok(Self { sender, topic: topic.into(), timeout, is_open: false })
    }

    /// Refuses the properties that [`Self::open`] would. It connects to nothing.
    pub fn check(connection: &Connection, timeout: Duration) -> Result<(), Fault> {
        let timeout = transaction_time(connection, timeout);
        Sender::transactional(&connection.rehearsal(), Rules::default(), "check", timeout, &[]).map(drop)
    }

    /// About how much the brokers take in a second or two. No more should wait for one transaction.
    pub fn room_bytes(&self) -> usize {
        self.sender.room_bytes()
    }

    /// Adds one message to the transaction.
    pub fn send(&mut self, topic: &str, partition: usize, key: &[u8], value: Option<&[u8]>) -> Result<(), Fault> {
        self.begin()?;
        let bytes = key.len() + value.map_or(0, <[u8]>::len);
        self.sender.keep_pace()?;
        let message = Message { key: Some(key), value, ..Message::default() };
        self.sender.send_one(topic, Some(partition as i32), message, bytes, 0)
    }

    /// Adds the messages in `buffer` that lie ahead of `barrier`.
    pub fn empty(&mut self, buffer: &SendBuffer, barrier: u64) -> Result<(), Fault> {
        while let Some(parcel) = buffer.next_before(barrier) {
            self.begin()?;
            let mut rest = &parcel[..];
            while !rest.is_empty() {
                self.sender.keep_pace()?;
                self.sender.send_some(&buffer.topic, &mut rest, 0)?;
            }
            buffer.set_room(self.room_bytes());
        }
        Ok(())
    }

    /// Takes the brokers' answers, and fails if a message has.
    pub fn poll(&self) -> Result<(), Fault> {
        self.sender.poll();
        self.sender.check()
    }

    /// Adds a group's offsets. `member` is asked as late as can be, since every rebalance outdates its answer.
    pub fn add_offsets(
        &mut self,
        offsets: TopicPartitionList,
        member: impl FnOnce() -> Result<Arc<ConsumerGroupMetadata>, Fault>,
    ) -> Result<(), Fault> {
        self.begin()?;
        self.sender.drain(0)?;
        let member = member()?;
        call(&self.sender, &self.topic, "the group does not take the task's commit", PATIENCE, move |producer| {
            producer.send_offsets_to_transaction(&offsets, &member, PATIENCE)
        })
    }

    /// Commits what has been added. After a fault it may or may not have.
    pub fn commit(&mut self) -> Result<(), Fault> {
        let timeout = self.timeout;
        self.sender.drain(0)?;
        let doing = "cannot confirm a commit";
        call(&self.sender, &self.topic, doing, timeout, move |producer| producer.commit_transaction(timeout))?;
        self.is_open = false;
        Ok(())
    }

    /// Ends an open transaction if it still can, so that readers need not wait for the next producer.
    pub fn abort(&mut self) {
        if std::mem::take(&mut self.is_open) {
            let abort = |producer: &rdkafka::producer::BaseProducer<_>| producer.abort_transaction(ABORT_TIME);
            if let Err(fault) = call(&self.sender, &self.topic, "cannot abort", ABORT_TIME, abort) {
                tracing::debug!("{fault}");
            }
        }
    }

    fn begin(&mut self) -> Result<(), Fault> {
        if !self.is_open {
            self.sender.begin()?;
            self.is_open = true;
        }
        Ok(())
    }
}
