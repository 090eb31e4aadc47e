//! Seeded properties of the validation, and a case for each of its rules.

mod properties;
mod rules;

use wasmill_plan::{Field, Keeps, Manifest, OutputChanges, OutputManifest, StateKind, StateManifest};

use super::CallShape;

const TYPES: [&str; 8] = ["bool", "int64", "float64", "decimal(4,2)", "timestamp", "string", "bytes", "json"];
const CALL: CallShape = CallShape { parents: 3, slots: 2, broadcast: false, timed: true };

/// A changelog with a column of each type, named for it; an output without columns that keeps the
/// key; a state of each kind; and timers.
fn manifest() -> Manifest {
    let fields = TYPES.map(|name| Field::new(name, name.parse().unwrap())).into();
    let main =
        OutputManifest { fields, keeps: Keeps::Nothing, changes: OutputChanges::Changelog, ..Default::default() };
    let side = OutputManifest { name: "side".into(), keeps: Keeps::Key, ..Default::default() };
    let kinds = [StateKind::Value, StateKind::Map, StateKind::Broadcast];
    let states = kinds.map(|kind| StateManifest { kind, ..Default::default() }).into();
    Manifest { outputs: vec![main, side], states, sets_timers: true, ..Default::default() }
}
