//! Between the host's types and the SDK's, which are generated from the same WIT.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ToByteSlice;
use wasmill_api::Fault;
use wasmill_api::guest::{Clocks, Keyed};
use wasmill_plan::InputDescription;
use wasmill_sandbox::encode::Encoded;
use wasmill_sandbox::{manifest, wire};
use wasmill_sdk::native as sdk;

/// Moves these fields of a value into a record of another type.
macro_rules! recast {
    ($record:path: $($field:ident),+) => {
        |value| {
            use $record as Record;
            Record { $($field: value.$field),+ }
        }
    };
}

pub fn inputs(inputs: &[InputDescription]) -> Vec<sdk::Input> {
    let fields = |fields: Vec<wire::types::Field>| fields.into_iter().map(recast!(sdk::Field: name, type_)).collect();
    let input = |input: wire::setup::Input| sdk::Input {
        name: input.name,
        fields: fields(input.fields),
        key: fields(input.key),
        traits: input.traits,
    };
    manifest::wire_inputs(inputs).into_iter().map(input).collect()
}

pub fn column(array: &dyn Array) -> Result<sdk::Column, Fault> {
    let encoded = Encoded::new(std::iter::once(array));
    Ok(encoded.lend(|columns| columns[0].iter().map(|buffer| buffer.to_vec()).collect()))
}

pub fn columns(arrays: &[ArrayRef]) -> Result<Vec<sdk::Column>, Fault> {
    arrays.iter().map(|array| column(array.as_ref())).collect()
}

pub fn keyed(keyed: &Keyed<'_>) -> Result<sdk::Keyed, Fault> {
    Ok(sdk::Keyed {
        count: keyed.count as u32,
        slots: keyed.slots.to_byte_slice().into(),
        keys: columns(keyed.keys)?,
        values: keyed.values.iter().map(|values| column(values)).collect::<Result<_, _>>()?,
    })
}

pub fn clocks(Clocks { watermark, now }: Clocks) -> sdk::Clocks {
    sdk::Clocks { watermark, now }
}

pub fn effects(sdk::Effects { outputs, values, maps, timers }: sdk::Effects) -> wire::Effects {
    wire::Effects {
        outputs: outputs
            .into_iter()
            .map(recast!(wire::Rows: output, count, parents, columns, times, changes))
            .collect(),
        values: values.into_iter().map(recast!(wire::ValueWrites: state, slots, values)).collect(),
        maps: maps.into_iter().map(recast!(wire::MapWrites: state, slots, keys, values)).collect(),
        timers: timers.map(recast!(wire::TimerWrites: slots, times, actions, tags)),
    }
}
