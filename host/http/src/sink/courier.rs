//! Sends the ledger's requests until each has an answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Request, StatusCode};
use serde_json::value::RawValue;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::sleep;
use wasmill_api::{Backoff, Fault, Reject, RejectKind, Unanswered, quoted};

use super::config::Config;
use super::ledger::{Ledger, Ticket};
use super::parcel::Parcel;
use crate::IDEMPOTENCY_KEY;
use crate::client::{JSON, Service, Unfit};

const BACKOFF: Backoff = Backoff(Duration::from_millis(100), Duration::from_secs(30));
const JSON_LINES: HeaderValue = HeaderValue::from_static("application/x-ndjson");
/// A success's body is read only to keep the connection.
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct Courier {
    pub config: Config,
    pub service: Service,
    pub ledger: Mutex<Ledger>,
}

impl Courier {
    /// `strays` go first and one at a time, since any lane may hold a later change to their rows.
    pub async fn run(self: Arc<Self>, strays: Vec<Ticket>, lanes: Vec<UnboundedReceiver<Ticket>>) {
        for ticket in strays {
            if !self.clone().deliver(ticket).await {
                return;
            }
        }
        JoinSet::from_iter(lanes.into_iter().map(|lane| self.clone().serve(lane))).join_all().await;
    }

    async fn serve(self: Arc<Self>, mut lane: UnboundedReceiver<Ticket>) {
        let (mut under_way, (_, width)) = (JoinSet::new(), self.config.lanes());
        while let Some(ticket) = lane.recv().await {
            // No request overtakes one that has stopped the job.
            if under_way.len() >= width && !matches!(under_way.join_next().await, Some(Ok(true))) {
                return;
            }
            under_way.spawn(self.clone().deliver(ticket));
        }
    }

    /// Returns whether the job can go on.
    async fn deliver(self: Arc<Self>, ticket: Ticket) -> bool {
        let (mut parts, mut rejects) = (Vec::from_iter(self.ledger.lock().seal(ticket)), Vec::new());
        while let Some(part) = parts.pop() {
            // A restored request may be from before `batch` was lowered.
            let sent = if part.rows > self.config.most_rows() {
                Ok(Some(String::new()))
            } else {
                self.send(ticket, &part).await
            };
            match sent {
                Ok(None) => {}
                Ok(Some(_)) if part.rows > 1 => parts.extend(part.halves().into_iter().rev()),
                Ok(Some(error)) => {
                    let record = Some(String::from_utf8_lossy(part.lines.trim_ascii_end()).into_owned());
                    rejects.push(Reject { kind: RejectKind::Refused, error, location: None, record, raw: None });
                }
                Err(fault) => {
                    self.ledger.lock().fail(ticket, fault);
                    return false;
                }
            }
        }
        self.ledger.lock().settle(ticket, rejects);
        true
    }

    /// Tries for as long as it takes, and returns the cause if the service refuses.
    async fn send(&self, ticket: Ticket, parcel: &Parcel) -> Result<Option<String>, Fault> {
        let mut waits = 0;
        let outcome = loop {
            let (reason, asked) = match self.attempt(parcel).await {
                Ok(()) => break Ok(None),
                Err(Unanswered::Refused(cause)) => break Ok(Some(cause)),
                Err(Unanswered::Fault(fault)) => break Err(fault),
                Err(Unanswered::Away { reason, retry_after }) => (reason, retry_after),
                Err(Unanswered::Broke(reason)) => (reason, None),
            };
            self.note_failure(ticket, reason);
            // The key spreads the requests that have failed together.
            let wait = BACKOFF.after(waits).mul_f64(0.5 + f64::from(parcel.key as u8) / 512.0);
            sleep(wait.max(asked.unwrap_or_default())).await;
            waits = waits.saturating_add(1);
        };
        if waits > 0 {
            self.ledger.lock().failing.remove(&ticket);
        }
        outcome
    }

    fn note_failure(&self, ticket: Ticket, reason: String) {
        let mut ledger = self.ledger.lock();
        if ledger.contains(ticket) {
            ledger.failing.insert(ticket, reason);
        }
    }

    async fn attempt(&self, parcel: &Parcel) -> Result<(), Unanswered> {
        let request = self.request(parcel).map_err(|unfit| match unfit {
            Unfit::Null(column) => {
                Unanswered::Refused(format!("{} is null, and the request needs it", quoted(&column)))
            }
            Unfit::Bad(why) => Unanswered::Refused(why),
        })?;
        let answered = self.service.send(request, MAX_ANSWER_BYTES).await?;
        match answered.status {
            StatusCode::NOT_FOUND if self.config.target.on.is_empty() => {
                Err(self.service.misdirected(answered.status, "check `url`"))
            }
            StatusCode::NOT_FOUND => Err(self.service.refusal(answered.status, &answered.body.unwrap_or_default())),
            _ => Ok(()),
        }
    }

    fn request(&self, parcel: &Parcel) -> Result<Request, Unfit> {
        let Config { target, is_lines, .. } = &self.config;
        // Places are filled from the row itself, so a checkpoint needs no more, and holds no secret URL.
        let row: BTreeMap<String, &RawValue> =
            if target.places.is_empty() { None } else { serde_json::from_slice(&parcel.lines).ok() }
                .unwrap_or_default();
        let mut request = self.service.request(&|column, out| {
            let Some(json) = row.get(column).map(|value| value.get()).filter(|&json| json != "null") else {
                return false;
            };
            out.extend_from_slice(serde_json::from_str::<String>(json).as_deref().unwrap_or(json).as_bytes());
            true
        })?;
        let rows = parcel.lines.trim_ascii_end();
        let body = match (is_lines, target.batch) {
            (true, _) => parcel.lines.clone(),
            (false, None) => rows.to_vec(),
            (false, Some(_)) => {
                let mut array = [b"[", rows, b"]"].concat();
                memchr::memchr_iter(b'\n', rows).for_each(|feed| array[feed + 1] = b',');
                array
            }
        };
        let key = HeaderValue::try_from(parcel.spelled_key()).map_err(|error| Unfit::Bad(error.to_string()))?;
        request.headers_mut().entry(IDEMPOTENCY_KEY).or_insert(key);
        request.headers_mut().entry(CONTENT_TYPE).or_insert(if *is_lines { JSON_LINES } else { JSON });
        *request.body_mut() = Some(body.into());
        Ok(request)
    }
}
