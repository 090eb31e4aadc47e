//! Gives a join's late rows the columns of `STEP.late`.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, new_null_array};
use wasmill_api::{Batch, Fault, arrow_type, change};
use wasmill_plan::Port;

use crate::context::late::{Missed, dispose_with};
use crate::context::{Context, Sources};

/// Gives late rows of one side to their readers, drops them, or fails.
pub(super) fn set_aside(side: usize, batch: Batch, cx: &mut Context) -> Result<(), Fault> {
    let (step, time) = (cx.step.clone(), batch.times.as_ref().map_or(i64::MIN, |times| times[0]));
    let (own, other) = (&step.inputs[side], &step.inputs[1 - side]);
    let missed = Missed {
        input: side,
        time,
        closed: time,
        what: &format!("the join has gone on without it on its {}", own.name),
        part: "time",
    };
    dispose_with(&batch, missed, cx, |cx| {
        let nulls = other.schema.iter().map(|field| new_null_array(&arrow_type(field.column_type), batch.rows));
        let (nulls, keys) = (Vec::from_iter(nulls), batch.project(&own.key).columns);
        let mut sides = [&nulls[..]; 2];
        sides[side] = &batch.columns;
        let changes = (0..batch.rows).map(|row| change::NAMES[usize::from(batch.change(row))]);
        let made =
            [StringArray::from_iter_values(repeat_n(&own.name, batch.rows)), StringArray::from_iter_values(changes)];
        let made = made.map(|column| Arc::new(column) as ArrayRef);
        let sources = Sources { sides: &sides, keys: &keys, made: &made, ..Sources::default() };
        cx.emit(Port::Late, batch.rows, sources, batch.times.clone(), None)
    })
}
