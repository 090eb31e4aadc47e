//! Reads the `[cluster]` table, and fits the job's other settings to it.

use std::time::Duration;

use wasmill_api::config::{Checked, Node, Table};
use wasmill_api::{Connectors, display_duration};

use super::keys;
use crate::{CheckpointMode, CheckpointSettings, ClusterSettings};

/// With a run's id and a step's name, this still fits a topic's name.
const MAX_PREFIX_CHARS: usize = 120;
/// Rows cross a stage only at a commit, so one machine's default would make a job slow to answer.
const USUAL_INTERVAL: Duration = Duration::from_secs(1);
/// A transaction lasts an interval, and brokers allow one 15 minutes.
const MAX_INTERVAL: Duration = Duration::from_secs(300);
const SESSION_TIMEOUTS: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(300);

/// `job` is the file's root, which has the table.
pub(super) fn read(
    job: Table,
    name: &str,
    checkpoints: &mut CheckpointSettings,
    connectors: &Connectors,
) -> Checked<ClusterSettings> {
    let node = job.need("cluster")?;
    let transport = connectors.transport.as_ref();
    let transport = transport.ok_or_else(|| node.key_place.flaw("this build of wasmill cannot run a cluster"))?;
    let table = node.table(&[&transport.keys, keys::CLUSTER])?;
    let client = (transport.read)(table, name)?;
    if job.get("parallelism").is_none() {
        let flaw = node.key_place.flaw("a cluster needs `parallelism`, since its machines may differ in cores");
        return Err(flaw.hint("it is the number of tasks in each stage, and is fixed for the life of the state"));
    }
    if checkpoints.store.is_none() {
        let flaw = node.key_place.flaw("a cluster needs `checkpoints.store`, where any worker can find a task's state");
        return Err(flaw.hint("name a URL such as `s3://bucket/prefix`, or a folder that all workers share"));
    }
    let interval = job.get("checkpoints").and_then(|table| table.child("interval"));
    if let Some(node) = interval.filter(|_| checkpoints.interval.is_none_or(|interval| interval > MAX_INTERVAL)) {
        let flaw = node.must_be(format!("at most {} in a cluster", display_duration(MAX_INTERVAL)));
        return Err(flaw.hint("each task commits a transaction at this interval"));
    }
    // A barrier stays within one task, and a commit that fails is always followed by a restore.
    let interval = interval.and(checkpoints.interval).or(Some(USUAL_INTERVAL));
    *checkpoints = CheckpointSettings {
        interval,
        interval_during_backlog: interval,
        timeout: checkpoints.timeout,
        mode: CheckpointMode::Aligned,
        retain: 1,
        store: checkpoints.store.take(),
        ..CheckpointSettings::default()
    };
    let usual_prefix = || match format!("wasmill.{name}") {
        prefix if prefix.is_ascii() => Ok(prefix),
        _ => Err(node.key_place.flaw("the job's name cannot be part of a topic's").hint("set `cluster.prefix`")),
    };
    Ok(ClusterSettings {
        client,
        prefix: table.read("prefix", prefix)?.map_or_else(usual_prefix, Ok)?,
        session_timeout: table.read("session-timeout", session_timeout)?.unwrap_or(Duration::from_secs(10)),
        standby: table.read("standby", Node::boolean)?.unwrap_or(false),
        replication_factor: table.read("replication-factor", |node| node.integer(1..=100))?,
    })
}

fn prefix(node: &Node) -> Checked<String> {
    let prefix = node.owned_string()?;
    if prefix.len() > MAX_PREFIX_CHARS {
        return Err(node.must_be(format!("at most {MAX_PREFIX_CHARS} characters long")));
    }
    Ok(prefix)
}

fn session_timeout(node: &Node) -> Checked<Duration> {
    Some(node.period()?).filter(|time| SESSION_TIMEOUTS.contains(time)).ok_or_else(|| node.must_be("from 1s to 5m"))
}
