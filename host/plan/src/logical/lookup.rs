//! A step that adds columns from a service or a table.

use std::time::Duration;

use serde::Serialize;
use wasmill_api::{LookupConnector, LookupStep, Schema, display_duration};

/// A lookup step. Its input is never pruned, so that a swap can ask for any column of the rows that wait.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct LookupSpec {
    /// Where it asks.
    pub connector: LookupConnector,
    /// The connector's keys, as indices into the input's columns.
    pub keys: Vec<usize>,
    /// The connector's columns.
    pub columns: Schema,
    /// On a changelog, the input's columns by which a retraction finds what was added to its row.
    pub identity: Option<Vec<usize>>,
    /// The most requests under way at once.
    pub concurrency: usize,
    /// How long one may take.
    pub timeout: Duration,
    /// How long an answer is used again.
    pub cache: Option<Duration>,
    /// The most that all subtasks keep of those.
    pub cache_bytes: u64,
}

impl LookupSpec {
    /// It as its connector sees it.
    pub fn step<'a>(&self, name: &'a str) -> LookupStep<'a> {
        LookupStep { name, concurrency: self.concurrency, timeout: self.timeout }
    }

    pub(crate) fn summary(&self) -> String {
        let mut parts = self.connector.summary();
        parts.push(format!("{} at once", self.concurrency));
        parts.extend(self.cache.map(|time| format!("cached for {}", display_duration(time))));
        parts.join(", ")
    }

    pub(crate) fn state(&self) -> &'static str {
        if self.identity.is_some() { "rows that wait, and each row's answer" } else { "rows that wait" }
    }
}
