//! Keeps a value in step with a compacted topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wasmill_api::{Fault, FaultKind};
use wasmill_kafka::{Connection, Fetcher, Item, Message, OLDEST, Partition, Queue, Reporter};

use crate::wakeup::Wakeup;

/// How long a record that is known to be committed may take to arrive.
const PATIENCE: Duration = Duration::from_secs(90);
const RETRY: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What a topic's committed records add up to.
pub(crate) trait View: Send + 'static {
    /// Takes the next record of a partition. An error says what is wrong with it, and ends the following.
    fn apply(&mut self, partition: usize, message: &Message<'_>) -> Result<(), String>;
}

/// The thread that follows ends soon after this is dropped.
pub(crate) struct Followed<T>(Arc<Shared<T>>);

struct Shared<T> {
    topic: String,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    view: T,
    /// The partitions whose end has never been reached.
    unread: usize,
    fault: Option<Fault>,
}

impl<T: View> Followed<T> {
    /// Returns once it has read what the topic holds.
    pub fn start(connection: &Connection, topic: &str, partitions: usize, view: T) -> Result<Self, Fault> {
        let state = Mutex::new(State { view, unread: partitions, fault: None });
        let shared = Arc::new(Shared { topic: topic.into(), state, changed: Condvar::new() });
        let (own, fetcher, connection) = (shared.clone(), Fetcher::new(connection, partitions)?, connection.clone());
        crate::spawn("follow", move || {
            if let Err(fault) = own.follow(&connection, &Arc::new(fetcher), partitions) {
                own.state.lock().fault = Some(fault);
                own.changed.notify_all();
            }
        })?;
        let followed = Self(shared);
        followed.wait_for_state(|state| (state.unread == 0).then_some(()))?;
        Ok(followed)
    }

    /// Looks at what has arrived so far.
    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> Result<R, Fault> {
        let state = self.0.state.lock();
        state.fault.clone().map_or_else(|| Ok(look(&state.view)), Err)
    }

    /// Waits for something that is due. `look` is also asked ten times a second.
    pub fn wait_for<R>(&self, mut look: impl FnMut(&T) -> Option<R>) -> Result<R, Fault> {
        self.wait_for_state(|state| look(&state.view))
    }

    fn wait_for_state<R>(&self, mut look: impl FnMut(&State<T>) -> Option<R>) -> Result<R, Fault> {
        let (began, mut state) = (Instant::now(), self.0.state.lock());
        while began.elapsed() < PATIENCE {
            state.fault.clone().map_or(Ok(()), Err)?;
            if let Some(found) = look(&state) {
                return Ok(found);
            }
            self.0.changed.wait_for(&mut state, LOOK_EVERY);
        }
        Err(Fault::passing(format!("the topic `{}` has given no answer for {} s", self.0.topic, PATIENCE.as_secs())))
    }
}

struct Cursor {
    queue: Option<Queue>,
    next: i64,
    has_met_end: bool,
}

impl<T: View> Shared<T> {
    fn follow(
        self: &Arc<Self>,
        connection: &Connection,
        fetcher: &Arc<Fetcher>,
        partitions: usize,
    ) -> Result<(), Fault> {
        let wakeup = Arc::<Wakeup>::default();
        // Compaction seldom moves a partition's start, and asking for it costs librdkafka half a second.
        let mut cursors: Vec<_> =
            (0..partitions).map(|_| Cursor { queue: None, next: 0, has_met_end: false }).collect();
        let mut retry_at = Instant::now();
        while Arc::strong_count(self) > 1 {
            let may_start = Instant::now() >= retry_at;
            for (index, cursor) in cursors.iter_mut().enumerate() {
                if cursor.queue.is_none() && may_start {
                    let partition = Partition { topic: self.topic.clone(), number: index as i32 };
                    cursor.queue =
                        Some(Queue::start(fetcher.clone(), &partition, cursor.next, &wakeup.clone().into())?);
                }
                match self.take_arrived(index, cursor)? {
                    None => continue,
                    Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => cursor.next = OLDEST,
                    Some(code) => self.report(connection.reporter(), code)?,
                }
                (cursor.queue, retry_at) = (None, Instant::now() + RETRY);
            }
            fetcher.poll();
            wakeup.wait(RETRY);
        }
        Ok(())
    }

    /// Fails unless the error may pass.
    fn report(&self, reporter: &Reporter, code: Code) -> Result<(), Fault> {
        let fault =
            reporter.fault(format!("cannot read the topic `{}`", self.topic), &KafkaError::MessageConsumption(code));
        if fault.kind != FaultKind::Passing {
            return Err(fault);
        }
        reporter.warn("follow", format_args!("{}; trying again", reporter.without_name(&fault.message)));
        Ok(())
    }

    /// Returns the error that the partition has met, if any.
    fn take_arrived(&self, index: usize, cursor: &mut Cursor) -> Result<Option<Code>, Fault> {
        let Some(queue) = &mut cursor.queue else { return Ok(None) };
        while let Some(item) = queue.peek() {
            let mut state = self.state.lock();
            match item {
                Item::Message(message) => {
                    cursor.next = message.offset + 1;
                    state.view.apply(index, &message).map_err(|problem| {
                        Fault::refused(format!(
                            "the record at offset {} of {}/{index} {problem}",
                            message.offset, self.topic
                        ))
                    })?;
                }
                Item::End(_) => state.unread -= usize::from(!std::mem::replace(&mut cursor.has_met_end, true)),
                Item::Error(code, _) => return Ok(Some(code)),
            }
            self.changed.notify_all();
            queue.advance();
        }
        Ok(None)
    }
}
