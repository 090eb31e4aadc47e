//! One partition's messages, taken from librdkafka in batches.
//!
//! The `rdkafka` crate gives messages one at a time, with an allocation for each, and only to a member of a
//! group. So this file calls the C library.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;
use rdkafka::bindings as c;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr::{RD_KAFKA_RESP_ERR__PARTITION_EOF, RD_KAFKA_RESP_ERR_NO_ERROR};
use wasmill_api::Fault;

use super::partition::Partition;
use crate::{Connection, PlainConsumer, TopicStart};

/// Few enough to stay in the processor's cache from their taking to their release.
const BATCH_MESSAGES: usize = 256;
/// What all of a source's partitions may fetch ahead, beyond one answer each.
const AHEAD_MESSAGES: usize = 400_000;
const AHEAD_KIB: usize = 128 << 10;
const ANSWER_BYTES: u32 = 16 << 20;

/// A client that fetches. It has no group, and so no coordinator to wait for.
pub struct Fetcher {
    consumer: PlainConsumer,
    /// Held while its log is read, so that whoever has polled knows all that was there.
    polling: Mutex<()>,
}

impl Fetcher {
    /// `partitions` counts the whole source's. librdkafka applies its limits to each.
    pub fn new(connection: &Connection, partitions: usize) -> Result<Self, Fault> {
        Self::with(connection, partitions, &[("auto.offset.reset", "error")])
    }

    /// One that knows its topics' ids, and moves on from a lost offset as the source says.
    pub(super) fn of_source(
        connection: &Connection,
        partitions: usize,
        lost_offsets: Option<TopicStart>,
    ) -> Result<Self, Fault> {
        let reset = match lost_offsets {
            Some(TopicStart::Earliest) => "earliest",
            Some(TopicStart::Latest) => "latest",
            _ => "error",
        };
        let debug = Vec::from_iter(connection.property("debug").into_iter().chain(["metadata"])).join(",");
        Self::with(connection, partitions, &[("auto.offset.reset", reset), ("debug", &debug)])
    }

    fn with(connection: &Connection, partitions: usize, more: &[(&str, &str)]) -> Result<Self, Fault> {
        let messages = (AHEAD_MESSAGES / partitions).clamp(1000, 100_000).to_string();
        let kib = (AHEAD_KIB / partitions).clamp(256, 32 << 10).to_string();
        // librdkafka refuses an answer's size that lies outside these.
        let (least, most) =
            (connection.number("message.max.bytes"), connection.number::<u32>("receive.message.max.bytes"));
        let answer_bytes =
            ANSWER_BYTES.min(most.map_or(u32::MAX, |it| it.saturating_sub(512))).max(least.unwrap_or(1_000_000));
        let defaults = [
            ("queued.min.messages", &*messages),
            ("queued.max.messages.kbytes", &*kib),
            ("fetch.max.bytes", &answer_bytes.to_string()),
            // A full queue would rest for a second, and a fetch of quiet partitions hold busy ones up for half of one.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "50"),
            ("check.crcs", "true"),
        ];
        let fixed = [
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("allow.auto.create.topics", "false"),
        ];
        Ok(Self { consumer: connection.consumer(&defaults, &[&fixed, more].concat())?, polling: Mutex::default() })
    }

    /// Hands the client's logs and errors to the reporter.
    pub fn poll(&self) {
        let _polling = self.polling.lock();
        self.consumer.drain();
    }

    fn native(&self) -> *mut c::rd_kafka_t {
        self.consumer.client().native_ptr()
    }
}

/// What comes next in a partition.
pub enum Item<'a> {
    /// A committed message.
    Message(Message<'a>),
    /// Every committed message before this offset has been given, and there is none after it yet.
    End(i64),
    /// Nothing more can be read.
    Error(Code, String),
}

/// The messages of one partition, from an offset on.
pub struct Queue {
    topic: NonNull<c::rd_kafka_topic_t>,
    queue: NonNull<c::rd_kafka_queue_t>,
    name: CString,
    partition: i32,
    /// Those from `released` on are ours to release.
    held: Vec<*mut c::rd_kafka_message_t>,
    released: usize,
    /// librdkafka has its address until the drop.
    waker: Arc<Waker>,
    /// Last, since the client must outlive all that is made from it.
    fetcher: Arc<Fetcher>,
}

// SAFETY: librdkafka's handles and messages may be used from any thread, and only `&mut self` changes these.
unsafe impl Send for Queue {}

unsafe extern "C" fn wake(_: *mut c::rd_kafka_t, waker: *mut c_void) {
    // SAFETY: it is `Queue::waker`. librdkafka calls this under the queue's lock, which the drop takes to remove it.
    unsafe { &*waker.cast::<Waker>() }.wake_by_ref();
}

impl Queue {
    /// Starts fetching at `offset`. `waker` is woken whenever the queue stops being empty.
    pub fn start(fetcher: Arc<Fetcher>, partition: &Partition, offset: i64, waker: &Waker) -> Result<Self, Fault> {
        let failed = || Fault::lasting(format!("cannot start to read {partition} at offset {offset}"));
        let name = CString::new(&*partition.topic).map_err(|_| failed())?;
        // SAFETY: the client is alive, the name ends with NUL, and a null config stands for the client's.
        let topic = NonNull::new(unsafe { c::rd_kafka_topic_new(fetcher.native(), name.as_ptr(), null_mut()) });
        let topic = topic.ok_or_else(failed)?;
        // SAFETY: the client is alive.
        let queue = NonNull::new(unsafe { c::rd_kafka_queue_new(fetcher.native()) }).ok_or_else(failed)?;
        let (held, waker) = (Vec::with_capacity(BATCH_MESSAGES), Arc::new(waker.clone()));
        let this = Self { topic, queue, name, partition: partition.number, held, released: 0, waker, fetcher };
        // SAFETY: the handles are alive, and the waker stays where it is until the callback has been removed.
        let outcome = unsafe {
            c::rd_kafka_queue_cb_event_enable(queue.as_ptr(), Some(wake), Arc::as_ptr(&this.waker).cast_mut().cast());
            c::rd_kafka_consume_start_queue(topic.as_ptr(), this.partition, offset, queue.as_ptr())
        };
        if outcome == 0 { Ok(this) } else { Err(failed()) }
    }

    /// Has the broker first confirm that its log reaches `offset` in this leader epoch, and fetches from there.
    pub(super) fn confirm(&mut self, offset: i64, epoch: i32) {
        // SAFETY: the client is alive, the name ends with NUL, and the list owns its element. Without a time to wait,
        // the seek fails only for a list that is empty or a client that is no consumer.
        unsafe {
            let list = c::rd_kafka_topic_partition_list_new(1);
            let element = c::rd_kafka_topic_partition_list_add(list, self.name.as_ptr(), self.partition);
            (*element).offset = offset;
            c::rd_kafka_topic_partition_set_leader_epoch(element, epoch);
            c::rd_kafka_error_destroy(c::rd_kafka_seek_partitions(self.fetcher.native(), list, 0));
            c::rd_kafka_topic_partition_list_destroy(list);
        }
    }

    /// The id of the topic from which the newest of what has arrived is, or 0. librdkafka goes on at the same offset
    /// in a topic that is made anew, and only logs that.
    pub(super) fn topic_id(&self, topic: &str) -> u64 {
        self.fetcher.poll();
        self.fetcher.consumer.context().topic_ids.lock().get(topic).copied().unwrap_or(0)
    }

    /// The same item until [`Self::advance`]. Absent if none has arrived.
    #[inline]
    pub fn peek(&mut self) -> Option<Item<'_>> {
        if self.released == self.held.len() {
            self.refill();
        }
        let pointer = *self.held.get(self.released)?;
        // SAFETY: it has not been released, which takes `&mut self` and so cannot happen while the item lives.
        let (error, offset) = unsafe { ((*pointer).err, (*pointer).offset) };
        Some(match error {
            RD_KAFKA_RESP_ERR_NO_ERROR => Item::Message(Message { pointer, offset, queue: PhantomData }),
            RD_KAFKA_RESP_ERR__PARTITION_EOF => Item::End(offset),
            _ => {
                // SAFETY: a message with an error always has a text, which ends with NUL and lives as long as it.
                let text = unsafe { CStr::from_ptr(c::rd_kafka_message_errstr(pointer)) };
                Item::Error(error.into(), text.to_string_lossy().into_owned())
            }
        })
    }

    fn refill(&mut self) {
        self.held.clear();
        self.released = 0;
        // SAFETY: the vector has room for as many as are asked for, and librdkafka sets as many as it says.
        unsafe {
            let count = c::rd_kafka_consume_batch_queue(self.queue.as_ptr(), 0, self.held.as_mut_ptr(), BATCH_MESSAGES);
            self.held.set_len(count.max(0) as usize);
        }
    }

    /// Releases the item that [`Self::peek`] gave.
    #[inline]
    pub fn advance(&mut self) {
        if let Some(&message) = self.held.get(self.released) {
            self.released += 1;
            // SAFETY: it is ours, and is never reached again.
            unsafe { c::rd_kafka_message_destroy(message) };
        }
    }

    /// The partition's end as of the last fetch, open transactions included.
    pub fn high_watermark(&self) -> Option<i64> {
        let (mut low, mut high) = (-1, -1);
        // SAFETY: the client is alive, the name ends with NUL, and both places can be written.
        unsafe {
            c::rd_kafka_get_watermark_offsets(
                self.fetcher.native(),
                self.name.as_ptr(),
                self.partition,
                &mut low,
                &mut high,
            )
        };
        (high >= 0).then_some(high)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        while self.released < self.held.len() {
            self.advance();
        }
        // SAFETY: the handles are alive until here, and the client for longer. The stop waits for no broker.
        unsafe {
            c::rd_kafka_queue_cb_event_enable(self.queue.as_ptr(), None, null_mut());
            c::rd_kafka_consume_stop(self.topic.as_ptr(), self.partition);
            c::rd_kafka_queue_destroy(self.queue.as_ptr());
            c::rd_kafka_topic_destroy(self.topic.as_ptr());
        }
    }
}

/// A message that its queue still holds.
pub struct Message<'a> {
    /// Not a reference, since librdkafka writes beyond the public struct when it first parses the headers.
    pointer: *mut c::rd_kafka_message_t,
    /// Its place in the partition.
    pub offset: i64,
    queue: PhantomData<&'a mut Queue>,
}

/// # Safety
/// `start` is null, or `length` bytes there last for `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

impl<'a> Message<'a> {
    /// Absent in a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        // SAFETY: the message, which owns these bytes, lives for `'a`.
        unsafe { bytes((*self.pointer).payload, (*self.pointer).len) }
    }

    /// Absent if it has none.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        // SAFETY: as for the value.
        unsafe { bytes((*self.pointer).key, (*self.pointer).key_len) }
    }

    /// Absent if the broker does not say.
    #[inline]
    pub(super) fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is alive.
        Some(unsafe { c::rd_kafka_message_leader_epoch(self.pointer) }).filter(|epoch| *epoch >= 0)
    }

    pub(crate) fn timestamp_millis(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of time may be left out.
        let millis = unsafe { c::rd_kafka_message_timestamp(self.pointer, null_mut()) };
        (millis != -1).then_some(millis)
    }

    /// The value of the last header of this name.
    pub(super) fn last_header(&self, wanted: &str) -> Option<&'a [u8]> {
        self.headers().filter(|(name, _)| *name == wanted.as_bytes()).last()?.1
    }

    /// Each header's name and value, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut headers = null_mut();
        // SAFETY: the message is alive. It owns the headers, which stay null if it has none.
        unsafe { c::rd_kafka_message_headers(self.pointer, &mut headers) };
        (0..).map_while(move |index| {
            let (headers, mut name, mut value, mut length) = (NonNull::new(headers)?, null(), null(), 0);
            // SAFETY: the headers live for `'a`. On success the name ends with NUL, and the value has that length.
            unsafe {
                let outcome = c::rd_kafka_header_get_all(headers.as_ptr(), index, &mut name, &mut value, &mut length);
                (outcome == RD_KAFKA_RESP_ERR_NO_ERROR).then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, length)))
            }
        })
    }
}
