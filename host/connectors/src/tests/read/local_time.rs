//! Dates, and times that state no offset.

use arrow_array::{Date32Array, TimestampMicrosecondArray, TimestampMillisecondArray};
use serde_json::json;
use wasmill_formats::DateOrder;

use super::avro::{long, record};
use super::*;

fn in_new_york(mut job: Job) -> Job {
    job.columns.iter_mut().for_each(|column| column.zone = "America/New_York".parse().ok());
    job
}

fn at(time: &str) -> String {
    format!("@{}", chrono::DateTime::parse_from_rfc3339(&format!("{time}:00Z")).unwrap().timestamp_micros())
}

#[test]
fn a_date_is_read_in_its_usual_spellings_and_never_cut() {
    let good =
        ["2024-03-10", "2024/3/10", "10.03.2024", "\"Mar 10, 2024\"", "2024-03-10 00:00:00", "2024-03-10T00:00:00Z"];
    let text = format!("day\n{}\n2024-03-10 09:30\n2023-02-29\n20240310\nsoon\n+9999999-01-01\n", good.join("\n"));
    let mut job = in_new_york(Job::with("a.csv", text, "day:date"));
    (job.file.options.date_order, job.file.options.utc_offset_seconds) = (Some(DateOrder::DayFirst), 3600);
    let output = job.read().unwrap();
    assert_eq!(output.rows, ["2024-03-10"; 6]);
    output.assert_rejects(&[
        ("a.csv:8", "declare the column as timestamp"),
        ("a.csv:9", "not a date that exists"),
        ("a.csv:10", "set the column's `unit`"),
        ("a.csv:11", "not a date such as"),
        ("a.csv:12", "range"),
    ]);
}

#[test]
fn a_date_takes_a_unit_or_a_pattern() {
    let mut job = Job::with("a.jsonl", r#"{"d":-1,"ms":86400000,"p":20240310}"#, "d:date ms:date p:date");
    (job.columns[0].unit, job.columns[1].unit) = (Some(TimeUnit::D), Some(TimeUnit::Ms));
    job.columns[2].pattern = Some("%Y%m%d".into());
    assert_eq!(in_new_york(job).rows(), ["1969-12-31|1970-01-02|2024-03-10"]);
}

#[test]
fn a_zone_is_for_text_without_an_offset() {
    let cases = [
        ("2024-01-15 12:00:00", "2024-01-15T17:00"),
        ("15 Jul 2024 12:00", "2024-07-15T16:00"),
        ("2024-07-15", "2024-07-15T04:00"),
        ("2024-07-15T12:00:00+01:00", "2024-07-15T11:00"),
        // The hour that is skipped, and the one that repeats.
        ("2024-03-10 02:30:00", "2024-03-10T07:30"),
        ("2024-11-03 01:30:00", "2024-11-03T05:30"),
    ];
    let text = format!("t\n{}\n", cases.map(|(text, _)| text).join("\n"));
    assert_eq!(in_new_york(Job::with("a.csv", text, "t:timestamp")).rows(), cases.map(|(_, utc)| at(utc)));

    let text = r#"{"p":"15.07.24 12","z":"2024-07-15 +0000","ms":0,"list":["2024-07-15 12:00"]}"#;
    let mut job = Job::with("a.jsonl", text, "p:timestamp z:timestamp ms:millis list:list<timestamp>");
    (job.columns[0].pattern, job.columns[1].pattern) = (Some("%d.%m.%y %H".into()), Some("%F %z".into()));
    let expected = format!(r#"{}|{}|@0|["2024-07-15T16:00:00Z"]"#, at("2024-07-15T16:00"), at("2024-07-15T00:00"));
    assert_eq!(in_new_york(job).rows(), [expected]);
}

#[test]
fn a_zone_is_for_stored_times_that_are_local() {
    let columns: [(_, ArrayRef); 4] = [
        ("local", Arc::new(TimestampMicrosecondArray::from(vec![0, 1]))),
        ("ms", Arc::new(TimestampMillisecondArray::from(vec![0, 0]))),
        ("utc", Arc::new(TimestampMicrosecondArray::from(vec![0, 0]).with_timezone("UTC"))),
        ("day", Arc::new(Date32Array::from(vec![0, 0]))),
    ];
    let declared = "local:timestamp ms:timestamp utc:timestamp day:timestamp d:date:day l:date:local j:json:day";
    let output = in_new_york(Job::with("a.parquet", super::parquet::file(columns), declared)).read().unwrap();
    let five = at("1970-01-01T05:00");
    assert_eq!(output.rows, [format!(r#"{five}|{five}|@0|{five}|1970-01-01|1970-01-01|"1970-01-01T00:00:00Z""#)]);
    output.assert_rejects(&[("a.parquet, row 2", "not a midnight")]);

    let logical = |name: &str| json!({"type": "long", "logicalType": name});
    let schema = record(&[("local", logical("local-timestamp-millis")), ("utc", logical("timestamp-millis"))]);
    let job = Job::with("a.avro", super::avro::file(&schema, &[long(0).repeat(2)]), "local:timestamp utc:timestamp");
    assert_eq!(in_new_york(job).rows(), [format!("{five}|@0")]);
}
