//! Pending output with a message that the topic has turned out not to take, as after its limit was lowered.
//!
//! A start does not commit such output. The first subtask stages it again, ahead of all new messages, and rejects
//! those that are too large. The next checkpoint holds both, and until then a restart does the same again.

use serde_json::{Map, Value, json};
use wasmill_api::parcel::{Position, malformed, newer_than};
use wasmill_api::{Delivery, Fault, FaultKind, Reject, RejectKind};

use super::marker::{self, Target};
use super::parcel::{Message, Receipt};
use super::session::Session;
use super::topic::Rules;
use super::{Shared, Writer};

/// What a start leaves to the first subtask.
#[derive(Default)]
pub(super) struct Reclaimed {
    /// Whose output the next start is to leave.
    target: Option<Target>,
    parcels: Vec<Receipt>,
    marker: Option<Position>,
}

impl Shared {
    /// See [`wasmill_api::Sink::reclaim`].
    pub(super) fn reclaim(&self, run: &str, recovered: &[String]) -> Result<bool, Fault> {
        *self.reclaimed.lock() = Reclaimed::default();
        let receipts = Receipt::read_all(recovered)?;
        let is_own = |receipt: &Receipt| receipt.target.run == run && receipt.target.topic == self.topic;
        let is_staged = self.delivery == Delivery::ExactlyOnce && self.buffer.is_none();
        let last = receipts.chunk_by(|a, b| a.target == b.target).next_back();
        let Some(receipts) = last.filter(|last| is_staged && is_own(&last[0])) else { return Ok(false) };
        let Some(marker) = marker::peek(&self.connection, &receipts[0].target)? else { return Ok(false) };
        let mut pending = newer_than(Some(marker), receipts).peekable();
        if pending.peek().is_none() {
            return Ok(false);
        }
        let (rules, mut rejects) = (Rules::fetch(&self.connection, &self.topic)?, Vec::new());
        while let Some(receipt) = pending.next().filter(|_| rejects.is_empty()) {
            let parcel = receipt.read_after(Some(marker), &**self.storage()?);
            match parcel.and_then(|parcel| sift(&parcel, rules, |_| (), &mut rejects)) {
                // The commit meets the same damage, and says what to do about it.
                Err(fault) if fault.kind != FaultKind::Passing => return Ok(false),
                sifted => sifted?,
            }
        }
        self.reclaimed.lock().target = (!rejects.is_empty()).then(|| receipts[0].target.clone());
        Ok(!rejects.is_empty())
    }

    /// Leaves what `session` has yet to commit to the first subtask, and returns true, if it has been reclaimed.
    pub(super) fn hand_over(&self, session: &Session, receipts: &[Receipt]) -> bool {
        let mut reclaimed = self.reclaimed.lock();
        let is_reclaimed = reclaimed.target.take_if(|target| *target == session.target).is_some();
        if is_reclaimed {
            reclaimed.parcels = newer_than(session.marker, receipts).cloned().collect();
            reclaimed.marker = session.marker;
        }
        is_reclaimed
    }
}

impl Writer {
    /// Stages what a start has handed over. Writers are asked in order, so the first gets it.
    pub(super) fn stage_reclaimed(&mut self) -> Result<(), Fault> {
        let (parcels, rules) = (std::mem::take(&mut self.shared.reclaimed.lock().parcels), *self.shared.rules.lock());
        let marker = self.shared.reclaimed.lock().marker;
        for receipt in parcels {
            let parcel = receipt.read_after(marker, &**self.shared.storage()?)?;
            sift(&parcel, rules, |message| self.buffer.extend_from_slice(message), &mut self.rejects)?;
            self.outlet.offer(&mut self.buffer)?;
        }
        Ok(())
    }
}

/// Gives each message of a parcel to `keep`, or rejects it for its size.
fn sift(mut parcel: &[u8], rules: Rules, mut keep: impl FnMut(&[u8]), rejects: &mut Vec<Reject>) -> Result<(), Fault> {
    while !parcel.is_empty() {
        let before = parcel;
        let message = Message::take(&mut parcel).ok_or_else(malformed)?;
        let bytes = &before[..before.len() - parcel.len()];
        match rules.check_size(bytes.len()) {
            Ok(()) => keep(bytes),
            Err(error) => rejects.push(reject(&message, error)),
        }
    }
    Ok(())
}

/// Its row is gone, so the message stands for it.
fn reject(Message { timestamp, key, value, headers }: &Message<'_>, error: String) -> Reject {
    let text = |bytes: &[u8]| Value::from(String::from_utf8_lossy(bytes));
    let headers: Map<_, _> = headers.iter().map(|&(name, value)| (name.to_owned(), text(value))).collect();
    let record = json!({ "key": key.map(text), "timestamp": timestamp, "headers": headers, "value": value.map(text) });
    Reject {
        kind: RejectKind::Output,
        error,
        location: Some("a message that waited for its commit".into()),
        record: Some(record.to_string()),
        raw: value.map(<[u8]>::to_vec),
    }
}
