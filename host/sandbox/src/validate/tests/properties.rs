use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use arrow_buffer::{OffsetBuffer, ToByteSlice};
use fastrand::Rng;
use wasmill_api::{Buffers, ColumnType, arrow_type};

use super::sound::assert_sound;
use super::{CALL, manifest};
use crate::encode::Encoded;
use crate::{validate, wire};

/// A slice, at some offset, of a longer array.
pub fn array(rng: &mut Rng, column_type: ColumnType, rows: usize) -> ArrayRef {
    let (before, nullable) = (rng.usize(..12), rng.bool());
    let numbers: Vec<_> =
        (0..before + rows + 3).map(|_| (!nullable || rng.bool()).then(|| rng.i64(-9999..=9999))).collect();
    fn each<T>(numbers: &[Option<i64>], value: fn(i64) -> T) -> impl Iterator<Item = Option<T>> {
        numbers.iter().map(move |number| number.map(value))
    }
    let word = |n: i64| ["", "a", "é", "日本", "🦀 x"][n.rem_euclid(5) as usize];
    let nulls = Some(numbers.iter().map(Option::is_some).collect());
    let array: ArrayRef = match column_type {
        ColumnType::Bool => Arc::new(BooleanArray::from_iter(each(&numbers, |n| n > 0))),
        ColumnType::Int64 => Arc::new(Int64Array::from(numbers)),
        ColumnType::Float64 => Arc::new(Float64Array::from_iter(each(&numbers, |n| n as f64))),
        ColumnType::Timestamp => Arc::new(TimestampMicrosecondArray::from(numbers).with_timezone("UTC")),
        ColumnType::Decimal { .. } => {
            Arc::new(Decimal128Array::from_iter(each(&numbers, i128::from)).with_data_type(arrow_type(column_type)))
        }
        ColumnType::String => Arc::new(StringArray::from_iter(each(&numbers, word))),
        ColumnType::Bytes => Arc::new(BinaryArray::from_iter(each(&numbers, i64::to_be_bytes))),
        ColumnType::Json => Arc::new(StringArray::from_iter(each(&numbers, |n| format!(r#"{{"é":[{n},null]}}"#)))),
        ColumnType::Date => Arc::new(Date32Array::from_iter(each(&numbers, |n| n as i32 * 200_000))),
        ColumnType::List(item) => {
            // Null lists have items too.
            let offsets = OffsetBuffer::from_lengths(numbers.iter().map(|_| rng.usize(..4)));
            let items = self::array(rng, *item, offsets[numbers.len()] as usize + 2);
            Buffers::List(offsets, items).into_column(column_type, nulls).unwrap()
        }
        ColumnType::Struct(fields) => {
            let fields = fields.iter().map(|field| self::array(rng, field.column_type, numbers.len()));
            Buffers::Struct(fields.collect()).into_column(column_type, nulls).unwrap()
        }
    };
    array.slice(before, rows)
}

/// The buffers that a guest would be given, and could hand back.
pub fn buffers(array: &dyn Array) -> wire::Column {
    let encoded = Encoded::new([array].into_iter());
    encoded.lend(|columns| columns[0].iter().map(|buffer| buffer.to_vec()).collect())
}

/// Valid effects of every kind, with `count` of each, and the main output's columns.
pub fn valid(rng: &mut Rng, count: usize) -> (wire::Effects, Vec<ArrayRef>) {
    let arrays: Vec<_> =
        manifest().outputs[0].fields.iter().map(|field| array(rng, field.column_type, count)).collect();
    let below = |rng: &mut Rng, bound| (0..count).flat_map(|_| rng.u32(..bound as u32).to_le_bytes()).collect();
    let bytes = |rng: &mut Rng| buffers(&array(rng, ColumnType::Bytes, count));
    let codes = |rng: &mut Rng| (0..count).map(|_| rng.u8(..4)).collect();
    let times = (0..count as i64).collect::<Vec<_>>().to_byte_slice().to_vec();
    let columns = arrays.iter().map(|array| buffers(array)).collect();
    let parents = below(rng, CALL.parents);
    let main =
        wire::Rows { output: 0, count: count as u32, parents, columns, times: times.clone(), changes: codes(rng) };
    let side = wire::Rows { output: 1, count: 3, parents: vec![], columns: vec![], times: vec![], changes: vec![] };
    let tags = buffers(&BinaryArray::from_iter_values(vec![b"tag"; count]));
    let effects = wire::Effects {
        outputs: vec![main, side],
        values: vec![wire::ValueWrites { state: 0, slots: below(rng, CALL.slots), values: bytes(rng) }],
        maps: vec![wire::MapWrites { state: 1, slots: below(rng, CALL.slots), keys: bytes(rng), values: bytes(rng) }],
        timers: Some(wire::TimerWrites { slots: below(rng, CALL.slots), times, actions: codes(rng), tags }),
    };
    (effects, arrays)
}

fn damage(rng: &mut Rng, raw: &mut wire::Effects) {
    let (mut numbers, mut buffers, mut columns) = (Vec::new(), Vec::new(), Vec::new());
    for rows in &mut raw.outputs {
        numbers.extend([&mut rows.output, &mut rows.count]);
        buffers.extend([&mut rows.parents, &mut rows.times, &mut rows.changes]);
        columns.extend(&mut rows.columns);
    }
    let (values, maps, timers) = (&mut raw.values[0], &mut raw.maps[0], raw.timers.as_mut().unwrap());
    numbers.extend([&mut values.state, &mut maps.state]);
    buffers.extend([&mut values.slots, &mut maps.slots, &mut timers.slots, &mut timers.times, &mut timers.actions]);
    columns.extend([&mut values.values, &mut maps.keys, &mut maps.values, &mut timers.tags]);
    match rng.u8(..10) {
        0 => *rng.choice(numbers).unwrap() = rng.choice([0, 1, 2, 3, 1 << 31, u32::MAX]).unwrap(),
        1 => rng.choice(columns).unwrap().resize(rng.usize(..5), Vec::new()),
        how => {
            buffers.extend(columns.into_iter().flatten());
            let buffer = rng.choice(buffers).unwrap();
            let at = rng.usize(..=buffer.len());
            match (how, buffer.get_mut(at)) {
                (2, _) => buffer.truncate(at),
                (3, _) | (_, None) => buffer.resize(buffer.len() + rng.choice([1, 4, 8]).unwrap(), 0),
                (4, Some(byte)) => *byte = rng.u8(..),
                (5, Some(byte)) => *byte = byte.wrapping_sub(1),
                (_, Some(byte)) => *byte ^= 1 << rng.u8(..8),
            }
        }
    }
}

#[test]
fn valid_output_comes_through_unchanged() {
    for seed in 0..300 {
        let (raw, arrays) = valid(&mut Rng::with_seed(seed), 1 + seed as usize % 140);
        let effects =
            validate::effects(raw.clone(), &manifest(), CALL).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_sound(&effects);
        assert_eq!(effects.outputs[0].columns, arrays, "seed {seed}");
        assert_eq!(effects.outputs[0].parents.as_ref().unwrap().to_byte_slice(), raw.outputs[0].parents, "seed {seed}");
        assert_eq!(buffers(&effects.values[0].values), raw.values[0].values, "seed {seed}");
        assert_eq!(buffers(&effects.maps[0].keys), raw.maps[0].keys, "seed {seed}");
    }
}

#[test]
fn damaged_output_is_refused_or_still_sound() {
    const SEEDS: u64 = 10_000;
    let mut accepted = 0;
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (mut raw, _) = valid(&mut rng, seed as usize % 12);
        (0..rng.usize(1..=2)).for_each(|_| damage(&mut rng, &mut raw));
        let outcome =
            std::panic::catch_unwind(|| validate::effects(raw, &manifest(), CALL).inspect(assert_sound).is_ok());
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!((SEEDS / 20..SEEDS / 2).contains(&accepted), "both outcomes must be common, but {accepted} were accepted");
}
