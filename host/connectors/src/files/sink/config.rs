//! A file sink's keys.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use wasmill_api::config::Kind::{self, Either, Keys, List, OneOf, Secret, Size, Time};
use wasmill_api::config::{Checked, Key, MAX_BYTES, Name, Node, Table, is_plain_name, plain_name_rule};
use wasmill_api::{
    ColumnType, DeclaredSink, Delivery, Environment, Fault, Field, Footprint, Sink, SinkAbilities, SinkConfig,
    SinkInput, SinkStep, Text, Zone, repeated,
};
use wasmill_formats::{Compression, Format};

use super::partition::{MAX_LEVELS, check_type};
use crate::files::{NAME, footprint};

pub(crate) const KEYS: &[Key] = &[
    Key("path", Secret, "A folder or URL"),
    Key("compression", OneOf("none gzip zstd"), "Of each file"),
    Key("roll", Keys(&[ROLL]), "Lets a file span checkpoints"),
    Key("partition-by", List(&Either(&[Kind::Text, Keys(&[PARTITION])])), "A level of folders for each entry"),
    Key("time-zone", Kind::Text, "Of the dates and hours in `partition-by`, such as America/New_York"),
];
const ROLL: &[Key] = &[
    Key("size", Size, "A file is closed once it is this large"),
    Key("age", Time, "A file is closed once it is this old"),
];
const PARTITION: &[Key] = &[
    Key("name", Kind::Text, "The part of a folder's name before ="),
    Key("column", Kind::Text, "A column's name"),
    Key("format", Kind::Text, "A strftime pattern"),
    Key("time-zone", Kind::Text, "In place of the sink's"),
];

/// A sink that writes files.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct FileSink {
    /// The folder, relative to the job file's.
    pub path: Text,
    /// How rows are spelled.
    pub format: Format,
    /// How files are compressed.
    pub compression: Option<Compression>,
    /// Lets a file span checkpoints.
    pub roll: Option<Roll>,
    /// One level of folders for each entry.
    pub partition_by: Vec<Partition>,
}

/// When a file that spans checkpoints is closed. At least one is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Roll {
    /// Once it is this large.
    pub size_bytes: Option<u64>,
    /// At the first checkpoint after it is this old.
    pub age: Option<Duration>,
}

/// One level of a file sink's folders, named `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Partition {
    /// The part before `=`.
    pub name: String,
    /// An index into the sink's input schema.
    pub column: usize,
    /// A `strftime` pattern, for a timestamp or date column.
    pub time_format: Option<String>,
    /// The zone in which the pattern spells a timestamp. Absent: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<Zone>,
}

impl FileSink {
    /// One that neither compresses, rolls nor partitions.
    pub fn plain(path: Text, format: Format) -> Self {
        Self { path, format, compression: None, roll: None, partition_by: Vec::new() }
    }
}

pub(crate) fn read(step: Table, _job: &str) -> Checked<DeclaredSink> {
    let compressions = [("none", None), ("gzip", Some(Compression::Gzip)), ("zstd", Some(Compression::Zstd))];
    let format = Format::of_sink(step)?;
    let mut sink = FileSink::plain(step.need("path")?.path()?, format);
    sink.compression = step.read("compression", |node| node.choice(&compressions))?.flatten();
    sink.roll = step.read("roll", roll)?;
    let levels = step.read("partition-by", partitions)?.unwrap_or_default();
    let zone = step.read("time-zone", Zone::read)?;
    if levels.iter().all(|level| level.time_format.is_none()) {
        step.forbid(&["time-zone"], "without a `format` in `partition-by`, since files hold times in UTC")?;
    }
    Ok(DeclaredSink::new(NAME, Delivery::ExactlyOnce, move |input| {
        let mut sink = sink.clone();
        for level in &levels {
            let (name, column) =
                (folder_name(level, &levels, &sink.partition_by, input)?, (input.find)(&level.column)?);
            let found = input.schema[column].column_type;
            let time_zone =
                level.time_zone.or(zone.filter(|_| level.time_format.is_some() && found == ColumnType::Timestamp));
            let partition = Partition { name, column, time_format: level.time_format.clone(), time_zone };
            check_type(&partition, found)
                .map_err(|why| level.column.place.flaw(format!("cannot partition by {}: {why}", level.column)))?;
            sink.partition_by.push(partition);
        }
        format.check_input(input).map(|()| sink)
    }))
}

struct DeclaredPartition {
    /// The column's, if the job gives none.
    name: Name,
    is_named: bool,
    column: Name,
    time_format: Option<String>,
    time_zone: Option<Zone>,
}

fn roll(node: &Node) -> Checked<Roll> {
    let table = node.table(&[ROLL])?;
    match (table.read("size", |node| node.size(1..=MAX_BYTES))?, table.read("age", Node::period)?) {
        (None, None) => Err(node.must_be("a table with `size`, `age` or both")),
        (size_bytes, age) => Ok(Roll { size_bytes, age }),
    }
}

fn partitions(node: &Node) -> Checked<Vec<DeclaredPartition>> {
    let levels: Vec<_> = node.items(MAX_LEVELS)?.iter().map(partition).collect::<Checked<_>>()?;
    match repeated(&levels, |level| &level.name.text) {
        Some(DeclaredPartition { name, .. }) => {
            Err(name.place.flaw(format!("two levels of folders are named {name}")).hint("give one a `name`"))
        }
        None => Ok(levels),
    }
}

fn partition(node: &Node) -> Checked<DeclaredPartition> {
    let time_zone = node.child("time-zone").map(Zone::read).transpose()?;
    let (name, column, time_format) = if node.is_table() {
        let table = node.table(&[PARTITION])?;
        (table.read("name", Node::name)?, table.need("column")?.name()?, table.read("format", Node::time_pattern)?)
    } else {
        (None, node.name()?, None)
    };
    let (is_named, name) = (name.is_some(), name.unwrap_or_else(|| column.clone()));
    // Readers skip names that start with `_`, as not committed.
    if !is_plain_name(&name.text) || name.text.starts_with('_') {
        let hint =
            format!("write `{{ name = \"NAME\", column = \"COLUMN\" }}`; {}, with no `_` first", plain_name_rule());
        return Err(name.place.flaw(format!("{name} cannot name a folder")).hint(hint));
    }
    Ok(DeclaredPartition { name, is_named, column, time_format, time_zone })
}

/// Readers make a column of each level, with a type that they guess. It replaces the files' column of that name, or
/// clashes with it. So by default a level has a name that no column has.
fn folder_name(
    level: &DeclaredPartition,
    all: &[DeclaredPartition],
    outer: &[Partition],
    input: &SinkInput<'_>,
) -> Checked<String> {
    let columns = || input.schema.iter().map(|field| &*field.name).chain(input.change_column);
    let DeclaredPartition { name, column, time_format, .. } = level;
    if level.is_named {
        let is_another = |it: &str| it != column.text || time_format.is_some();
        if columns().any(|it| it.eq_ignore_ascii_case(&name.text) && is_another(it)) {
            let flaw = name.place.flaw(format!("readers would replace the column {name} with these folders' values"));
            return Err(flaw.hint("choose a `name` that no column has"));
        }
        return Ok(name.text.clone());
    }
    let taken = || columns().chain(all.iter().map(|it| &*it.name.text)).chain(outer.iter().map(|it| &*it.name));
    let mut free = name.text.clone();
    while taken().any(|it| it.eq_ignore_ascii_case(&free)) {
        free.insert_str(0, "by_");
    }
    Ok(free)
}

impl SinkConfig for FileSink {
    fn abilities(&self) -> SinkAbilities {
        self.format.sink_abilities()
    }

    fn summary(&self, _: &[Field]) -> Vec<String> {
        let levels = self.partition_by.iter().map(|level| format!("/{}=*", level.name));
        vec![format!("folder {}{}", self.path.label(), levels.collect::<String>()), self.format.name.into()]
    }

    fn footprint(&self) -> Footprint {
        footprint(&self.path)
    }

    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        super::open(self, step, environment)
    }
}
