//! A file source's keys.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use wasmill_api::config::{Checked, Key, Kind, MAX_BYTES, Node, Table};
use wasmill_api::{
    Environment, Fault, Footprint, Source, SourceAbilities, SourceConfig, SourceSpec, Text, display_duration, refusal,
};
use wasmill_formats::{Format, ReadOptions, options};

use super::{Files, Lookup, Tracked};
use crate::files::{NAME, footprint};

/// What `watch = true` and `reload = true` mean.
const DEFAULT_POLL: Duration = Duration::from_secs(1);
const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

pub(crate) const KEYS: &[Key] = &[
    Key("path", Kind::Secret, "A file, folder, glob or URL"),
    Key("split-size", Kind::Size, "Divides a file into splits of about this size"),
    Key("watch", Kind::Either(&[Kind::Flag, Kind::Time]), "How often to look for new files or partitions"),
    Key("settle", Kind::Text, "How long a watched file must be still before it counts as whole"),
    Key("reload", Kind::Either(&[Kind::Flag, Kind::Time]), "The file is a lookup table, checked this often"),
];

/// A source that reads files.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FileSource {
    /// A file, folder or glob, relative to the job file's folder.
    pub path: Text,
    /// Absent: by each file's extension.
    pub format: Option<Format>,
    /// The format's details.
    pub options: ReadOptions,
    /// Divides a file into splits of about this size, where its format allows.
    pub split_bytes: Option<u64>,
    /// Looks for new files this often, and never ends.
    pub watch: Option<Duration>,
    /// Under `watch`, how long a file must be still before it counts as whole.
    pub settle: Duration,
    /// The one file is a lookup table: looks this often for a change, which replaces the table.
    pub reload: Option<Duration>,
}

impl FileSource {
    /// One with no key but its `path`.
    pub fn plain(path: &str) -> Self {
        let (path, options) = (Text::Plain(path.into()), ReadOptions::default());
        Self { path, format: None, options, split_bytes: None, watch: None, settle: Duration::ZERO, reload: None }
    }
}

pub(crate) fn read(step: Table, _job: &str) -> Checked<SourceSpec> {
    let format = step.read("format", |node| Format::read(node, |it| it.reader.is_some()))?;
    let reload = step.read("reload", poll)?.flatten();
    if reload.is_some() {
        step.forbid(&["watch", "split-size", "event-time"], "beside `reload`, which reads one whole table")?;
        if format.is_some_and(|it| it.has_changes) {
            step.forbid(&["reload"], "to Debezium's events, which are changes and not a table")?;
        }
    }
    let (watch, path) = (step.read("watch", poll)?.flatten(), step.need("path")?.path()?);
    let split_bytes = step.read("split-size", |node| node.size(1..=MAX_BYTES))?;
    let settle = step.read("settle", Node::duration)?.unwrap_or(DEFAULT_SETTLE);
    let (options, columns) = options::of_files(step, format)?;
    Ok(SourceSpec::new(NAME, FileSource { path, format, options, split_bytes, watch, settle, reload }, columns))
}

fn poll(node: &Node) -> Checked<Option<Duration>> {
    node.boolean().map(|on| on.then_some(DEFAULT_POLL)).or_else(|_| node.period().map(Some))
}

impl SourceConfig for FileSource {
    fn abilities(&self) -> SourceAbilities {
        SourceAbilities {
            is_bounded: self.watch.is_none() && self.reload.is_none(),
            is_lookup: self.reload.is_some(),
            follows: self.watch.is_some(),
            is_change_feed: self.format.is_some_and(|it| it.has_changes),
            mixes_keys: true,
            ..SourceAbilities::default()
        }
    }

    fn summary(&self) -> Vec<String> {
        let polls = [("watched", self.watch), ("reloaded", self.reload)].into_iter();
        let polls = polls.filter_map(|(how, every)| Some(format!("{how} every {}", display_duration(every?))));
        [format!("file {}", self.path.label())]
            .into_iter()
            .chain(polls)
            .chain(self.format.map(|it| it.name.into()))
            .collect()
    }

    fn footprint(&self) -> Footprint {
        let mut own = footprint(&self.path);
        own.layout.push(("split-size", self.split_bytes.map_or("unset".into(), |bytes| format!("{bytes} bytes"))));
        // A lookup table is replaced whole, whichever file it is.
        own.places.retain(|_| self.reload.is_none());
        own
    }

    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        let files = Files::new(spec, self, environment)?;
        Ok(match self.reload {
            Some(interval) => Arc::new(Lookup::new(files, interval)?),
            None => Arc::new(Tracked::new(files)),
        })
    }

    fn check(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<(), Fault> {
        self.open(spec, environment)?;
        Files::new(spec, self, environment)?.check().map_err(refusal)
    }
}
