//! What a Kafka source makes of messages in JSON, raw bytes and Debezium's events.

use serde_json::{Value, json};

use super::broker::{Broker, Message};
use super::source::job;
use crate::support::columns;

/// The rows and the errors of a job that reads these messages from one partition. A changelog's rows have `change`.
pub fn read(messages: Vec<Message>, keys: &str) -> (Vec<Value>, Vec<Value>) {
    read_beside(&[], messages, keys)
}

/// Likewise, with these files in the job's folder.
pub fn read_beside(files: &[(&str, &str)], messages: Vec<Message>, keys: &str) -> (Vec<Value>, Vec<Value>) {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.produce(&topic, messages);
    let errors = "[sink.errors]\ninput = 'in.errors'\ntype = 'file'\npath = 'errors'";
    let folder =
        job(broker, &format!("topic = '{topic}'\nend = 'latest'\nerrors-on-changelog = true\n{keys}\n{errors}"));
    files.iter().for_each(|(name, text)| folder.write(name, text));
    let rows = folder.call("run job.toml --set sink.out.change-column=change", 0).rows();
    let mut errors = folder.committed("errors");
    for error in &mut errors {
        let offset = error["location"].as_str().unwrap().strip_prefix(&format!("{topic}/0@")).unwrap();
        error["offset"] = offset.parse::<i64>().unwrap().into();
    }
    errors.sort_by_key(|error| error["offset"].as_i64());
    (rows, errors)
}

/// These columns of each row, in the order of the rows.
pub fn in_order(rows: &[Value], names: &[&str]) -> Value {
    rows.chunks(1).flat_map(|row| columns(row, names)).collect()
}

#[track_caller]
pub fn assert_errors(errors: &[Value], expected: &[(i64, &str)]) {
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, (offset, words)) in errors.iter().zip(expected) {
        assert!(error["offset"] == *offset && error["error"].as_str().unwrap().contains(words), "{error}");
    }
}

#[test]
fn every_part_of_a_message_can_be_a_column() {
    let headers = [("trace", Some(&b"1"[..])), ("none", None), ("trace", Some(b"2")), ("bin", Some(b"\xff"))];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.map(<[u8]>::to_vec))).to_vec();
    let messages = vec![
        Message { headers, ..Message::new(r#"{"a":{"n":1}}"#).keyed(r#"{"id":7}"#).at(1500) },
        Message::new("{\"a\":\n  {\"n\":\n 2}}\n").at(0),
    ];
    let keys = "columns.n = { type = 'int64', from = 'a.n' }
        columns.key = { type = 'string', from = '$key' }
        columns.id = { type = 'int64', from = '$key.id' }
        columns.whole = { type = 'json', from = '$value' }
        columns.headers = { type = 'json', from = '$headers' }
        columns.trace = { type = 'int64', from = '$headers.trace' }
        columns.at = { type = 'timestamp', from = '$timestamp' }
        columns.topic = { type = 'string', from = '$topic' }
        columns.partition = { type = 'int64', from = '$partition' }
        columns.offset = { type = 'int64', from = '$offset' }";
    let (rows, errors) = read(messages, keys);
    let headers = json!({"trace": "2", "none": null, "bin": {"base64": "/w=="}});
    assert_eq!(
        in_order(&rows, &["n", "key", "id", "whole", "headers", "trace", "at", "partition", "offset"]),
        json!([
            [1, r#"{"id":7}"#, 7, {"a": {"n": 1}}, headers, 2, "1970-01-01T00:00:01.500Z", 0, 0],
            [2, null, null, {"a": {"n": 2}}, {}, null, "1970-01-01T00:00:00Z", 0, 1],
        ])
    );
    assert!(errors.is_empty() && rows[0]["topic"].as_str().unwrap().starts_with("topic-"));
}

#[test]
fn a_bad_or_oversized_message_costs_only_itself() {
    let messages = vec![
        Message::new(r#"{"n":0}"#),
        Message::new(b"{\"n\":1\xff}"),
        Message::new(r#"{"n":"x"}"#),
        Message::new(format!(r#"{{"n":3,"pad":"{}"}}"#, " ".repeat(100))),
        Message::new(r#"{"n":4}"#).keyed("not json"),
        Message::tombstone("{}"),
        Message::new(""),
        Message::new(b"\0\0\0\0\x01\x02"),
        Message::new(b"\0\0\0\0\x01{\"n\":8}"),
    ];
    let keys = "max-record-size = 100\ncolumns = { n = 'int64', id = { type = 'int64', from = '$key.id' } }";
    let (rows, errors) = read(messages, keys);
    assert_eq!(in_order(&rows, &["n"]), json!([[0], [8]]));
    assert_errors(
        &errors,
        &[
            (1, "the value is not UTF-8 text"),
            (2, "column \"n\""),
            (3, "raise `max-record-size`"),
            (4, "the key is not a JSON object"),
            (5, "set `upsert = true`"),
            (6, "the value is not a JSON object"),
            (7, "if it is Avro"),
        ],
    );
    assert_eq!(errors[1]["raw"], "eyJuIjoieCJ9");
}

#[test]
fn a_bad_message_that_no_step_takes_fails_the_job_without_a_restart() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.produce(&topic, [Message::new(b"\xff")]);
    let printed = job(broker, &format!("topic = '{topic}'\ncolumns.n = 'int64'")).call("run job.toml", 1);
    assert!(!printed.says(&[&format!("{topic}/0@0")]).stderr.contains("restart"), "{}", printed.stderr);
}

#[test]
fn raw_tells_an_empty_value_from_a_tombstone() {
    let (rows, _) = read(vec![Message::new(b"\xff\n"), Message::new(""), Message::tombstone("k")], "format = 'raw'");
    assert_eq!(in_order(&rows, &["value"]), json!([["/wo="], [""], [null]]));
}

#[test]
fn a_tombstone_deletes_from_an_upsert_source() {
    let messages = vec![Message::new(r#"{"n":1}"#).keyed("a"), Message::new("?").keyed("b"), Message::tombstone("a")];
    let keys = "upsert = true\nprimary-key = 'id'\ncolumns = { id = { type = 'string', from = '$key' }, n = 'int64' }";
    let (rows, errors) = read(messages, keys);
    assert_eq!(in_order(&rows, &["change", "id", "n"]), json!([["update-after", "a", 1], ["delete", "a", null]]));
    assert_errors(&errors, &[(1, "not a JSON object")]);
}

#[test]
fn debezium_events_are_a_changelog_whose_halves_share_an_offset() {
    let event = |op: &str, before: Value, after: Value| {
        Message::new(json!({"schema": {}, "payload": {"op": op, "before": before, "after": after}}).to_string())
    };
    let messages = vec![
        event("c", json!(null), json!({"n": 1})),
        event("u", json!({"n": 1}), json!({"n": "x"})),
        event("u", json!({"n": 1}), json!({"n": 2})),
        event("d", json!({"n": 2}), json!(null)),
        Message::tombstone("k"),
    ];
    let keys = "format = 'debezium-json'\ncolumns = { offset = { type = 'int64', from = '$offset' }, n = 'int64' }";
    let (rows, errors) = read(messages, keys);
    assert_eq!(
        in_order(&rows, &["change", "n", "offset"]),
        json!([["insert", 1, 0], ["update-before", 1, 2], ["update-after", 2, 2], ["delete", 2, 3]])
    );
    assert_errors(&errors, &[(1, "column \"n\"")]);
}
