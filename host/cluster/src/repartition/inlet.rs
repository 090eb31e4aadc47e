//! Reads a task's partition of its stage's topic.

use std::sync::Arc;
use std::task::Waker;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wasmill_api::Fault;
use wasmill_engine::portion::{Inlet, Message, Rows};
use wasmill_kafka::{Connection, Fetcher, Item, Partition, Queue};

use super::builder::whole_updates;
use super::{Frame, FrameSchema};

/// How far a partition has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct InletPosition {
    /// Of the first frame that is not wholly taken.
    pub offset: i64,
    /// Those of its rows that are.
    rows: u64,
}

impl InletPosition {
    pub fn decode(saved: &[u8]) -> Result<Self, Fault> {
        match saved.as_chunks() {
            (&[offset, rows], []) => Ok(Self { offset: i64::from_le_bytes(offset), rows: u64::from_le_bytes(rows) }),
            _ => Err(Fault::lasting("the saved position in a repartition topic is malformed")),
        }
    }
}

pub(crate) struct TopicInlet {
    connection: Connection,
    partition: Partition,
    queue: Queue,
    channels: Vec<FrameSchema>,
    position: InletPosition,
    /// The one at that position, once it is decoded.
    frame: Option<Frame>,
}

impl TopicInlet {
    pub fn open(
        connection: &Connection,
        fetcher: Arc<Fetcher>,
        partition: Partition,
        channels: Vec<FrameSchema>,
        position: InletPosition,
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let queue = Queue::start(fetcher, &partition, position.offset, waker)?;
        Ok(Self { connection: connection.clone(), partition, queue, channels, position, frame: None })
    }

    fn fetch(&mut self) -> Result<Option<Frame>, Fault> {
        while let Some(item) = self.queue.peek() {
            let (offset, frame) = match item {
                Item::Message(message) => {
                    let [key, value] = [message.key(), message.value()].map(Option::unwrap_or_default);
                    let frame = Frame::decode(key, value, &self.channels).ok_or_else(|| {
                        Fault::lasting(format!(
                            "the message at offset {} of {} is damaged, or is not this job's; keep other producers \
                             from the job's topics, and start again with --fresh",
                            message.offset, self.partition
                        ))
                    });
                    (message.offset, Some(frame?))
                }
                // Transaction markers and aborted messages take offsets too.
                Item::End(offset) => (offset, None),
                Item::Error(code, _) => return Err(self.fault(code)),
            };
            self.queue.advance();
            if offset > self.position.offset {
                self.position = InletPosition { offset, rows: 0 };
            }
            if frame.is_some() {
                return Ok(frame);
            }
        }
        Ok(None)
    }

    fn fault(&self, code: Code) -> Fault {
        let (partition, offset) = (&self.partition, self.position.offset);
        match code {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => Fault::lasting(format!(
                "{partition} no longer has offset {offset}, so rows on their way between stages are lost; leave the \
                 retention of the job's topics as it made it, and start again with --fresh"
            )),
            _ => {
                let doing = format_args!("cannot read {partition} from offset {offset}");
                self.connection.reporter().fault(doing, &KafkaError::MessageConsumption(code))
            }
        }
    }
}

impl Inlet for TopicInlet {
    fn next(&mut self, max_rows: usize) -> Result<Option<(usize, Vec<Message>)>, Fault> {
        let Some(frame) = self.frame.take().map_or_else(|| self.fetch(), |frame| Ok(Some(frame)))? else {
            return Ok(None);
        };
        let (head, mut messages) = (frame.head, Vec::new());
        if let Some(batch) = &frame.batch {
            let start = batch.rows.min(self.position.rows as usize);
            let end =
                if head.table { batch.rows } else { whole_updates(batch, batch.rows.min(start + max_rows.max(1))) };
            messages.push(Message::Rows(Rows {
                batch: batch.slice(start, end - start),
                read_at: None,
                is_table: head.table,
            }));
            if end < batch.rows {
                (self.position.rows, self.frame) = (end as u64, Some(frame));
                return Ok(Some((head.channel, messages)));
            }
        }
        self.position = InletPosition { offset: self.position.offset + 1, rows: 0 };
        messages.extend(head.signals());
        Ok(Some((head.channel, messages)))
    }

    fn position(&self) -> Vec<u8> {
        [self.position.offset.to_le_bytes(), self.position.rows.to_le_bytes()].concat()
    }
}
