//! Makes rows of the requests in the inbox. A read takes each whole, so no checkpoint holds a part of one.

use std::sync::Arc;
use std::task::Waker;

use hyper::StatusCode;
use wasmill_api::{Fault, Lag, Read, SplitReader};

use super::demands::Demands;
use super::inbox::{Inbox, Posted, Verdict};
use super::position::{Mark, Position};
use crate::json::{self, Decoder};
use crate::server::Refusal;

/// A read takes no further request after this much.
const READ_BYTES: usize = 4 << 20;
/// Nulls take room too, so a small body of empty objects could fill the memory.
const MAX_VALUES: usize = 1 << 24;

pub(super) struct Reader {
    pub inbox: Arc<Inbox>,
    pub waker: Waker,
    pub decoder: Decoder,
    pub demands: Demands,
    pub position: Position,
    pub most_keys: usize,
    /// For each request of the last read, its first row and its count.
    pub starts: Vec<(usize, u64)>,
}

impl Reader {
    fn take(&mut self, Posted { key, body, .. }: &Posted) -> Verdict {
        let mark = key.as_ref().map(|key| Mark::new(key, body));
        match mark.and_then(|mark| self.position.has_seen(mark)) {
            // It waits for a checkpoint too, as the first may not be durable yet.
            Some(true) => return Ok(0),
            Some(false) => {
                return Err((
                    StatusCode::UNPROCESSABLE_ENTITY,
                    "this Idempotency-Key has come with another body".into(),
                ));
            }
            None => {}
        }
        let start = self.decoder.rows.count;
        decode(&mut self.decoder, &self.demands, body).inspect_err(|_| self.decoder.rows.truncate(start))?;
        mark.into_iter().for_each(|mark| self.position.remember(mark, self.most_keys));
        Ok(self.decoder.rows.count - start)
    }
}

/// Adds the rows of an object, an array of objects, or an object on each line.
pub(super) fn decode(decoder: &mut Decoder, demands: &Demands, body: &[u8]) -> Result<(), Refusal> {
    let bad = |problem| (StatusCode::BAD_REQUEST, problem);
    let values = |decoder: &Decoder| {
        decoder.rows.columns.iter().map(|column| decoder.rows.count + column.nest.values).sum::<usize>()
    };
    let most_values = values(decoder) + MAX_VALUES;
    let mut push = |object: &[u8], what: &str, number: usize| {
        let pushed = decoder.push(object, what);
        pushed.and_then(|()| demands.check(object, &decoder.rows).map_err(|why| format!("the {what}{why}"))).map_err(
            |error| match (what, error.strip_prefix("the ").and_then(|it| it.strip_prefix(what))) {
                ("body", _) => bad(error),
                (_, Some(rest)) => bad(format!("{what} {number}{rest}")),
                (_, None) => bad(format!("{what} {number}: {error}")),
            },
        )?;
        if values(decoder) > most_values {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the rows have more than {MAX_VALUES} values; send fewer"),
            ));
        }
        Ok(())
    };
    match json::trimmed(body) {
        [] => Err(bad("the body is empty; send a JSON object, an array of them, or one on each line".into())),
        array @ [b'[', ..] => json::items(array, "body")
            .map_err(bad)?
            .into_iter()
            .zip(1..)
            .try_for_each(|(item, at)| push(item, "item", at)),
        text if json::is_lines(text) => {
            let (text, mut start) = (json::unmarked(body), 0);
            for (end, number) in memchr::memchr_iter(b'\n', text).chain([text.len()]).zip(1..) {
                let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii();
                if !line.is_empty() {
                    push(line, "line", number)?;
                }
            }
            Ok(())
        }
        object => push(object, "body", 1),
    }
}

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let mut bytes = 0;
        self.starts.clear();
        while self.decoder.rows.count < max_rows.max(1)
            && bytes < READ_BYTES
            && !self.decoder.rows.is_full()
            && let Some(posted) = self.inbox.next(&self.waker)
        {
            let start = self.decoder.rows.count;
            bytes += posted.body.len() + 1;
            match self.take(&posted) {
                Ok(rows) => {
                    self.position.count += 1;
                    self.starts.push((start, self.position.count));
                    self.inbox.keep(posted, self.position.count, rows);
                }
                Err(refusal) => drop(posted.answer.send(Err(refusal))),
            }
        }
        Ok(if bytes == 0 { Read::Pending(None) } else { Read::Rows(self.decoder.rows.finish()?, Vec::new()) })
    }

    fn position(&self) -> Vec<u8> {
        self.position.encode()
    }

    fn locate(&self, row: usize) -> String {
        let (start, count) = self.starts.iter().rfind(|(start, _)| *start <= row).copied().unwrap_or_default();
        format!("request {count}, row {}", row - start + 1)
    }

    fn lag(&self) -> Option<Lag> {
        let is_at_end = self.inbox.unread() == 0;
        Some(Lag { has_caught_up: true, is_at_end, ..Lag::default() })
    }
}
