//! Checks an operator's declarations against its inputs, giving its manifest and where each field is.

use std::collections::BTreeSet;

use crate::binding::Binding;
use crate::bindings::wire::{self, Failure};
use crate::describe::Held;
use crate::error::failure;
use crate::field::FieldSpec;
use crate::migrate::Migrations;
use crate::row::Variant;
use crate::view::ColumnView;
use crate::{ColumnType, Keeps, OutputOptions, Result, StateOptions};

/// The name under which an operator's `State`, or an aggregate's accumulator, is stored.
const VALUE_STATE_NAME: &str = "state";

/// What an operator's types say about it.
pub(crate) struct Shape {
    pub variants: &'static [Variant],
    pub output: &'static [FieldSpec],
    /// The type of its value state, if it has one.
    pub value_type: Option<Held>,
    pub sets_timers: bool,
    pub is_aggregate: bool,
}

type Columns = Vec<(String, ColumnType)>;

pub(crate) struct DeclaredOutput {
    name: String,
    pub fields: Columns,
    pub options: OutputOptions,
}

/// A state, as the operator declared it.
pub(crate) struct DeclaredState {
    pub name: String,
    pub kind: &'static str,
    pub holds: Held,
    pub key_layout: Option<String>,
    pub options: StateOptions,
}

/// What an operator has said about itself so far.
pub(crate) struct Declarations {
    shape: Shape,
    /// Fields, and the columns that they read in place of their own names.
    pub bindings: Vec<(String, String)>,
    /// Columns of the first input that are read whole.
    pub columns: Columns,
    pub outputs: Vec<DeclaredOutput>,
    pub value_options: Option<StateOptions>,
    collections: Vec<DeclaredState>,
    pub counters: Vec<String>,
    pub traits: BTreeSet<&'static str>,
}

impl Declarations {
    pub fn new(shape: Shape) -> Self {
        let output = shape.output;
        let mut declared = Self {
            bindings: Vec::new(),
            columns: Vec::new(),
            outputs: Vec::new(),
            value_options: None,
            collections: Vec::new(),
            counters: Vec::new(),
            traits: ["sets-timers", "groups-timers"].into_iter().filter(|_| shape.sets_timers).collect(),
            shape,
        };
        declared.add_output("", output, OutputOptions::new());
        declared
    }

    pub fn add_output(&mut self, name: &str, fields: &[FieldSpec], options: OutputOptions) -> usize {
        let fields = fields.iter().map(|field| (field.name.to_owned(), field.column_type)).collect();
        self.outputs.push(DeclaredOutput { name: name.to_owned(), fields, options });
        self.outputs.len() - 1
    }

    /// Gives the collection's index among the manifest's states, where the value state comes first.
    pub fn add_collection(&mut self, state: DeclaredState) -> u32 {
        self.collections.push(state);
        (self.collections.len() - 1) as u32 + u32::from(self.shape.value_type.is_some())
    }

    fn needs_key(&self) -> bool {
        let has_map = self.collections.iter().any(|state| state.kind == "map");
        let keeps_state = self.shape.value_type.is_some() || self.shape.sets_timers || has_map;
        !self.shape.is_aggregate && (keeps_state || self.traits.contains("reads-key"))
    }

    fn check_inputs(&self, inputs: &[wire::Input]) -> Result {
        for input in inputs.iter().filter(|input| !has_trait(&input.traits, "broadcast")) {
            let name = &input.name;
            if self.needs_key() && input.key.is_empty() {
                return Err(format!("the operator is keyed, but input {name:?} has no key; add `key-by`").into());
            }
            if self.traits.contains("reads-time") && !has_trait(&input.traits, "event-time") {
                let advice = "set `event-time` on its source";
                return Err(format!("the operator needs event time, but input {name:?} has none; {advice}").into());
            }
        }
        let wanted = || self.shape.variants.iter().filter_map(|variant| variant.0);
        if let Some(missing) = wanted().find(|name| !inputs.iter().any(|input| same_name(&input.name, name))) {
            let names = list(wanted());
            return Err(format!("input {missing:?} is missing; under `inputs` the operator takes {names}").into());
        }
        let fields = || self.shape.variants.iter().flat_map(|variant| variant.1);
        match self.bindings.iter().find(|(bound, _)| !fields().any(|field| field.name == bound)) {
            Some((bound, _)) => Err(format!("the operator binds {bound:?}, which is not a field of its row").into()),
            None => Ok(()),
        }
    }

    fn default_keeps(&self, inputs: &[wire::Input]) -> Keeps {
        if self.shape.is_aggregate {
            Keeps::Key
        } else if inputs.len() == 1 && !self.shape.sets_timers {
            Keeps::Row
        } else if inputs.iter().all(|input| !input.key.is_empty() || has_trait(&input.traits, "broadcast")) {
            Keeps::Key
        } else {
            Keeps::Nothing
        }
    }
}

/// Where the fields of one input's rows are.
pub(crate) struct InputLayout {
    pub variant: usize,
    /// The columns that cross the boundary, each once.
    pub columns: Columns,
    /// For each field, its index in `columns` and how it reads that.
    fields: Vec<(usize, Binding)>,
    pub is_broadcast: bool,
}

impl InputLayout {
    fn new(declared: &Declarations, input: &wire::Input, mut columns: Columns) -> Result<Self> {
        let variants = declared.shape.variants;
        let variant = variants.iter().position(|(name, _)| name.is_none_or(|name| same_name(&input.name, name)));
        let variant = variant.ok_or_else(|| {
            let names = list(variants.iter().filter_map(|variant| variant.0));
            format!("the operator has no input {:?}; it takes {names}", input.name)
        })?;
        let mut fields = Vec::new();
        for field in variants[variant].1 {
            let renamed = declared.bindings.iter().rfind(|(bound, _)| bound == field.name);
            let name = renamed.map_or(field.name, |(_, column)| column);
            let binding = find_column(input, name, field)?;
            fields.push((intern(&mut columns, name, binding.column_type), binding));
        }
        Ok(Self { variant, columns, fields, is_broadcast: has_trait(&input.traits, "broadcast") })
    }

    /// A view for each field. Nulls that a field cannot hold are found here, so the loop need not look.
    pub fn views<'a>(&self, columns: &'a [wire::Column], rows: usize) -> Result<Vec<ColumnView<'a>>, Failure> {
        let views: Vec<_> =
            self.fields.iter().map(|(index, field)| ColumnView::bound(&columns[*index], field)).collect();
        let fields = self.fields.iter().zip(&views);
        let nulls =
            fields.filter_map(|((index, field), view)| field.first_bad_null(view, &self.columns[*index].0, rows));
        match nulls.min_by_key(|&(row, _)| row) {
            Some((row, message)) => Err(failure(Some(row), message)),
            None => Ok(views),
        }
    }
}

pub(crate) struct OutputLayout {
    pub types: Vec<ColumnType>,
    pub keeps: Keeps,
    pub is_changelog: bool,
}

/// Everything fixed about an operator once it is built.
pub(crate) struct Layout {
    pub manifest: wire::Manifest,
    pub migrations: Migrations,
    pub inputs: Vec<InputLayout>,
    pub outputs: Vec<OutputLayout>,
    /// The key's columns, if the operator reads them.
    pub key: Columns,
    pub counters: Vec<String>,
    pub has_event_time: bool,
}

impl Layout {
    pub fn new(mut declared: Declarations, inputs: &[wire::Input]) -> Result<Self> {
        declared.check_inputs(inputs)?;
        let mut whole_columns = std::mem::take(&mut declared.columns);
        let layouts = inputs.iter().map(|input| InputLayout::new(&declared, input, std::mem::take(&mut whole_columns)));
        let layouts = layouts.collect::<Result<Vec<_>>>()?;

        let default_keeps = declared.default_keeps(inputs);
        let outputs = declared.outputs.into_iter().map(|output| finish_output(output, default_keeps));
        let (declared_outputs, outputs) = outputs.collect::<Result<_>>()?;

        let mut states = declared.collections;
        match (declared.shape.value_type, declared.value_options) {
            (Some(holds), options) => {
                let (name, options) = (VALUE_STATE_NAME.to_owned(), options.unwrap_or_default());
                states.insert(0, DeclaredState { name, kind: "value", holds, key_layout: None, options });
            }
            (None, Some(_)) => return Err("the operator sets options for its `State`, which is empty".into()),
            (None, None) => {}
        }
        let states = states
            .into_iter()
            .map(|state| state.options.declare(&state.name, state.kind, state.holds, state.key_layout));
        let (states, migrations) = states.collect::<Result<_>>()?;

        let keyed = inputs.iter().find(|input| !input.key.is_empty()).filter(|_| declared.traits.contains("reads-key"));
        let key = keyed.into_iter().flat_map(|input| &input.key).map(|field| {
            let unknown = || format!("this SDK cannot read a key of type {}", field.type_);
            Ok((field.name.clone(), ColumnType::parse(&field.type_).ok_or_else(unknown)?))
        });
        Ok(Self {
            manifest: wire::Manifest {
                reads: layouts.iter().map(|input| input.columns.iter().map(|read| read.0.clone()).collect()).collect(),
                outputs: declared_outputs,
                states,
                traits: declared.traits.into_iter().map(str::to_owned).collect(),
            },
            migrations: Migrations(migrations),
            inputs: layouts,
            outputs,
            key: key.collect::<Result<_>>()?,
            counters: declared.counters,
            has_event_time: inputs.iter().any(|input| has_trait(&input.traits, "event-time")),
        })
    }
}

fn finish_output(output: DeclaredOutput, default_keeps: Keeps) -> Result<(wire::Output, OutputLayout)> {
    let DeclaredOutput { name, fields, options } = output;
    let mut declared: Vec<_> =
        fields.iter().map(|(name, kind)| wire::Field { name: name.clone(), type_: kind.to_string() }).collect();
    for (field, column) in options.renames {
        let index = fields.iter().position(|(name, _)| *name == field);
        let unknown = || format!("the operator renames {field:?}, which is not a field of its output");
        declared[index.ok_or_else(unknown)?].name = column;
    }
    let keeps = options.keeps.unwrap_or(default_keeps);
    let keeps_name = match keeps {
        Keeps::Row => "row",
        Keeps::Key => "key",
        Keeps::Nothing => "nothing",
    };
    let traits = options.changes.into_iter().map(str::to_owned).collect();
    let types = fields.into_iter().map(|(_, column_type)| column_type).collect();
    Ok((
        wire::Output { name, fields: declared, keeps: keeps_name.to_owned(), primary_key: options.primary_key, traits },
        OutputLayout { types, keeps, is_changelog: options.changes == Some("changelog") },
    ))
}

/// How `field` reads the input's column `name`, if it can.
pub(crate) fn find_column(input: &wire::Input, name: &str, field: &FieldSpec) -> Result<Binding> {
    let column = input.fields.iter().find(|column| column.name == name).ok_or_else(|| {
        let names = list(input.fields.iter().map(|column| column.name.as_str()));
        format!("the operator reads column {name:?}, but {:?} gives it {names}", input.name)
    })?;
    let given = ColumnType::parse(&column.type_).ok_or_else(|| field.mismatch(name, &column.type_))?;
    Ok(Binding::new(field, name, given)?)
}

/// The index of a column, which is added if it is new.
pub(crate) fn intern(columns: &mut Columns, name: &str, column_type: ColumnType) -> usize {
    columns.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
        columns.push((name.to_owned(), column_type));
        columns.len() - 1
    })
}

pub(crate) fn has_trait(traits: &[String], wanted: &str) -> bool {
    traits.iter().any(|name| name == wanted)
}

fn same_name(input: &str, variant: &str) -> bool {
    input.replace('_', "-") == variant
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.map(|name| format!("{name:?}")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
