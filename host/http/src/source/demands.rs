//! What a row must be for the source to acknowledge it, beyond fitting its columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiter::Jiter;
use wasmill_api::{Clock, EventTime, listed, quoted};
use wasmill_formats::value::BatchBuilder;

#[derive(Clone)]
pub(super) struct Demands {
    /// Those that lead to the declared columns, pruned or not.
    pub fields: BTreeSet<String>,
    pub event_time: Option<EventTime>,
    pub clock: Arc<dyn Clock>,
}

impl Demands {
    /// `object` has made the last of `rows`. An error completes a sentence that starts with it.
    pub fn check(&self, object: &[u8], rows: &BatchBuilder) -> Result<(), String> {
        if self.is_foreign(object).unwrap_or(false) {
            return Err(format!(" has none of the fields {}", listed(self.fields.iter().map(|name| &**name))));
        }
        let Some(rule) = &self.event_time else { return Ok(()) };
        let column = &rows.columns[rule.column];
        let latest = rule.max_future_micros.map(|future| self.clock.now_micros().saturating_add(future));
        match column.last_word() {
            None => Err(format!(" has no event time in {}", quoted(&column.name))),
            Some(time) if latest.is_some_and(|latest| time > latest) => {
                Err(format!(" has an event time in {} that is too far ahead of the clock", quoted(&column.name)))
            }
            Some(_) => Ok(()),
        }
    }

    /// Whether it has fields, but only others: its row would be all nulls, and its data lost.
    fn is_foreign(&self, object: &[u8]) -> Result<bool, jiter::JiterError> {
        let mut json = Jiter::new(object).with_allow_inf_nan();
        let mut is_known = json.next_object()?.map(|name| self.fields.contains(name));
        let has_fields = is_known.is_some();
        while is_known == Some(false) {
            json.next_skip()?;
            is_known = json.next_key()?.map(|name| self.fields.contains(name));
        }
        Ok(has_fields && is_known.is_none())
    }
}
