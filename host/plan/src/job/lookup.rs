//! Reads the keys that every lookup has.

use std::time::Duration;

use wasmill_api::DeclaredLookup;
use wasmill_api::config::Kind::{Count, Size, Text, Time};
use wasmill_api::config::{Checked, Key, MAX_BYTES, Name, Node, Table};

use super::keys::{CONSUMER, REJECTS, STEP};

pub(super) const KEYS: &[&[Key]] = &[CONSUMER, OF_LOOKUP, STEP, REJECTS];
const OF_LOOKUP: &[Key] = &[
    Key("type", Text, "Where it asks"),
    Key("prefix", Text, "Starts the names of the columns that it adds"),
    Key("concurrency", Count, "The most requests under way at once"),
    Key("timeout", Time, "A request that takes longer is made again"),
    Key("cache", Time, "How long an answer is used again, or \"off\""),
    Key("cache-size", Size, "The most memory for those answers"),
];
const MAX_CONCURRENCY: usize = 4096;

pub(crate) struct DeclaredLookupStep {
    pub connector: DeclaredLookup,
    pub prefix: Option<Name>,
    pub concurrency: Option<usize>,
    pub timeout: Duration,
    pub cache: Option<Duration>,
    pub cache_bytes: u64,
}

pub(super) fn read(step: Table, connector: DeclaredLookup) -> Checked<DeclaredLookupStep> {
    let cache = step.read("cache", |node| node.or_off(Node::period))?.flatten();
    step.forbid(if cache.is_some() { &[] } else { &["cache-size"] }, "without `cache`")?;
    Ok(DeclaredLookupStep {
        connector,
        prefix: step.read("prefix", Node::name)?,
        concurrency: step.read("concurrency", |node| node.integer(1..=MAX_CONCURRENCY))?,
        timeout: step.read("timeout", Node::period)?.unwrap_or(Duration::from_secs(10)),
        cache,
        cache_bytes: step.read("cache-size", |node| node.size(1 << 10..=MAX_BYTES))?.unwrap_or(64 << 20),
    })
}
