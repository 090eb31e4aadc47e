//! Notices answers that are well-formed, but hardly what the job meant.

use std::collections::HashSet;

use arrow_array::ArrayRef;
use serde_json::Value;
use wasmill_api::{SourceColumn, listed};

/// So many answers without a column are worth a warning, and so are all those of a shorter run.
const ENOUGH_ANSWERS: usize = 100;

/// The columns that no answer has had, as after a slip in `url` or `columns`.
pub(super) struct Blanks {
    step: String,
    answers: usize,
    /// Each with its place.
    columns: Vec<(usize, String)>,
}

impl Blanks {
    pub fn new(step: &str, columns: &[SourceColumn]) -> Self {
        let columns = columns.iter().map(|column| column.name_in_data().to_owned()).enumerate().collect();
        Self { step: step.into(), answers: 0, columns }
    }

    pub fn note(&mut self, answers: usize, columns: &[ArrayRef]) {
        self.columns.retain(|(place, _)| columns[*place].null_count() == answers);
        self.answers += answers;
        if self.answers >= ENOUGH_ANSWERS {
            self.warn();
        }
    }

    /// It does so once at most.
    pub fn warn(&mut self) {
        let (columns, Self { step, answers, .. }) = (std::mem::take(&mut self.columns), self);
        if *answers > 0 && !columns.is_empty() {
            let names = listed(columns.iter().map(|(_, name)| &**name));
            tracing::warn!("step `{step}`: none of {answers} answers has had {names}; check `url` and `columns`");
        }
    }
}

/// Whether some item of `answer` repeats a field of another item of `request` than its own. Both are JSON arrays.
pub(super) fn is_reordered(request: &[u8], answer: &[u8], fields: &[&str]) -> bool {
    let is_repeated = |field: &&str| memchr::memmem::find(answer, Value::from(*field).to_string().as_bytes()).is_some();
    let (fields, parse) =
        (Vec::from_iter(fields.iter().copied().filter(is_repeated)), serde_json::from_slice::<Vec<Value>>);
    let Some((Ok(sent), Ok(got))) = (!fields.is_empty()).then(|| (parse(request), parse(answer))) else { return false };
    fields.into_iter().any(|field| {
        let all: HashSet<&Value> = sent.iter().map(|item| &item[field]).collect();
        let mut pairs = sent.iter().zip(&got).map(|(sent, got)| (&sent[field], &got[field]));
        pairs.any(|(sent, got)| got != sent && !got.is_null() && all.contains(got))
    })
}
