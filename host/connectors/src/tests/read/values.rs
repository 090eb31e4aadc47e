use wasmill_formats::DateOrder;
use wasmill_formats::value::BatchBuilder;

use super::*;

fn read(column: &SourceColumn, options: &ReadOptions, text: &str) -> String {
    let mut rows = BatchBuilder::new(std::slice::from_ref(column), options).unwrap();
    if let Err(why) = rows.columns[0].push_text(text.as_bytes()) {
        return format!("!{why}");
    }
    rows.end_row();
    render(&rows.finish().unwrap()).remove(0)
}

/// An expectation that starts with `!` gives words of the refusal.
#[track_caller]
fn assert_reads(column_type: &str, options: &ReadOptions, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let got = read(&columns(&format!("c:{column_type}"))[0], options, text);
        let fits =
            expected.strip_prefix('!').map_or(got == *expected, |words| got.starts_with('!') && got.contains(words));
        assert!(fits, "{text}: expected {expected}, got {got}");
    }
}

#[test]
fn integers_are_exact_or_refused() {
    let cases = [
        (" +007 ", "7"),
        ("12.0", "12"),
        ("1e3", "1000"),
        ("1200E-2", "12"),
        ("9007199254740993.0", "9007199254740993"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("\u{2212}5", "-5"),
        ("1\u{a0}234", "1234"),
        ("0e99999999999999999999", "0"),
        ("9223372036854775808", "!range"),
        ("1e99999999999999999999", "!range"),
        ("1.5", "!whole"),
        ("1.000", "!decimal-mark"),
        ("1,000", "!decimal-mark"),
        ("1 2", "!groups"),
        ("-", "!not a number"),
        ("1e", "!not a number"),
        ("5-", "!not a number"),
        ("NaN", "!not a number"),
    ];
    assert_reads("int64", &ReadOptions::default(), &cases);
}

#[test]
fn floats_never_overflow_and_decimals_are_never_rounded() {
    let options = ReadOptions::default();
    let floats = [("1.250", "1.25"), ("-Infinity", "-inf"), ("NaN", "NaN"), ("1e999", "!range"), ("1e-999", "!range")];
    assert_reads("float64", &options, &floats);
    let decimals =
        [("-1.5", "-1.50"), ("999.990", "999.99"), ("1e2", "100.00"), ("1.005", "!scale"), ("1000", "!range")];
    assert_reads("decimal(5,2)", &options, &decimals);
    let nines = "9".repeat(38);
    assert_reads("decimal(38,0)", &options, &[(&nines, &nines), ("1e38", "!range")]);
}

#[test]
fn the_decimal_mark_settles_commas_and_points() {
    let with = |mark| ReadOptions { decimal_mark: Some(mark), ..ReadOptions::default() };
    assert_reads("float64", &ReadOptions::default(), &[("12,5", "!decimal-mark"), ("1.234.567", "!decimal-mark")]);
    let comma =
        [("12,5", "12.5"), ("-1.234,5", "-1234.5"), ("1.000", "1000.0"), ("1.5", "!groups"), ("0.125", "!groups")];
    assert_reads("float64", &with(','), &comma);
    assert_reads("float64", &with('.'), &[("1,234.5", "1234.5"), ("12,5", "!groups"), ("1.234,5", "!groups")]);
}

#[test]
fn booleans_bytes_and_json_are_checked() {
    let options = ReadOptions::default();
    assert_reads("bool", &options, &[("TRUE", "true"), ("no", "false"), ("1", "true"), ("2", "!true or false")]);
    assert_reads("bytes", &options, &[("/wA=", "\\xff\\x00"), ("*", "!base64")]);
    assert_reads("json", &options, &[("[1, {}]", "[1, {}]"), ("[1", "!JSON"), ("NaN", "!JSON")]);
}

const HALF_PAST_NINE: &str = "@1706693400000000";

#[test]
fn the_usual_timestamp_spellings_agree() {
    let spellings = [
        "2024-01-31T09:30:00Z",
        "2024-01-31 09:30:00",
        "2024-01-31t09:30z",
        "2024-01-31T15:00:00+05:30",
        "2024-01-31T04:30:00.000-0500",
        "2024-01-31 10:30:00+01",
        "2024-01-31 09:30:00 UTC",
        "2024-01-31 09:30:00 +0000 UTC",
        "2024/1/31 9:30",
        "20240131T093000Z",
        "31 Jan 2024 09:30:00",
        "31/Jan/2024:09:30:00 +0000",
        "Wed, 31 Jan 2024 09:30:00 GMT",
        "January 31, 2024 9:30 AM",
    ];
    assert_reads("timestamp", &ReadOptions::default(), &spellings.map(|text| (text, HALF_PAST_NINE)));
}

#[test]
fn doubtful_timestamps_name_their_option() {
    let cases = [
        ("1970-01-02", "@86400000000"),
        ("1970-01-01 12:00 AM", "@0"),
        ("1969-12-31T23:59:59.9999999Z", "@-1"),
        ("+294247-01-10T04:00:54.775807Z", "@9223372036854775807"),
        ("+294247-01-10T04:00:54.775808Z", "!range"),
        ("2023-02-29", "!exists"),
        ("01/02/2024", "!date-order"),
        ("45322.5", "!`unit`"),
        ("2024-01-31 09:30 EST", "!pattern"),
        ("31/01/24", "!pattern"),
    ];
    assert_reads("timestamp", &ReadOptions::default(), &cases);
    assert_reads(
        "millis",
        &ReadOptions::default(),
        &[("1.5", "@1500"), ("-2", "@-2000"), ("9223372036854776", "!range")],
    );
    for (order, text) in [(DateOrder::DayFirst, "31.01.2024 10:30"), (DateOrder::MonthFirst, "1/31/2024 10:30")] {
        let options = ReadOptions { date_order: Some(order), utc_offset_seconds: 3600, ..ReadOptions::default() };
        assert_reads("timestamp", &options, &[(text, HALF_PAST_NINE), ("2024-01-31T09:30:00Z", HALF_PAST_NINE)]);
    }
}

#[test]
fn a_pattern_reads_an_unusual_spelling() {
    let options = ReadOptions::default();
    let with = |pattern: &str| SourceColumn { pattern: Some(pattern.to_owned()), ..columns("c:timestamp").remove(0) };
    assert_eq!(read(&with("%d|%m|%y %Hh%M %z"), &options, "31|01|24 10h30 +0100"), HALF_PAST_NINE);
    assert_eq!(read(&with("%Y%m%d"), &options, "19700102"), "@86400000000");
    assert_fault(BatchBuilder::new(&[with("%Q")], &options), FaultKind::Refused, "strftime");
}

#[test]
fn a_pattern_means_what_it_does_in_python() {
    let (options, column) = (ReadOptions::default(), columns("c:timestamp").remove(0));
    for (pattern, text, expected) in [
        ("%d.%m.%Y %H:%M:%S.%f", "29.07.2024 12:00:00.250", Some("2024-07-29T12:00:00.25")),
        ("%Y%m%d%H%M%S%f", "20240729120000123456", Some("2024-07-29T12:00:00.123456")),
        ("%F %T%.f", "2024-07-29 12:00:00.5", Some("2024-07-29T12:00:00.5")),
        ("%s.%f", "1.5", Some("1970-01-01T00:00:01.5")),
        ("%F %T.%f", "2024-07-29 12:00:00.", None),
        ("%d/%m/%Y", "29/07/24", None),
        ("%d/%m/%y", "29/07/4", None),
        ("%d/%m/%y", "29/07/68", Some("2068-07-29")),
        ("%d/%m/%y", "29/07/69", Some("1969-07-29")),
        ("%Y-%m", "2024-07", Some("2024-07-01")),
        ("%Y %j", "2024 60", Some("2024-02-29")),
        ("%G-%V-%u", "2024-01-2", Some("2024-01-02")),
        ("%b %d %I:%M", "JUL 9 12:30", Some("1900-07-09 00:30")),
        ("%FT%H%z", "2024-07-29t12Z", Some("2024-07-29 12:00")),
        ("%F %H %Z", "2024-07-29 12 GMT", Some("2024-07-29 12:00")),
        ("%F %H %Z%z", "2024-07-29 12 GMT+0100", Some("2024-07-29 11:00")),
        ("%F %H %Z", "2024-07-29 12 EST", None),
    ] {
        let got = read(&SourceColumn { pattern: Some(pattern.to_owned()), ..column.clone() }, &options, text);
        let refusal = || "!does not fit the column's `pattern`".to_owned();
        assert_eq!(got, expected.map_or_else(refusal, |time| read(&column, &options, time)), "{text}");
    }
}

#[test]
fn timestamps_agree_with_chrono() {
    let (mut random, column) = (fastrand::Rng::with_seed(1), columns("c:timestamp").remove(0));
    for round in 0..5000 {
        let micros = random.i64(-(1 << 62)..1 << 62) >> (round % 12);
        let text = chrono::DateTime::from_timestamp_micros(micros).unwrap().to_rfc3339();
        assert_eq!(read(&column, &ReadOptions::default(), &text), format!("@{micros}"), "{text}");
    }
}

#[test]
fn integers_of_every_length_end_at_any_other_byte() {
    let mut random = fastrand::Rng::with_seed(7);
    for next in (0..=255_u8).filter(|byte| !byte.is_ascii_digit()) {
        for digits in 1..=18 {
            let value = random.i64(1 - 10_i64.pow(digits)..10_i64.pow(digits));
            let spelled = value.to_string();
            let text = [spelled.as_bytes(), &[next], &random.u64(..).to_le_bytes()].concat();
            assert_eq!(wasmill_formats::value::number::leading_integer(&text), Some((value, spelled.len())));
        }
    }
}
