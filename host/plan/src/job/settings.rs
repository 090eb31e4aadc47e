//! Reads the keys that belong to the whole job.

use std::path::Path;
use std::time::Duration;

use wasmill_api::config::{Checked, Node, Table};
use wasmill_api::{Connectors, ObjectStoreSettings, Text};

use super::input::ForwardMismatch;
use super::keys;
use crate::{
    CheckpointSettings, ErrorCeiling, JobText, Late, MAX_KEY_GROUPS, RestartSettings, Settings, StateSettings,
};

const MAX_WORKERS: usize = 1024;

/// At four bytes each, these still fit a file name.
const MAX_JOB_NAME_CHARS: usize = 60;

#[derive(Default)]
pub(crate) struct Header {
    pub name: String,
    pub parallelism: usize,
    pub forward_mismatch: ForwardMismatch,
    pub error_ceiling: ErrorCeiling,
    pub late: Late,
    pub settings: Settings,
}

impl Header {
    /// Stands in for a faulty header, so that the steps are still checked and not blamed for it.
    pub fn lenient() -> Self {
        Self { settings: Settings { max_parallelism: MAX_KEY_GROUPS, ..Settings::default() }, ..Self::default() }
    }
}

pub(super) fn read(root: &Node, job: &JobText) -> Checked<Header> {
    let table = root.table(&[keys::JOB, keys::STEP_KINDS])?;
    let mut settings = Settings { workers: job.cores.clamp(1, MAX_WORKERS), ..Settings::default() };
    table.update("max-parallelism", &mut settings.max_parallelism, |node| node.integer(1..=MAX_KEY_GROUPS))?;
    table.update("workers", &mut settings.workers, |node| node.integer(1..=MAX_WORKERS))?;
    table.update("buffer", &mut settings.buffer_bytes, |node| node.size(1 << 10..=1 << 30))?;
    table.update("sensitive", &mut settings.sensitive, Node::boolean)?;
    table.update("checkpoints", &mut settings.checkpoints, checkpoints)?;
    table.update("restart", &mut settings.restart, restart)?;
    table.update("state", &mut settings.state, state)?;
    table.update("object-store", &mut settings.object_store, |node| object_store(node, job.connectors))?;
    let mut error_ceiling = ErrorCeiling::default();
    update_error_ceiling(table, &mut error_ceiling)?;
    let name = table.read("name", job_name)?.unwrap_or_else(|| name_from_file(job.file_name));
    settings.cluster =
        table.read("cluster", |_| super::cluster::read(table, &name, &mut settings.checkpoints, job.connectors))?;
    Ok(Header {
        name,
        parallelism: table
            .read("parallelism", |node| parallelism(node, &settings))?
            .unwrap_or(job.cores.clamp(1, settings.max_parallelism)),
        forward_mismatch: table.read("forward-mismatch", Node::variant)?.unwrap_or_default(),
        error_ceiling,
        late: table.read("late", Node::variant)?.unwrap_or_default(),
        settings,
    })
}

pub(super) fn parallelism(node: &Node, settings: &Settings) -> Checked<usize> {
    let asked = node.integer(1..=MAX_KEY_GROUPS)?;
    if asked > settings.max_parallelism {
        let flaw = node.must_be(format!("at most `max-parallelism`, which is {}", settings.max_parallelism));
        return Err(flaw.hint("a job without saved state may raise `max-parallelism`"));
    }
    Ok(asked)
}

pub(super) fn update_error_ceiling(table: Table, ceiling: &mut ErrorCeiling) -> Checked<()> {
    let Some(table) = table.read("max-errors", |node| node.table(&[keys::MAX_ERRORS]))? else { return Ok(()) };
    table.update("share", &mut ceiling.share, |node| node.number(0.0..=1.0))?;
    table.update("rows", &mut ceiling.rows, |node| node.integer(1..=1_000_000_000))
}

/// The nearest name that is safe for a folder.
fn safe_name(text: &str) -> String {
    let safe = |(index, character): (usize, char)| match character {
        '.' if index > 0 => character,
        _ if character.is_alphanumeric() || character == '_' => character,
        _ => '-',
    };
    let name: String = text.chars().take(MAX_JOB_NAME_CHARS).enumerate().map(safe).collect();
    if name.is_empty() { "job".to_owned() } else { name }
}

fn name_from_file(file_name: &str) -> String {
    safe_name(&Path::new(file_name).file_stem().unwrap_or_default().to_string_lossy())
}

fn job_name(node: &Node) -> Checked<String> {
    let name = node.owned_string()?;
    let safe = safe_name(&name);
    if name != safe {
        let rule = format!("1 to {MAX_JOB_NAME_CHARS} letters, digits, `-`, `_` and `.`, and not start with `.`");
        return Err(node.must_be(rule).hint(format!("it names the state folder; `{safe}` would do")));
    }
    Ok(name)
}

fn interval(node: &Node) -> Checked<Option<Duration>> {
    node.or_off(Node::period)
}

fn checkpoints(node: &Node) -> Checked<CheckpointSettings> {
    let table = node.table(&[keys::CHECKPOINTS])?;
    let mut settings = CheckpointSettings::default();
    table.update("interval", &mut settings.interval, interval)?;
    settings.interval_during_backlog = table.read("interval-during-backlog", interval)?.unwrap_or(settings.interval);
    table.update("min-pause", &mut settings.min_pause, Node::duration)?;
    table.update("timeout", &mut settings.timeout, Node::period)?;
    table.update("initial-delay", &mut settings.initial_delay, Node::duration)?;
    table.update("pause-sources-until-first", &mut settings.pause_sources_until_first, Node::boolean)?;
    table.update("mode", &mut settings.mode, Node::variant)?;
    table.update("aligned-timeout", &mut settings.aligned_timeout, Node::duration)?;
    table.update("during-recovery", &mut settings.during_recovery, Node::boolean)?;
    table.update("retain", &mut settings.retain, |node| node.integer(1..=10_000))?;
    table.update("tolerable-failures", &mut settings.tolerable_failures, |node| node.integer(0..=u32::MAX))?;
    settings.store = table.read("store", Node::path)?;

    if let Some(backlog) = settings.interval_during_backlog
        && settings.interval.is_none_or(|interval| backlog < interval)
    {
        let message = "`checkpoints.interval-during-backlog` asks for more checkpoints than `checkpoints.interval`";
        let flaw = table.need("interval-during-backlog")?.place.flaw(message);
        return Err(flaw.hint("it must be `off`, or at least `interval`"));
    }
    let delays_first = [
        (settings.interval.is_none(), "`checkpoints.interval = \"off\"`"),
        (settings.interval_during_backlog.is_none(), "`checkpoints.interval-during-backlog = \"off\"`"),
        (!settings.initial_delay.is_zero(), "`checkpoints.initial-delay`"),
    ];
    if let Some((_, other)) = delays_first.into_iter().find(|(holds, _)| *holds && settings.pause_sources_until_first) {
        let message = format!("`checkpoints.pause-sources-until-first` contradicts {other}");
        let flaw = table.need("pause-sources-until-first")?.key_place.flaw(message);
        return Err(flaw.hint("sources would wait for a checkpoint that is held back; remove one of the two"));
    }
    Ok(settings)
}

fn object_store(node: &Node, connectors: &Connectors) -> Checked<ObjectStoreSettings> {
    let stores = connectors.object_store.as_ref();
    let stores = stores.ok_or_else(|| node.key_place.flaw("this build of wasmill has no object stores"))?;
    (stores.read)(node.table(&[&stores.keys])?, "")
}

fn state(node: &Node) -> Checked<StateSettings> {
    let table = node.table(&[keys::STATE])?;
    let folder = |node: &Node| match node.path()? {
        Text::Plain(path) if wasmill_api::ObjectUrl::is_url(&path) => {
            Err(node.must_be("a path on this machine, not a URL"))
        }
        Text::Plain(path) => Ok(path),
        _ => Err(node.must_be("a path, not a secret")),
    };
    Ok(StateSettings {
        backend: table.read("backend", Node::variant)?.unwrap_or_default(),
        memory_bytes: table.read("memory", |node| node.size(1 << 20..=1 << 50))?,
        folder: table.read("folder", folder)?,
    })
}

fn restart(node: &Node) -> Checked<RestartSettings> {
    let table = node.table(&[keys::RESTART])?;
    let default = RestartSettings::default();
    let (delay, max_delay) = (table.read("delay", Node::duration)?, table.read("max-delay", Node::duration)?);
    let delay = delay.unwrap_or(default.delay.min(max_delay.unwrap_or(Duration::MAX)));
    let max_delay = max_delay.unwrap_or(default.max_delay.max(delay));
    if delay > max_delay {
        return Err(table.need("delay")?.place.flaw("`restart.delay` is longer than `restart.max-delay`"));
    }
    let attempts = table.read("attempts", |node| node.integer(0..=u32::MAX))?.unwrap_or(default.attempts);
    Ok(RestartSettings { attempts, delay, max_delay })
}
