//! Each built-in aggregate on each type.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use fastrand::Rng;
use wasmill_api::guest::CallError;
use wasmill_api::text::row_json;
use wasmill_api::{ColumnType, Field, UTC, arrow_type};
use wasmill_plan::Function::*;
use wasmill_plan::{BuiltIn, Function};
use wasmill_state::{KeyGroups, Scope, Slots};

use super::{BuiltIns, Rows, Sets, Usage};

const CENTS: ColumnType = ColumnType::Decimal { precision: 38, scale: 2 };

/// The aggregates of a column. Its rows go `at_once` to each of two accumulators in turn, which are then merged.
fn results(
    column_type: ColumnType,
    column: &ArrayRef,
    functions: &[Function],
    (at_once, retracts): (usize, bool),
) -> Result<(Vec<Field>, Vec<ArrayRef>), CallError> {
    let spec = |&function: &Function| {
        let result = match function {
            Count | CountDistinct | ApproxCountDistinct => ColumnType::Int64,
            Avg | Stddev => ColumnType::Float64,
            _ => column_type,
        };
        BuiltIn { field: Field::new(format!("{function:?}"), result), function, column: Some(0) }
    };
    let (specs, scope) = (Vec::from_iter(functions.iter().map(spec)), Scope::keyed(KeyGroups::new(1), 0, 1));
    let usage = Usage { retracts, is_running: false, reach: 2 };
    let mut built_ins = BuiltIns::new(&specs, &[Field::new("value", column_type)], usage);
    let (mut sets, mut slots, mut known) =
        (Sets::new(&scope, super::Owner::Window, true), Slots::new(scope.hasher()), [vec![], vec![]]);
    slots.assign(&[], 1);
    for (call, first) in (0..column.len()).step_by(at_once).enumerate() {
        let (len, span) = (at_once.min(column.len() - first), call % 2);
        let (columns, times) = (&[column.slice(first, len)], &Vec::from_iter((first as i64..).take(len)));
        let rows =
            Rows { columns, cells: &vec![0; len], times, changes: None, keys: &slots.keys, homes: &[(0, span as i64)] };
        known[span] = built_ins.add(&rows, vec![&known[span]], &mut sets)?.value(0).into();
    }
    let merged =
        built_ins.merge(known.iter().map(Vec::as_slice).filter(|part| !part.is_empty()).collect(), &[0, 0], 1)?;
    let results = built_ins.results(vec![merged.value(0)], &[0], 1)?.columns;
    let fields: Vec<Field> = specs.into_iter().map(|spec| spec.field).collect();
    assert!(results.iter().zip(&fields).all(|(result, field)| *result.data_type() == arrow_type(field.column_type)));
    Ok((fields, results))
}

/// As JSON. They must be the same whether or not rows could be retracted.
fn aggregate(
    column_type: ColumnType,
    column: impl Array + 'static,
    functions: &[Function],
) -> Result<String, CallError> {
    let column: ArrayRef = Arc::new(column);
    let [plain, retracting] = [false, true].map(|retracts| {
        let (fields, results) = results(column_type, &column, functions, (1, retracts))?;
        Ok(row_json(&fields, &results, 0).trim_end().replace('"', ""))
    });
    assert_eq!(plain.as_ref().ok(), retracting.as_ref().ok());
    plain
}

fn of_floats(values: &[f64], function: Function, retracts: bool) -> f64 {
    let column: ArrayRef = Arc::new(Float64Array::from(values.to_vec()));
    let (_, results) =
        results(ColumnType::Float64, &column, &[function], (values.len().div_ceil(4), retracts)).unwrap();
    results[0].as_primitive::<Float64Type>().value(0)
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
        let result = BuiltIns::new(std::slice::from_ref(&count), &[], Usage::default()).results(vec![stored], &[0], 1);
        assert!(matches!(result, Err(CallError::Fatal(_))));
    }
}

#[test]
fn any_type_has_a_first_a_last_and_distinct_values_and_dates_have_an_order() {
    let any = [First, Last, CountDistinct, ApproxCountDistinct];
    let dates = Date32Array::from(vec![None, Some(0), Some(-1), Some(365), Some(0), None]);
    assert_eq!(
        aggregate(ColumnType::Date, dates, &[&any[..], &[Min, Max]].concat()).unwrap(),
        "{First:1970-01-01,Last:1970-01-01,CountDistinct:3,ApproxCountDistinct:3,Min:1969-12-31,Max:1971-01-01}"
    );
    let flags = aggregate(ColumnType::Bool, BooleanArray::from(vec![true, true, false]), &any).unwrap();
    assert_eq!(flags, "{First:true,Last:false,CountDistinct:2,ApproxCountDistinct:2}");
    let floats = Float64Array::from(vec![-0.0, f64::NAN, 0.0, -f64::NAN]);
    let floats = aggregate(ColumnType::Float64, floats, &any).unwrap();
    assert_eq!(floats, "{First:-0.0,Last:NaN,CountDistinct:2,ApproxCountDistinct:2}");
    let mut lists = ListBuilder::new(Int64Builder::new());
    lists.extend([Some(vec![Some(1), None]), Some(vec![]), Some(vec![Some(1), None]), Some(vec![Some(1)]), None]);
    let lists = aggregate(ColumnType::list(ColumnType::Int64).unwrap(), lists.finish(), &any).unwrap();
    assert_eq!(lists, "{First:[1,null],Last:[1],CountDistinct:3,ApproxCountDistinct:3}");
}

#[test]
fn a_standard_deviation_survives_a_large_mean_and_the_ends_of_the_range() {
    let of = |values: &[f64]| of_floats(values, Stddev, false);
    assert_eq!(of(&[1e15 + 4.0, 1e15 + 7.0, 1e15 + 13.0, 1e15 + 16.0]), 30f64.sqrt());
    assert_eq!(of(&[0.1; 7]), 0.0);
    assert_eq!([of(&[-1e308, 0.0, 1e308]), of(&[0.0, 5e-324, 1e-323])], [1e308, 5e-324]);
    assert!(of(&[1.0, f64::INFINITY]).is_nan());
    assert_eq!(aggregate(CENTS, cents(&[150, 350, 250]), &[Stddev]).unwrap(), "{Stddev:1.0}");
    assert_eq!(
        aggregate(ColumnType::Int64, Int64Array::from(vec![Some(1), None]), &[Stddev]).unwrap(),
        "{Stddev:null}"
    );
}

#[test]
fn a_float_sum_that_may_be_retracted_is_correctly_rounded() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..2000 {
        let first = f64::from_bits(rng.u64(..));
        // Neighbours in magnitude cancel and tie.
        let second = f64::from_bits(first.to_bits() ^ rng.u64(..) >> rng.u32(4..64) ^ rng.u64(..2) << 63);
        let noise = f64::from_bits(rng.u64(..));
        if [first, second, noise].iter().all(|value| value.is_finite()) {
            assert_eq!(of_floats(&[noise, first, second, -noise], Sum, true), first + second, "{first:e} + {second:e}");
        }
    }
    assert_eq!(of_floats(&[1.0, f64::EPSILON / 2.0, 1e-300], Sum, true), 1.0 + f64::EPSILON);
}

#[test]
fn an_approximate_count_has_its_stated_error_whatever_the_calls() {
    let estimate = |first: i64, distinct: i64, at_once| {
        let column: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..distinct * 3 / 2).map(|n| first + n % distinct)));
        let (_, results) = results(ColumnType::Int64, &column, &[ApproxCountDistinct], (at_once, false)).unwrap();
        results[0].as_primitive::<Int64Type>().value(0)
    };
    assert!([2, 10, 100, 300].into_iter().all(|distinct| estimate(0, distinct, 2) == distinct));
    let errors = Vec::from_iter((0..20).map(|trial| estimate(trial << 32, 20_000, 4096) as f64 / 20_000.0 - 1.0));
    let typical = (errors.iter().map(|error| error * error).sum::<f64>() / 20.0).sqrt();
    assert!(typical < 0.02 && errors.iter().all(|error| error.abs() < 0.05), "{errors:?}");
    assert_eq!(estimate(0, 5000, 7), estimate(0, 5000, 4096));
}

#[test]
fn an_approximate_percentile_is_within_a_hundredth_of_the_value_of_its_rank() {
    let rng = &mut Rng::with_seed(2);
    for (decades, retracts) in [(3.0, false), (3.0, true), (290.0, false), (290.0, true)] {
        let sign = |rng: &mut Rng| [0.0, -1.0, 1.0, 1.0][rng.usize(..4)];
        let values = Vec::from_iter((0..4001).map(|_| sign(rng) * 10f64.powf((rng.f64() * 2.0 - 1.0) * decades)));
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        for rank in [0, 125, 375, 500, 875, 1000] {
            let (found, wanted) =
                (of_floats(&values, ApproxPercentile(rank as f64 / 1000.0), retracts), sorted[rank * 4]);
            assert!((found - wanted).abs() <= wanted.abs() / 100.0, "{found} for {wanted}");
        }
    }
    for retracts in [false, true] {
        let odd = [f64::MAX, f64::MAX, f64::MIN, 5e-324, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN];
        let [least, most] = [0.0, 1.0].map(|share| of_floats(&odd, ApproxPercentile(share), retracts) / f64::MAX);
        assert!((-1.0..-0.99).contains(&least) && (0.99..=1.0).contains(&most));
    }
}
