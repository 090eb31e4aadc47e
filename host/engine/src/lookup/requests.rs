//! Asks for keys, and asks again until each has an answer or a refusal.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use wasmill_api::{Answer, Backoff, Batch, Fault, Found, Lookup, Outage, Replies, Schema, Unanswered};
use wasmill_plan::LookupSpec;
use wasmill_state::{Encoder, Small, decode};

use super::answers::{Answers, SlotId, State};
use super::suspicion::{Evidence, STRIKES_TO_REFUSE, Suspicion};
use crate::metrics::SubtaskMetrics;

const BACKOFF: Backoff = Backoff(Duration::from_millis(100), Duration::from_secs(5));
/// A request that waits for this long is an outage.
const OUTAGE_TIME: Duration = Duration::from_secs(2);
/// A request takes no more keys once they are this large.
const REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
struct Request {
    slots: Vec<SlotId>,
    /// In their place, a key that is asked for only to see whether the service works.
    probe: Option<Small>,
    /// Its answer would come from the service. A connector may answer a null by itself.
    is_telling: bool,
    first_sent: Duration,
    failures: u32,
    suspicion: Suspicion,
    /// It has made an outage.
    is_overdue: bool,
}

impl Request {
    fn keys<'a>(&'a self, answers: &'a Answers) -> impl Iterator<Item = &'a [u8]> {
        self.slots.iter().map(|&id| answers.key(id)).chain(self.probe.as_deref())
    }
}

pub(super) struct Requests {
    lookup: Arc<dyn Lookup>,
    replies: Arc<Replies>,
    keys: Schema,
    most_keys: usize,
    /// The most that are under way or resting. The connector queues half, so that it never waits for a task's turn.
    window: usize,
    unasked: VecDeque<SlotId>,
    underway: BTreeMap<u64, Request>,
    /// By the time of the next attempt, and the number of the last.
    resting: BTreeMap<(Duration, u64), Request>,
    numbers: u64,
    /// The service has asked for none before this.
    paused_until: Duration,
    pub evidence: Evidence,
    overdue: usize,
    outage: Outage,
    metrics: Arc<SubtaskMetrics>,
}

impl Requests {
    pub fn new(spec: &LookupSpec, lookup: Arc<dyn Lookup>, waker: Waker, metrics: Arc<SubtaskMetrics>) -> Self {
        let (outage, (unasked, underway, resting)) = (Outage::default(), Default::default());
        let shown = outage.clone();
        metrics.show_outage(move || shown.reason());
        Self {
            lookup,
            replies: Replies::new(waker),
            keys: spec.connector.keys(),
            most_keys: spec.connector.most_keys(),
            window: 2 * spec.concurrency,
            unasked,
            underway,
            resting,
            numbers: 0,
            paused_until: Duration::ZERO,
            evidence: Evidence::default(),
            overdue: 0,
            outage,
            metrics,
        }
    }

    pub fn add(&mut self, id: SlotId) {
        self.unasked.push_back(id);
    }

    /// Whether it has keys for all the requests that it may make next.
    pub fn has_enough(&self) -> bool {
        self.unasked.len() >= self.window * self.most_keys
    }

    /// When it next has something to do, unprompted by a reply.
    pub fn due_at(&self) -> Option<Duration> {
        if self.replies.has_any() {
            return Some(Duration::ZERO);
        }
        self.resting.first_key_value().map(|((due, _), _)| self.paused_until.max(*due))
    }

    /// Makes the requests that are due, and new ones if there is room.
    pub fn send(&mut self, answers: &Answers, takes_new: bool, now: Duration) -> Result<(), Fault> {
        if now < self.paused_until {
            return Ok(());
        }
        while let Some(due) = self.resting.first_entry().filter(|entry| entry.key().0 <= now) {
            let request = due.remove();
            self.ask(request, answers)?;
        }
        // The oldest row's key is always asked for, or nothing would make room.
        while !self.unasked.is_empty()
            && self.underway.len() + self.resting.len() < if takes_new { self.window } else { 1 }
        {
            let sizes = self.unasked.iter().take(self.most_keys).map(|&id| answers.key(id).len());
            let before = sizes.scan(0, |sum, bytes| Some(std::mem::replace(sum, *sum + bytes)));
            let count = before.take_while(|&bytes| bytes < REQUEST_BYTES).count();
            let slots = self.unasked.drain(..count).collect();
            self.ask(Request { slots, first_sent: now, ..Request::default() }, answers)?;
        }
        Ok(())
    }

    fn ask(&mut self, mut request: Request, answers: &Answers) -> Result<(), Fault> {
        let columns = decode(&self.keys, request.keys(answers))?;
        request.is_telling = columns.iter().all(|column| column.is_valid(0));
        self.numbers += 1;
        self.metrics.requests.add(1);
        self.lookup.ask(Batch::new(request.slots.len().max(1), columns), self.replies.reply(self.numbers));
        self.underway.insert(self.numbers, request);
        Ok(())
    }

    /// Deals with the replies that have arrived.
    pub fn receive(&mut self, answers: &mut Answers, now: Duration) -> Result<(), Fault> {
        for (number, answer) in self.replies.take() {
            let Some(mut request) = self.underway.remove(&number) else { continue };
            self.overdue -= usize::from(std::mem::take(&mut request.is_overdue));
            self.deal_with(number, request, answer, answers, now)?;
        }
        if self.overdue == 0 {
            self.outage.end();
        }
        Ok(())
    }

    fn deal_with(
        &mut self,
        number: u64,
        mut request: Request,
        answer: Answer,
        answers: &mut Answers,
        now: Duration,
    ) -> Result<(), Fault> {
        let (reason, retry_after) = match answer {
            Ok(found) => return self.settle(&request, found, answers, now),
            Err(Unanswered::Fault(fault)) => return Err(fault),
            Err(_) if let Some(key) = &request.probe => {
                self.evidence.note_failed_probe(key);
                return Ok(());
            }
            Err(Unanswered::Refused(cause)) => {
                self.blame(request, cause, answers, now);
                return Ok(());
            }
            Err(Unanswered::Away { reason, retry_after }) => (reason, retry_after),
            Err(Unanswered::Broke(reason)) => {
                if self.evidence.blames(&mut request.suspicion, request.slots.len()) {
                    let cause = format!("{reason}, {STRIKES_TO_REFUSE} times, while other keys were answered");
                    self.blame(request, cause, answers, now);
                    return Ok(());
                }
                self.probe(number, &request, answers)?;
                (reason, None)
            }
        };
        // Between half and all of the wait, so that requests which failed together do not return together.
        let spread = 0.5 + (number.wrapping_mul(0x9e37_79b9) % 512) as f64 / 1024.0;
        let asked = now + retry_after.unwrap_or_default();
        let due = asked.max(now + BACKOFF.after(request.failures).mul_f64(spread));
        self.paused_until = self.paused_until.max(asked);
        self.metrics.failed_requests.add(1);
        request.failures += 1;
        request.is_overdue = due - request.first_sent >= OUTAGE_TIME;
        if request.is_overdue {
            self.overdue += 1;
            self.outage.begin(reason);
        }
        self.resting.insert((due, number), request);
        Ok(())
    }

    /// Asks whether the service works, unless a first attempt that is under way will tell. `number` picks a key.
    fn probe(&mut self, number: u64, broken: &Request, answers: &Answers) -> Result<(), Fault> {
        let others = Vec::from_iter(broken.slots.iter().filter(|_| broken.slots.len() > 1).chain(self.unasked.front()));
        let other = others.get(number as usize % others.len().max(1)).map(|&&id| answers.key(id).into());
        match self.evidence.witness.clone().or(other) {
            probe @ Some(_) if self.underway.values().all(|other| other.failures > 0) => {
                self.ask(Request { probe, ..Request::default() }, answers)
            }
            _ => Ok(()),
        }
    }

    /// Takes a key that the service answered before a restart, if keys still have its types.
    pub fn recall(&mut self, witness: &[u8]) {
        self.evidence.witness = decode(&self.keys, [witness].into_iter()).is_ok().then(|| witness.into());
    }

    fn settle(&mut self, request: &Request, found: Found, answers: &mut Answers, now: Duration) -> Result<(), Fault> {
        if found.columns.iter().any(|column| column.len() < request.slots.len()) {
            return Err(Fault::lasting("the connector has answered for too few keys"));
        }
        if let Some(key) = request.keys(answers).next().filter(|_| request.is_telling) {
            self.evidence.note_answer(key, request.suspicion);
        }
        let (values, mut encoded) = (Encoder::values(&found.columns), Vec::new());
        let mut refused = BTreeMap::from_iter(found.refused);
        for (place, &id) in request.slots.iter().enumerate() {
            values.encode(place, &mut encoded);
            let refusal = refused.remove(&place).map(|cause| State::Refused(cause.into()));
            answers.settle(id, refusal.unwrap_or_else(|| State::Found(encoded[..].into())), now);
        }
        Ok(())
    }

    /// Refuses a request's only key, or asks for its halves.
    fn blame(&mut self, request: Request, cause: String, answers: &mut Answers, now: Duration) {
        if let [only] = request.slots[..] {
            return answers.settle(only, State::Refused(cause.into()), now);
        }
        for half in request.slots.chunks(request.slots.len().div_ceil(2)) {
            self.numbers += 1;
            let half = Request { slots: half.to_vec(), first_sent: request.first_sent, ..Request::default() };
            self.resting.insert((now, self.numbers), half);
        }
    }
}
