//! What is kept of a failed call. It always concerns one key, so it has one slot at most.

use std::collections::BTreeMap;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use serde::{Deserialize, Serialize};
use wasmill_api::guest::{Call, CallError, Clocks, Due, Effects, Guest, Keyed, MapReader};
use wasmill_api::{ColumnType, Text, TimeDomain, change};
use wasmill_plan::{InputDescription, Limits, StateKind, StateLayout, StateManifest};

use super::cells::{Column, Hex};
use super::maps::SavedMap;

/// The most rows in a saved call.
pub const MAX_ROWS: usize = 1 << 20;

/// All of a saved call but its module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Record {
    pub setting: Setting,
    pub given: Given,
    pub failure: SavedFailure,
}

/// What the guest was opened with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Setting {
    pub job: String,
    pub step: String,
    pub subtask: u32,
    pub parallelism: u32,
    /// The name of the module's file, only to be shown.
    pub module: PathBuf,
    pub sha256: String,
    /// Secrets are references, here and in `variables`.
    pub config: serde_json::Value,
    pub variables: BTreeMap<String, Text>,
    /// The guest's paths alone.
    pub folders: Vec<String>,
    pub limits: Limits,
    pub inputs: Vec<InputDescription>,
}

/// How a call failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedFailure {
    /// As in the `errors` output.
    pub kind: String,
    /// The guest's message or the limit passed, then any backtrace.
    pub message: String,
}

/// Which of a guest's functions was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Function {
    Process {
        input: usize,
    },
    /// Its one column is the timer's tag.
    Fire {
        domain: TimeDomain,
    },
    /// Its one state is the accumulator.
    #[default]
    Add,
    /// Its one column is accumulators, as for `Finish`.
    Merge,
    Finish,
    /// Its one column is a stored value. Its one state is the one at this index of the manifest, at the old version.
    Migrate {
        state: usize,
    },
}

/// The arguments of a call. The last row is the one that failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Given {
    pub function: Function,
    pub rows: usize,
    pub columns: Vec<Column>,
    /// Empty, or one for each row, as are `changes`.
    pub times: Vec<i64>,
    pub changes: Vec<u8>,
    pub keyed: bool,
    /// One row, if the module reads its key.
    pub key: Vec<Column>,
    /// In the manifest's order.
    pub states: Vec<State>,
    pub watermark: i64,
    pub now: i64,
}

/// One state of the call's key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub name: String,
    pub kind: StateKind,
    pub version: u32,
    #[serde(default, skip_serializing_if = "StateLayout::is_unknown")]
    pub layout: StateLayout,
    pub value: Option<Hex>,
    pub map: SavedMap,
}

impl State {
    pub fn empty(declared: &StateManifest) -> Self {
        let StateManifest { name, kind, version, layout, .. } = declared.clone();
        Self { name, kind, version, layout, ..Self::default() }
    }
}

/// What a call returned.
pub enum Answer {
    Effects(Effects),
    /// An accumulator, or a migrated value.
    Value(BinaryArray),
    Fields(Vec<ArrayRef>),
}

/// A call's arrays, checked to agree with each other.
pub struct Arguments<'a> {
    given: &'a Given,
    pub columns: Vec<ArrayRef>,
    pub key: Vec<ArrayRef>,
    values: Vec<BinaryArray>,
}

impl Given {
    /// An error is a clause about the saved call.
    pub fn arguments(&self) -> Result<Arguments<'_>, String> {
        let rows = self.rows;
        if !(1..=MAX_ROWS).contains(&rows) {
            return Err(format!("it has {rows} rows, and may have from 1 to {MAX_ROWS}"));
        }
        if [self.times.len(), self.changes.len()].iter().any(|&length| length != 0 && length != rows) {
            return Err("its event times or change kinds are not one for each row".into());
        }
        if self.changes.iter().any(|&kind| kind > change::DELETE) {
            return Err("it has an unknown change kind".into());
        }
        let values = self.states.iter().filter(|state| self.keyed && state.kind == StateKind::Value);
        let values = values.map(|state| BinaryArray::from(vec![state.value.as_ref().map(|value| &value.0[..])]));
        let values: Vec<_> = values.collect();
        let is_bytes = |column: &Column| column.field.column_type == ColumnType::Bytes && !column.cells.contains(&None);
        let only_bytes = matches!(&self.columns[..], [column] if is_bytes(column));
        let suits_function = match self.function {
            Function::Process { .. } => true,
            Function::Fire { .. } => only_bytes && rows == 1 && self.times.len() == 1 && self.keyed,
            Function::Add => values.len() == 1,
            Function::Merge => only_bytes,
            Function::Finish => only_bytes && rows == 1,
            Function::Migrate { .. } => only_bytes && rows == 1 && self.states.len() == 1,
        };
        if !suits_function {
            return Err("its rows and state do not suit the function that it calls".into());
        }
        let arrays =
            |columns: &[Column], rows| columns.iter().map(|column| column.array(rows)).collect::<Result<_, _>>();
        Ok(Arguments { given: self, columns: arrays(&self.columns, rows)?, key: arrays(&self.key, 1)?, values })
    }

    /// Every run of bytes that came from a row or from state.
    pub fn data(&self) -> impl Iterator<Item = &[u8]> {
        let cells = self.columns.iter().chain(&self.key).flat_map(|column| column.cells.iter().flatten());
        let values = self.states.iter().flat_map(|state| state.value.iter().chain(state.map.data()));
        cells.chain(values).map(|bytes| &bytes.0[..]).chain(self.states.iter().map(|state| state.name.as_bytes()))
    }
}

impl Arguments<'_> {
    /// Makes the call, with its key in slot 0.
    pub fn call(&self, guest: &mut dyn Guest, maps: &dyn MapReader) -> Result<Answer, CallError> {
        let Self { given, columns, key, values } = self;
        let Given { rows, times, changes, .. } = given;
        let slots = vec![0; *rows];
        let keyed = if given.keyed { Keyed { count: 1, slots: &slots, keys: key, values } } else { Keyed::default() };
        let clocks = Clocks { watermark: given.watermark, now: given.now };
        let bytes = || columns[0].as_binary();
        match given.function {
            Function::Process { input } => {
                let call = Call { input, rows: *rows, columns, times, changes, keyed, clocks };
                guest.process(&call, maps).map(Answer::Effects)
            }
            Function::Fire { domain } => {
                guest.fire(&Due { domain, times, tags: bytes(), keyed, clocks }, maps).map(Answer::Effects)
            }
            Function::Add => guest.add(columns, &slots, &values[0]).map(Answer::Value),
            Function::Merge => guest.merge(bytes(), &slots, 1).map(Answer::Value),
            Function::Finish => guest.finish(bytes()).map(Answer::Fields),
            Function::Migrate { state } => guest.migrate(state, given.states[0].version, bytes()).map(Answer::Value),
        }
    }
}
