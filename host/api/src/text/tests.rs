use std::sync::Arc;

use arrow_array::{Array, BooleanArray, Decimal128Array, Float64Array, Int64Array, TimestampMicrosecondArray};
use chrono::{DateTime, SecondsFormat};

use super::*;

fn json_values(column_type: ColumnType, column: impl Array + 'static) -> Vec<String> {
    let column: ArrayRef = Arc::new(column);
    let cells = Cells::new(column_type, &column);
    let spell = |row| {
        let mut out = Vec::new();
        cells.push_json(row, &mut out);
        String::from_utf8(out).unwrap()
    };
    (0..column.len()).map(spell).collect()
}

#[test]
fn timestamps_agree_with_chrono() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let unit = [1, 1000, 1_000_000][random.usize(..3)];
        let micros =
            (random.i64(-8_000_000_000_000_000_000..8_000_000_000_000_000_000) >> random.u32(..16)) / unit * unit;
        let expected = DateTime::from_timestamp_micros(micros).unwrap().to_rfc3339_opts(SecondsFormat::AutoSi, true);
        assert_eq!(timestamp(micros), expected);
    }
}

#[test]
fn the_ends_of_time_have_a_spelling() {
    assert_eq!(
        json_values(ColumnType::Timestamp, TimestampMicrosecondArray::from(vec![i64::MIN, -1, 0, i64::MAX])),
        [
            r#""-290308-12-21T19:59:05.224192Z""#,
            r#""1969-12-31T23:59:59.999999Z""#,
            r#""1970-01-01T00:00:00Z""#,
            r#""+294247-01-10T04:00:54.775807Z""#
        ]
    );
}

#[test]
fn dates_are_spelled_as_the_start_of_a_timestamp_is() {
    assert_eq!(
        json_values(ColumnType::Date, arrow_array::Date32Array::from(vec![19_792, -1, i32::MIN, i32::MAX])),
        [r#""2024-03-10""#, r#""1969-12-31""#, r#""-5877641-06-23""#, r#""+5881580-07-11""#]
    );
}

#[test]
fn a_slice_of_lists_of_structs_is_json() {
    let item: ColumnType = r#"struct<"a b": int64, doc: json>"#.parse().unwrap();
    let fields: Vec<ArrayRef> =
        vec![Arc::new(Int64Array::from(vec![0, 1, 2])), Arc::new(StringArray::from(vec![None, Some("[\n1]"), None]))];
    let items = crate::Buffers::Struct(fields).into_column(item, Some(vec![true, true, false].into())).unwrap();
    let (list, offsets) = (ColumnType::list(item).unwrap(), arrow_buffer::OffsetBuffer::from_lengths([1, 2, 0, 0]));
    let lists = crate::Buffers::List(offsets, items).into_column(list, Some(vec![true, true, true, false].into()));
    assert_eq!(
        json_values(list, lists.unwrap().as_list::<i32>().slice(1, 3)),
        [r#"[{"a b":1,"doc":[1]},null]"#, "[]", "null"]
    );
}

#[test]
fn decimals_keep_every_digit() {
    let spell = |scale, values: &[i128]| {
        json_values(ColumnType::Decimal { precision: 38, scale }, Decimal128Array::from(values.to_vec()))
    };
    assert_eq!(spell(2, &[0, 5, -5, 50, -1234]), ["0.00", "0.05", "-0.05", "0.50", "-12.34"]);
    assert_eq!(spell(0, &[0, i128::MIN]), ["0", "-170141183460469231731687303715884105728"]);
    assert_eq!(spell(38, &[1]), ["0.00000000000000000000000000000000000001"]);
}

#[test]
fn floats_that_json_lacks_are_strings() {
    let floats = Float64Array::from(vec![1.0, -0.0, 1e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
    assert_eq!(
        json_values(ColumnType::Float64, floats),
        ["1.0", "-0.0", "1e300", r#""NaN""#, r#""Infinity""#, r#""-Infinity""#]
    );
}

#[test]
fn every_character_of_a_string_reads_back() {
    let text: String = ('\0'..='\u{200}').chain(['\u{2028}', '🦀']).collect();
    let spelled = json_values(ColumnType::String, StringArray::from(vec![text.clone()]));
    assert_eq!(serde_json::from_str::<String>(&spelled[0]).unwrap(), text);
}

#[test]
fn a_row_of_a_sliced_batch_is_one_line_with_nulls_written_out() {
    let schema = [
        Field::new("a\"b", ColumnType::Bool),
        Field::new("n", ColumnType::Int64),
        Field::new("raw", ColumnType::Bytes),
        Field::new("doc", ColumnType::Json),
    ];
    let columns: [ArrayRef; 4] = [
        Arc::new(BooleanArray::from(vec![Some(false), Some(true), None])),
        Arc::new(Int64Array::from(vec![None, Some(i64::MIN), None])),
        Arc::new(BinaryArray::from(vec![None, Some(&b"\xff\0"[..]), None])),
        Arc::new(StringArray::from(vec![None, Some("{\r\n \"k\": [1.50,\n\"\\n\"]}\n"), None])),
    ];
    let columns = columns.map(|column| column.slice(1, 2));
    assert_eq!(
        row_json(&schema, &columns, 0),
        r#"{"a\"b":true,"n":-9223372036854775808,"raw":"/wA=","doc":{ "k": [1.50,"\n"]}}"#
    );
    assert_eq!(row_json(&schema, &columns, 1), r#"{"a\"b":null,"n":null,"raw":null,"doc":null}"#);
    assert_eq!(row_json(&[], &[], 0), "{}");
}
