//! Each built-in aggregate on each type.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, StringArray, TimestampMicrosecondArray};
use wasmill_api::guest::CallError;
use wasmill_api::text::row_json;
use wasmill_api::{ColumnType, Field, UTC, arrow_type};
use wasmill_plan::Function::{Avg, Count, Max, Min, Sum};
use wasmill_plan::{BuiltIn, Function};

use crate::window::built_in::BuiltIns;

const CENTS: ColumnType = ColumnType::Decimal { precision: 38, scale: 2 };

/// The aggregates of a column as JSON. Its rows go one at a time to two accumulators, which are then merged.
fn aggregate(
    column_type: ColumnType,
    column: impl Array + 'static,
    functions: &[Function],
) -> Result<String, CallError> {
    let spec = |&function: &Function| {
        let result = match function {
            Count => ColumnType::Int64,
            Avg => ColumnType::Float64,
            _ => column_type,
        };
        BuiltIn { field: Field::new(format!("{function:?}"), result), function, column: Some(0) }
    };
    let specs: Vec<BuiltIn> = functions.iter().map(spec).collect();
    let mut built_ins = BuiltIns::new(&specs, &[Field::new("value", column_type)]);
    let (column, mut known): (ArrayRef, _) = (Arc::new(column), vec![Vec::new(); 2]);
    for row in 0..column.len() {
        let added = built_ins.add(&[column.slice(row, 1)], &[row as u32 % 2], vec![&known[0], &known[1]])?;
        known = added.iter().flatten().map(Vec::from).collect();
    }
    let merged = built_ins.merge(vec![&known[0], &known[1]], &[0, 0], 1)?;
    let results = built_ins.results(vec![merged.value(0)], &[0], 1)?;
    let fields: Vec<Field> = specs.into_iter().map(|spec| spec.field).collect();
    assert!(results.iter().zip(&fields).all(|(result, field)| *result.data_type() == arrow_type(field.column_type)));
    Ok(row_json(&fields, &results, 0).trim_end().replace('"', ""))
}

fn all_five(column_type: ColumnType, column: impl Array + 'static) -> String {
    aggregate(column_type, column, &[Count, Sum, Min, Max, Avg]).unwrap()
}

fn cents(values: &[i128]) -> Decimal128Array {
    Decimal128Array::from(values.to_vec()).with_data_type(arrow_type(CENTS))
}

#[test]
fn nulls_are_skipped_and_nothing_but_nulls_gives_null() {
    let of = |values: Vec<Option<i64>>| all_five(ColumnType::Int64, Int64Array::from(values));
    assert_eq!(of(vec![None, Some(4), Some(-1), None]), "{Count:2,Sum:3,Min:-1,Max:4,Avg:1.5}");
    assert_eq!(of(vec![None, None]), "{Count:0,Sum:null,Min:null,Max:null,Avg:null}");
    assert_eq!(of(vec![Some(2); 300]), "{Count:300,Sum:600,Min:2,Max:2,Avg:2.0}");
}

#[test]
fn nan_of_either_sign_is_the_greatest_float_and_spreads_to_sums() {
    let of = |values: [f64; 3]| all_five(ColumnType::Float64, Float64Array::from(values.to_vec()));
    assert_eq!(of([f64::NAN, 1.5, f64::INFINITY]), "{Count:3,Sum:NaN,Min:1.5,Max:NaN,Avg:NaN}");
    assert_eq!(of([1.5, -f64::NAN, -2.0]), "{Count:3,Sum:NaN,Min:-2.0,Max:NaN,Avg:NaN}");
    assert_eq!(of([0.0, -0.0, 1.5]), "{Count:3,Sum:1.5,Min:-0.0,Max:1.5,Avg:0.5}");
}

#[test]
fn decimal_sums_are_exact_and_fail_past_38_digits() {
    assert_eq!(all_five(CENTS, cents(&[110, -35])), "{Count:2,Sum:0.75,Min:-0.35,Max:1.10,Avg:0.375}");
    let most = 10i128.pow(38) - 1;
    assert_eq!(aggregate(CENTS, cents(&[most, -most, most, -most, 1]), &[Sum]).unwrap(), "{Sum:0.01}");
    let Err(CallError::Failed(failure)) = aggregate(CENTS, cents(&[most, 1]), &[Sum]) else { panic!("it wrapped") };
    assert!(failure.message.contains("`Sum` does not fit in decimal(38,2)"), "{}", failure.message);
    assert_eq!(aggregate(CENTS, cents(&[-most; 4]), &[Avg]), aggregate(CENTS, cents(&[-most]), &[Avg]));
}

#[test]
fn strings_and_timestamps_have_a_least_and_a_greatest() {
    let long = "é".repeat(100);
    let texts = StringArray::from(vec![Some("b"), None, Some(&long), Some(""), Some("z")]);
    assert_eq!(
        aggregate(ColumnType::String, texts, &[Min, Max, Count]).unwrap(),
        format!("{{Min:,Max:{long},Count:4}}")
    );
    let times = TimestampMicrosecondArray::from(vec![0, -1_000_000, 1_000_000]).with_timezone(UTC);
    let wanted = "{Min:1969-12-31T23:59:59Z,Max:1970-01-01T00:00:01Z}";
    assert_eq!(aggregate(ColumnType::Timestamp, times, &[Min, Max]).unwrap(), wanted);
}

#[test]
fn an_accumulator_of_other_aggregates_stops_the_job() {
    let count = BuiltIn { field: Field::new("rows", ColumnType::Int64), function: Count, column: None };
    for stored in [&[0x80][..], &[1, 2]] {
        let result = BuiltIns::new(std::slice::from_ref(&count), &[]).results(vec![stored], &[0], 1);
        assert!(matches!(result, Err(CallError::Fatal(_))));
    }
}
