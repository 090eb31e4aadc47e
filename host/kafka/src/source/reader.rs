//! Reads one partition.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wasmill_api::{Fault, Lag, Read, SplitReader};

use super::assignment::Presence;
use super::decode::{Decoder, place};
use super::keeper::Keeper;
use super::partition::{MOVE_OFFSETS, NO_END, Origin, Partition, Position};
use super::queue::{Item, Queue};

/// A reader is woken for messages, schemas and listings. This is for news of an outage or a deleted topic.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A partition that had caught up is backlog again from this many offsets behind, until it is a tenth as far.
const BACKLOG_OFFSETS: i64 = 100_000;
/// A longer wait behind one transaction is logged.
const LONG_HELD: Duration = Duration::from_secs(10);
const PASS_OFFSETS: &str = "To go on behind these messages with the other steps' state, set the group's offsets to \
     there, and run once with `start = \"committed\"` and `--drop-state` for this step";

/// What a source's keys mean to each of its readers.
#[derive(Clone, Copy)]
pub struct Terms {
    /// It ends before a message of this time.
    pub end_millis: Option<i64>,
    /// Its rows wait for a listing: see [`super::assignment`].
    pub is_gated: bool,
    /// Its topic may be deleted once it has been read.
    pub may_go: bool,
}

pub struct PartitionReader {
    partition: Partition,
    position: Position,
    terms: Terms,
    /// Absent if there is nothing to fetch.
    queue: Option<Queue>,
    decoder: Decoder,
    keeper: Arc<Keeper>,
    waker: Waker,
    /// Where it was opened, and how many offsets lay ahead at the job's start.
    first: i64,
    size: u64,
    /// The partition's end when the first fetch was answered.
    present_end: Option<i64>,
    /// When it met the end of what is committed, if that was its last item.
    met_end: Option<Instant>,
    lag: Lag,
    /// The messages before this offset may be given. So may those before the next, after the listing of that number.
    vouched: i64,
    awaited: Option<(i64, u64)>,
    /// The listing that will show whether its topic is really gone.
    doubt: Option<u64>,
}

impl PartitionReader {
    pub fn open(
        partition: Partition,
        position: Position,
        size: u64,
        terms: Terms,
        decoder: Decoder,
        keeper: Arc<Keeper>,
        waker: &Waker,
    ) -> Result<Self, Fault> {
        let start = || {
            let mut queue = Queue::start(keeper.fetcher(waker)?, &partition, position.next, waker)?;
            position.epoch.into_iter().for_each(|(epoch, after)| queue.confirm(after, epoch));
            Ok::<_, Fault>(queue)
        };
        Ok(Self {
            queue: (!position.has_ended()).then(start).transpose()?,
            partition,
            position,
            terms,
            decoder,
            keeper,
            waker: waker.clone(),
            first: position.next,
            size,
            present_end: None,
            met_end: None,
            lag: Lag { is_backlog: true, behind: Some(0), ..Lag::default() },
            vouched: if terms.is_gated { 0 } else { NO_END },
            awaited: None,
            doubt: None,
        })
    }

    /// Gives the decoder what has arrived. Returns how many messages that was, and the error that follows them.
    fn take(&mut self, max_rows: usize) -> Result<(usize, Option<(Code, String)>), Fault> {
        let (mut messages, position) = (0, &mut self.position);
        while let Some(queue) = self.queue.as_mut().filter(|_| !position.has_ended())
            && messages < max_rows
            && !self.decoder.is_full()
        {
            match queue.peek() {
                None => break,
                Some(Item::Message(message)) if message.offset >= position.end => position.next = position.end,
                Some(Item::Message(message)) if message.offset >= self.vouched => {
                    let offset = message.offset;
                    self.met_end = None;
                    let ask = || (queue.high_watermark().unwrap_or(0).max(offset + 1), self.keeper.ask());
                    let (high, listing) = *self.awaited.get_or_insert_with(ask);
                    if !self.keeper.assignment().vouches(listing, &self.partition, &self.waker) {
                        break;
                    }
                    (self.vouched, self.awaited) = (high, None);
                    continue;
                }
                Some(Item::Message(message)) => {
                    self.met_end = None;
                    let has_reached = |millis: i64| message.timestamp_millis() >= Some(millis);
                    position.seeks.take_if(|&mut (millis, until)| message.offset >= until || has_reached(millis));
                    if self.terms.end_millis.is_some_and(has_reached) {
                        (position.next, position.end) = (message.offset, message.offset);
                        break;
                    }
                    let follows_gap = message.offset > position.next;
                    if position.seeks.is_none()
                        && self.decoder.push(&self.partition, &message, follows_gap)?.is_pending()
                    {
                        break;
                    }
                    (position.next, messages) = (message.offset + 1, messages + 1);
                    position.epoch = message.leader_epoch().map(|epoch| (epoch, position.next));
                }
                // Transaction markers and aborted messages take offsets too, which no message shows.
                Some(Item::End(offset)) => {
                    position.next = offset.min(position.end);
                    // It has moved back only by `lost-offsets`.
                    position.epoch.take_if(|(_, after)| *after > offset);
                    self.met_end = Some(Instant::now());
                }
                Some(Item::Error(code, text)) => return Ok((messages, Some((code, text)))),
            }
            queue.advance();
        }
        Ok((messages, None))
    }

    /// Why its offsets have lost their meaning, if they have. `has_news` says that something has just arrived.
    fn change(&self, has_news: bool) -> Option<String> {
        let (own, partition) = (self.position.origin, &self.partition);
        let presence = *self.keeper.assignment().partitions.get(partition)?;
        match presence {
            // What was fetched before the change is still good.
            Presence::Listed(listed) if !has_news || own.is_of_other_cluster(listed) => own.change(listed, partition),
            _ if has_news => {
                own.change(Origin { topic: self.queue.as_ref()?.topic_id(&partition.topic), ..own }, partition)
            }
            _ => presence.is_gone().then(|| format!("the cluster no longer lists the partition {partition}")),
        }
    }

    /// Never passed over: after some errors librdkafka would go on behind the messages that it could not read.
    fn fault(&self, code: Code, text: &str) -> Fault {
        let (partition, next, reporter) = (&self.partition, self.position.next, self.keeper.reporter());
        let text = reporter.scrub(text);
        match code {
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation => Fault::lasting(format!(
                "{partition} no longer has offset {next}, which was to be read next: retention has removed messages \
                 that were not read, or the log was truncated ({text}). {MOVE_OFFSETS}"
            )),
            Code::BadCompression | Code::NotImplemented | Code::MessageSizeTooLarge => {
                Fault::lasting(format!("cannot read {partition} from offset {next}: {text}. {PASS_OFFSETS}"))
            }
            _ => reporter.fault(
                format_args!("cannot read {partition} from offset {next} ({text})"),
                &KafkaError::MessageConsumption(code),
            ),
        }
    }

    fn measure_lag(&mut self) {
        let (next, lag) = (self.position.next, &mut self.lag);
        let high = self.queue.as_ref().and_then(Queue::high_watermark).map(|high| high.min(self.position.end));
        self.present_end = self.present_end.or(high);
        let behind = high.filter(|_| next >= 0).map_or(0, |high| (high - next).max(0));
        // The end of what is committed lies before the true end only at an open transaction.
        (lag.behind, lag.is_held) = (Some(behind as u64), self.met_end.is_some() && behind > 0);
        lag.has_caught_up |= self.present_end.map_or(self.met_end.is_some(), |end| next >= end);
        let limit = if lag.is_backlog { BACKLOG_OFFSETS / 10 } else { BACKLOG_OFFSETS };
        lag.is_backlog = !lag.has_caught_up || (self.met_end.is_none() && behind > limit);
    }

    /// Ends a partition whose topic has gone after all of it was read. For any other, the next start says what to do.
    fn leave(&mut self, was_read: bool, change: String) -> Result<Read, Fault> {
        let is_elsewhere =
            |it: &Presence| matches!(*it, Presence::Listed(now) if now.is_of_other_cluster(self.position.origin));
        let mut assignment = self.keeper.assignment();
        if !(was_read && self.terms.may_go) || assignment.partitions.get(&self.partition).is_some_and(is_elsewhere) {
            return Err(Fault::passing(change));
        }
        assignment.partitions.remove(&self.partition);
        tracing::info!("{} was read to its end, and its topic has been deleted", self.partition);
        self.position.end = self.position.next;
        Ok(Read::End)
    }
}

impl SplitReader for PartitionReader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let (before, met_end) = (self.position, self.met_end);
        if before.has_ended() {
            return Ok(Read::End);
        }
        let was_read = self.lag.has_caught_up && self.lag.behind == Some(0);
        self.decoder.set_alone(|| self.keeper.assignment().partitions.len() == 1);
        let (messages, error) = self.take(max_rows.max(1))?;
        let has_news = messages > 0 || (before.next, met_end) != (self.position.next, self.met_end);
        if let Some(change) = self.change(has_news) {
            self.position = before;
            return self.leave(was_read && messages == 0 && self.awaited.is_none(), change);
        }
        self.measure_lag();
        if has_news && self.terms.is_gated && (messages > 0 || self.met_end.is_some()) {
            self.keeper.assignment().welcome(&self.partition);
        }
        self.lag.is_at_end = false;
        if messages > 0 {
            let (batch, rejects) = self.decoder.finish(&self.partition)?;
            return Ok(Read::Rows(batch, rejects));
        }
        if self.position.has_ended() {
            return Ok(Read::End);
        }
        let can_reach = self.keeper.can_reach()?;
        if let Some((code, text)) = error {
            // A listing tells a deleted topic, and one that is made anew, from any other cause.
            let listing = *self.doubt.get_or_insert_with(|| self.keeper.ask());
            let mut assignment = self.keeper.assignment();
            let is_listed = matches!(assignment.partitions.get(&self.partition), Some(Presence::Listed(_)));
            if assignment.vouches(listing, &self.partition, &self.waker) && is_listed {
                drop(assignment);
                let change = self.change(false).ok_or_else(|| self.fault(code, &text))?;
                return self.leave(was_read, change);
            }
        }
        if self.lag.is_held && self.met_end.is_some_and(|at| at.elapsed() > LONG_HELD) {
            let (partition, next) = (&self.partition, self.position.next);
            let message = format_args!("{partition} waits for a transaction that is open at offset {next}");
            self.keeper.reporter().warn("open transaction", message);
        }
        self.lag.is_at_end = can_reach && self.met_end.is_some() && !self.lag.is_held;
        Ok(Read::Pending(Some(LOOK_AGAIN)))
    }

    fn position(&self) -> Vec<u8> {
        self.position.encode()
    }

    fn locate(&self, row: usize) -> String {
        self.decoder.offset_of(row).map_or_else(|| self.partition.to_string(), |offset| place(&self.partition, offset))
    }

    fn progress(&self) -> u64 {
        self.position.next.abs_diff(self.first).min(self.size)
    }

    fn lag(&self) -> Option<Lag> {
        Some(self.lag)
    }
}
