//! What an operator learns and declares before its first row.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::bindings::wire;
use crate::collections::{List, Map, MapKey, Set};
use crate::describe::Held;
use crate::field::FieldSpec;
use crate::layout::{Declarations, DeclaredState, Layout, Shape, find_column, has_trait};
use crate::{Column, ColumnType, Counter, OutputOptions, Result, Row, Side, State, StateOptions};

/// An operator's config and inputs, and where it declares what it needs.
///
/// The operator is built from a `Setup` when a job is checked, and again in every fresh instance.
/// It must declare the same each time.
pub struct Setup<'a> {
    config: &'a str,
    inputs: &'a [wire::Input],
    declared: Declarations,
}

/// One input of the step.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(&'a wire::Input);

impl<'a> Input<'a> {
    /// Its name under `inputs` in the job file, or `input`.
    pub fn name(self) -> &'a str {
        &self.0.name
    }

    /// The columns that the operator may read.
    pub fn columns(self) -> impl Iterator<Item = (&'a str, ColumnType)> {
        self.0.fields.iter().filter_map(|field| Some((field.name.as_str(), ColumnType::parse(&field.type_)?)))
    }

    /// The names of the key's columns; none if it has no key.
    pub fn key(self) -> impl Iterator<Item = &'a str> {
        self.0.key.iter().map(|field| field.name.as_str())
    }

    /// Whether its rows have event times.
    pub fn has_event_time(self) -> bool {
        has_trait(&self.0.traits, "event-time")
    }

    /// Whether its rows may be other than inserts.
    pub fn is_changelog(self) -> bool {
        has_trait(&self.0.traits, "changelog")
    }

    /// Whether every subtask gets every row.
    pub fn is_broadcast(self) -> bool {
        has_trait(&self.0.traits, "broadcast")
    }
}

impl<'a> Setup<'a> {
    /// Builds an operator of this shape with `new`, and checks what it declared against the inputs.
    pub(crate) fn run<T>(
        config: &'a str,
        inputs: &'a [wire::Input],
        shape: Shape,
        new: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Layout)> {
        if inputs.is_empty() {
            return Err("the step has no input".into());
        }
        let mut setup = Self { config, inputs, declared: Declarations::new(shape) };
        let operator = new(&mut setup)?;
        Ok((operator, Layout::new(setup.declared, inputs)?))
    }

    /// The step's `config` table.
    pub fn config<C: DeserializeOwned>(&self) -> Result<C> {
        serde_json::from_str(self.config).map_err(|error| explain_config(self.config, &error).into())
    }

    /// The step's inputs. There is at least one.
    pub fn inputs(&self) -> impl Iterator<Item = Input<'a>> + use<'a> {
        self.inputs.iter().map(Input)
    }

    /// Reads `field` of the input row from a column of another name, such as one from the config.
    pub fn bind(&mut self, field: &str, column: &str) {
        self.declared.bindings.push((field.to_owned(), column.to_owned()));
    }

    /// Shapes the main output.
    pub fn output(&mut self, options: OutputOptions) {
        self.declared.outputs[0].options = options;
    }

    /// Adds an output of rows `R`, which other steps read as `STEP.NAME`.
    pub fn side_output<R: Row<'static>>(&mut self, name: &str, options: OutputOptions) -> Side<R> {
        Side { index: self.declared.add_output(name, R::FIELDS, options), row: PhantomData }
    }

    /// Sets the version, migrations or time to live of the operator's `State`, or of an aggregate's accumulator.
    pub fn state(&mut self, options: StateOptions) {
        self.declared.value_options = Some(options);
    }

    /// Declares an ordered map under each key.
    pub fn map<K: MapKey, V: State>(&mut self, name: &str, options: StateOptions) -> Map<K, V> {
        Map::new(self.collection::<K, V>(name, "map", options), false)
    }

    /// Declares an ordered set under each key.
    pub fn set<K: MapKey>(&mut self, name: &str, options: StateOptions) -> Set<K> {
        Set(self.map(name, options))
    }

    /// Declares a list under each key.
    pub fn list<V: State>(&mut self, name: &str, options: StateOptions) -> List<V> {
        List(self.map(name, options))
    }

    /// Declares one ordered map for all keys. Any row reads it; only rows of a broadcast input change it.
    pub fn broadcast_map<K: MapKey, V: State>(&mut self, name: &str, options: StateOptions) -> Map<K, V> {
        Map::new(self.collection::<K, V>(name, "broadcast", options), true)
    }

    fn collection<K: MapKey, V: State>(&mut self, name: &str, kind: &'static str, options: StateOptions) -> u32 {
        let (holds, key_layout) = (Held::of::<V>(), Some(K::describe_key_layout()));
        self.declared.add_collection(DeclaredState { name: name.to_owned(), kind, holds, key_layout, options })
    }

    /// Declares a counter for [`Context::count`](crate::Context::count).
    pub fn counter(&mut self, name: &str) -> Counter {
        self.declared.counters.push(name.to_owned());
        Counter(self.declared.counters.len() - 1)
    }

    /// Asks for each row's key. Inputs without one are refused, unless they are broadcast.
    pub fn reads_key(&mut self) {
        self.declared.traits.insert("reads-key");
    }

    /// Asks for each row's event time. Inputs without it are refused, unless they are broadcast.
    pub fn reads_time(&mut self) {
        self.declared.traits.insert("reads-time");
    }

    /// Says that the operator handles update-before and delete rows. Without this a changelog is refused.
    pub fn takes_retractions(&mut self) {
        self.declared.traits.insert("takes-retractions");
    }

    /// Says that the result depends on the order of rows, so that the planner keeps it.
    pub fn order_matters(&mut self) {
        self.declared.traits.insert("order-matters");
    }

    /// For a [`ColumnOperator`](crate::ColumnOperator): reads a column that suits `F`.
    pub fn read_column<F: crate::Field<'static>>(&mut self, name: &str) -> Result<Column> {
        let column_type = find_column(&self.inputs[0], name, &FieldSpec::of::<F>(""))?.column_type;
        Ok(Column(crate::layout::intern(&mut self.declared.columns, name, column_type)))
    }

    /// For a [`ColumnOperator`](crate::ColumnOperator): adds a column to the output.
    pub fn give_column(&mut self, name: &str, column_type: ColumnType) {
        self.declared.outputs[0].fields.push((name.to_owned(), column_type));
    }
}

/// Replaces serde's position, which is in JSON that the user never saw, with the key that is there.
fn explain_config(config: &str, error: &serde_json::Error) -> String {
    let message = error.to_string();
    let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
    let read = config.lines().nth(error.line().saturating_sub(1)).and_then(|line| line.get(..error.column()));
    let key = read.and_then(|read| read.rsplit_once("\":")?.0.rsplit_once('"'));
    match key {
        Some((_, key)) if !reason.contains(" field `") => format!("config key {key:?}: {reason}"),
        _ => format!("config: {reason}"),
    }
}
