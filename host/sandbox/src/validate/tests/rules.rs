use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, BinaryArray, ListArray};
use arrow_buffer::ToByteSlice;
use fastrand::Rng;
use wasmill_api::Field;
use wasmill_api::guest::Effects;
use wasmill_plan::{Manifest, OutputChanges};

use super::properties::{buffers, valid};
use super::{CALL, manifest};
use crate::validate::{self, CallShape, Malformed};
use crate::wire;

/// The three things that `validate::effects` compares.
struct Case {
    raw: wire::Effects,
    manifest: Manifest,
    call: CallShape,
}

fn check(rows: usize, adjust: impl FnOnce(&mut Case)) -> Result<Effects, Malformed> {
    let mut case = Case { raw: valid(&mut Rng::with_seed(1), rows).0, manifest: manifest(), call: CALL };
    adjust(&mut case);
    validate::effects(case.raw, &case.manifest, case.call)
}

fn column(column_type: &str, column: wire::Column, rows: usize) -> Result<(), Malformed> {
    validate::columns(vec![column], &[Field::new("c", column_type.parse().unwrap())], rows).map(drop)
}

fn one_row(bytes: impl AsRef<[u8]>) -> wire::Column {
    buffers(&BinaryArray::from_iter_values([bytes]))
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Malformed>, words: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.contains(words), "{words:?} is not in {error:?}");
}

#[test]
fn effects_must_fit_the_manifest_and_the_call() {
    type Spoil = fn(&mut Case);
    let cases: [(Spoil, &str); 19] = [
        (|case| case.raw.outputs[1].output = 2, "names output 2, but the manifest declares 2"),
        (|case| case.raw.outputs[1].output = 0, "output 0 has two entries"),
        (|case| case.raw.values.push(case.raw.values[0].clone()), "state 0 has two entries"),
        (|case| case.raw.maps.push(case.raw.maps[0].clone()), "state 1 has two entries"),
        (|case| case.raw.outputs[0].columns.truncate(7), "7 columns, where the manifest declares 11"),
        (|case| case.raw.outputs[0].columns[1][1].truncate(8), "\"int64\": 8 bytes, where 2 values need 16"),
        (|case| case.raw.outputs[0].parents.clear(), "2 rows came from 3"),
        (|case| case.raw.outputs[0].parents[4] = 3, "parents: number 1 is 3"),
        (|case| case.raw.outputs[0].changes[1] = 4, "changes: number 1 is 4"),
        (|case| case.manifest.outputs[0].changes = OutputChanges::Inherited, "without the trait `changelog`"),
        (|case| case.manifest.outputs[0].changes = OutputChanges::InsertOnly, "without the trait `changelog`"),
        (|case| case.call.slots = 0, "output \"side\": it keeps the key, but the call has no keys"),
        (|case| case.raw.values[0].state = 1, "not of kind `value`"),
        (|case| case.raw.maps[0].state = 0, "not of kind `map` or `broadcast`"),
        (|case| case.raw.maps[0].state = 2, "only by rows of a broadcast input"),
        (|case| case.manifest.sets_timers = false, "lacks the trait `sets-timers`"),
        (|case| case.raw.timers.as_mut().unwrap().actions[0] = 4, "actions: number 0 is 4"),
        (|case| case.raw.timers.as_mut().unwrap().tags[0] = vec![1], "tags: 1 are null"),
        (|case| (case.call.timed, case.raw.timers.as_mut().unwrap().actions[1]) = (false, 0), "on event time"),
    ];
    for (spoil, words) in cases {
        assert_refused(check(2, spoil), words);
    }
    check(2, |case| (case.call.timed, case.raw.timers.as_mut().unwrap().actions) = (false, vec![1, 3])).unwrap();
}

#[test]
fn empty_entries_are_left_out() {
    let effects = check(0, |case| (case.raw.outputs[1].count, case.call.slots) = (0, 0)).unwrap();
    assert!(
        effects.outputs.is_empty() && effects.values.is_empty() && effects.maps.is_empty() && effects.timers.is_none()
    );
}

#[test]
fn text_is_utf8_in_every_row_and_not_just_as_a_whole() {
    assert_refused(column("string", one_row([0xc3]), 1), "not UTF-8");
    assert_refused(
        column("string", buffers(&BinaryArray::from_iter_values([[0xc3], [0xa9]])), 2),
        "row 1 starts inside",
    );
}

#[test]
fn json_is_one_value_of_bounded_depth() {
    let nested = |depth| "[".repeat(depth) + "1" + &"]".repeat(depth);
    for text in [&nested(200), " 1e400 ", "123456789012345678901234567890", r#""\ud83e\udd80""#] {
        column("json", one_row(text), 1).unwrap();
    }
    for text in [&nested(201), &nested(100_000), "", "1 2", "NaN", "{'a':1}", "[1,]", "\"\n\"", "01"] {
        assert_refused(column("json", one_row(text), 1), "not one JSON value");
    }
}

#[test]
fn a_decimal_keeps_to_its_precision_unless_it_is_null() {
    let decimal =
        |validity: &[u8], value: i128| column("decimal(3,1)", vec![validity.into(), value.to_le_bytes().into()], 1);
    decimal(&[], -999).unwrap();
    decimal(&[0], 1000).unwrap();
    for value in [1000, -1000, i128::MIN] {
        assert_refused(decimal(&[1], value), "more than 3 digits");
    }
}

#[test]
fn an_accepted_buffer_is_not_copied() {
    let column = one_row("some bytes");
    let data = column[2].as_ptr();
    let array = validate::binary(column, 1).unwrap();
    assert_eq!((array.value_data().as_ptr(), array.len()), (data, 1));
}

fn offsets(offsets: &[i32]) -> Vec<u8> {
    offsets.to_byte_slice().into()
}

#[test]
fn a_list_has_as_many_items_as_its_offsets_say() {
    let list = |ends: &[i32]| column("list<date>", vec![vec![], offsets(ends), vec![], vec![0; 12]], 2);
    list(&[0, 3, 3]).unwrap();
    assert_refused(list(&[0, 3]), "offsets: 8 bytes, where 3 values need 12");
    assert_refused(list(&[1, 3, 3]), "offsets run from 1");
    assert_refused(list(&[0, 4, 3]), "offsets go backwards");
    assert_refused(list(&[0, 0, -1]), "offsets go backwards");
    assert_refused(list(&[0, 1, 2]), "items: 12 bytes, where 2 values need 8");
    assert_refused(column("list<date>", vec![vec![]; 5], 0), "5 buffers, where its type has 4");
}

#[test]
fn items_that_are_only_claimed_are_refused() {
    let buffers = vec![vec![], offsets(&[0, i32::MAX]), vec![], vec![], vec![], vec![]];
    let refusal = "items: field \"a\": field \"b\": 0 bytes, where 2147483647 bits need";
    assert_refused(column("list<struct<a: struct<b: bool>>>", buffers, 1), refusal);
}

#[test]
fn values_within_lists_and_structs_follow_the_rules_of_columns() {
    let too_long = vec![vec![], 1000_i128.to_le_bytes().into()];
    for (field, buffers, words) in [
        ("string", one_row([0xc3]), "not UTF-8"),
        ("json", one_row(""), "not one JSON value"),
        ("decimal(3,1)", too_long, "more than 3 digits"),
    ] {
        let with = |validity: u8| [vec![vec![], offsets(&[0, 1]), vec![validity]], buffers.clone()].concat();
        let column_type = format!("list<struct<a: {field}>>");
        assert_refused(column(&column_type, with(1), 1), words);
        // Under a null struct the field is null, and only text must still be text.
        assert_eq!(column(&column_type, with(0), 1).is_ok(), field != "string");
    }
}

#[test]
fn a_slice_of_lists_shows_nothing_of_the_items_around_it() {
    let lists = [vec![Some(7), None], vec![Some(1)], vec![], vec![Some(2), Some(3)], vec![None]];
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists.map(Some));
    let expected = vec![vec![], offsets(&[0, 1, 1, 3]), vec![], [1_i64, 2, 3].to_byte_slice().into()];
    assert_eq!(buffers(&lists.slice(1, 3)), expected);
    let back = validate::columns(vec![expected], &[Field::new("c", "list<int64>".parse().unwrap())], 3).unwrap();
    assert_eq!(back[0].as_list(), &lists.slice(1, 3));
}
