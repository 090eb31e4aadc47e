//! A call, and what makes its result sound. The fuzz target `guest` includes this file too.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, BinaryArray};
use wasmill_api::guest::Effects;
use wasmill_api::{ColumnType, Field, arrow_type};
use wasmill_plan::{Keeps, Manifest, OutputChanges, OutputManifest, StateKind, StateManifest};

use super::CallShape;

const TYPES: [&str; 11] = [
    "bool",
    "int64",
    "float64",
    "decimal(4,2)",
    "timestamp",
    "string",
    "bytes",
    "json",
    "date",
    "list<list<bool>>",
    "struct<on: date, lines: list<struct<price: decimal(4,2), name: string>>, more: struct<text: json>>",
];
pub const CALL: CallShape = CallShape { parents: 3, slots: 2, broadcast: false, timed: true };

/// A changelog with a column of each type, named for it; an output without columns that keeps the
/// key; a state of each kind; and timers.
pub fn manifest() -> Manifest {
    let fields = TYPES.map(|name| Field::new(name, name.parse().unwrap())).into();
    let main =
        OutputManifest { fields, keeps: Keeps::Nothing, changes: OutputChanges::Changelog, ..Default::default() };
    let side = OutputManifest { name: "side".into(), keeps: Keeps::Key, ..Default::default() };
    let kinds = [StateKind::Value, StateKind::Map, StateKind::Broadcast];
    let states = kinds.map(|kind| StateManifest { kind, ..Default::default() }).into();
    Manifest { outputs: vec![main, side], states, sets_timers: true, ..Default::default() }
}

fn assert_values_fit(array: &dyn Array, column_type: ColumnType) {
    match column_type {
        ColumnType::Decimal { precision, .. } => {
            array.as_primitive::<Decimal128Type>().validate_decimal_precision(precision).unwrap();
        }
        ColumnType::Json => {
            let mut texts = array.as_string::<i32>().iter().flatten();
            assert!(texts.all(|text| serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok()));
        }
        ColumnType::List(item) => assert_values_fit(array.as_list::<i32>().values(), *item),
        ColumnType::Struct(fields) => {
            for (values, field) in array.as_struct().columns().iter().zip(fields.iter()) {
                assert!((0..array.len()).all(|row| array.is_valid(row) || values.is_null(row)));
                assert_values_fit(values, field.column_type);
            }
        }
        _ => {}
    }
}

/// All that the engine relies on, checked by Arrow and serde_json instead of by our own code.
pub fn assert_sound(effects: &Effects) {
    let manifest = manifest();
    let column = |array: &dyn Array, rows: usize| {
        array.to_data().validate_full().unwrap();
        assert_eq!(array.len(), rows);
    };
    let slots = |slots: &[u32], columns: &[&BinaryArray]| {
        assert!(slots.iter().all(|&slot| (slot as usize) < CALL.slots));
        columns.iter().for_each(|&array| column(array, slots.len()));
    };
    for rows in &effects.outputs {
        let fields = &manifest.outputs[rows.output].fields;
        assert_eq!(rows.columns.len(), fields.len());
        for (array, field) in rows.columns.iter().zip(fields) {
            column(array, rows.count);
            assert_eq!(array.data_type(), &arrow_type(field.column_type));
            assert_values_fit(array, field.column_type);
        }
        let parents = rows.parents.as_deref().unwrap_or(&[0, 1, 2]);
        assert!(parents.len() == rows.count && parents.iter().all(|&parent| (parent as usize) < CALL.parents));
        assert!(rows.times.iter().all(|times| times.len() == rows.count));
        assert!(rows.changes.iter().all(|kinds| kinds.len() == rows.count && kinds.iter().all(|&kind| kind < 4)));
    }
    for writes in &effects.values {
        assert_eq!(writes.state, 0);
        slots(&writes.slots, &[&writes.values]);
    }
    for writes in &effects.maps {
        assert_eq!(writes.state, 1);
        slots(&writes.slots, &[&writes.keys, &writes.values]);
    }
    if let Some(timers) = &effects.timers {
        slots(&timers.slots, &[&timers.tags]);
        assert_eq!([timers.times.len(), timers.actions.len()], [timers.slots.len(); 2]);
        assert!(timers.tags.null_count() == 0 && timers.actions.iter().all(|&action| action < 4));
    }
}
