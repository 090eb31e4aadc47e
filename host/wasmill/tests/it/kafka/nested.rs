//! Dates, lists and structs in each part of a message.

use serde_json::{Value, json};

use super::avro::{avro_keys, framed, record};
use super::broker::{Broker, Message};
use super::formats::{assert_errors, in_order, read};
use super::registry::Registry;
use crate::support::{Folder, Printed};

const COLUMNS: &str = "columns = { day = 'date', lines = 'list<struct<sku: string, due: date>>' }";

fn row() -> Value {
    json!({"day": "1970-01-03", "lines": [{"sku": "a", "due": "1969-12-31"}]})
}

/// Runs a job that writes [`row`] to a topic.
#[track_caller]
fn write(topic: &str, keys: &str, status: i32) -> Printed {
    let folder = Folder::with_job(&format!(
        "source.in = {{ type = 'file', path = 'in.jsonl', {COLUMNS} }}
        [sink.out]\ninput = 'in'\ntype = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'\n{keys}",
        Broker::shared().address(),
    ));
    folder.write("in.jsonl", row().to_string());
    folder.call("run job.toml", status)
}

fn written(topic: &str) -> Message {
    let [message] = &Broker::shared().settled(topic)[..] else { panic!("not one message") };
    message.clone()
}

#[test]
fn keys_headers_and_whole_values_are_text_and_read_back() {
    let topic = Broker::shared().topic(1);
    write(&topic, "key = 'day'\nheaders = { lines = 'lines' }", 0);
    let message = written(&topic);
    assert_eq!((message.key.as_deref(), message.json()), (Some(&b"1970-01-03"[..]), row()));
    let visit =
        json!({"type": "struct", "fields": [{"field": "day", "type": "int32", "name": "io.debezium.time.Date"}]});
    let wrapped = Message::new(json!({"schema": visit, "payload": {"day": 1}}).to_string());
    let keys = "columns.key = { type = 'date', from = '$key' }
        columns.header = { type = 'list<struct<sku: string>>', from = '$headers.lines' }
        columns.whole = { type = 'struct<day: date>', from = '$value' }";
    let (rows, errors) = read(vec![message, Message::new(r#"{"day":"soon"}"#), wrapped], keys);
    assert_eq!(
        in_order(&rows, &["key", "header", "whole"]),
        json!([["1970-01-03", [{"sku": "a"}], {"day": "1970-01-03"}], [null, null, {"day": "1970-01-02"}]])
    );
    assert_errors(&errors, &[(1, "column \"whole.day\" (date)")]);
}

#[test]
fn java_reads_nested_avro_in_a_schema_of_our_own_and_so_do_we() {
    let (topic, registry) = (Broker::shared().topic(1), Registry::start());
    write(&topic, &avro_keys(&registry), 0);
    let schema: Value = serde_json::from_str(registry.state().schemas[0].1["schema"].as_str().unwrap()).unwrap();
    let line = json!({"wasmill.lines.Struct": {"sku": {"string": "a"}, "due": {"int": -1}}});
    let message = written(&topic);
    assert_eq!(message.value, Some(framed(1, &schema, json!({"day": {"int": 2}, "lines": {"array": [line]}}))));
    let (rows, _) = read(vec![message], &format!("{}\n{COLUMNS}", avro_keys(&registry)));
    assert_eq!(in_order(&rows, &["day", "lines"]), in_order(&[row()], &["day", "lines"]));
}

#[test]
fn lists_and_structs_fill_a_schema_that_the_registry_has_unless_a_part_has_no_place() {
    let (topic, registry) = (Broker::shared().topic(1), Registry::start());
    let date = json!({"type": "int", "logicalType": "date"});
    let schema = |sku: &str| {
        let fields = json!([{"name": "due", "type": date}, {"name": sku, "type": ["null", "string"]}]);
        let line = json!({"type": "record", "name": "Line", "fields": fields});
        record(&[("lines", json!({"type": "array", "items": line})), ("day", date.clone())])
    };
    let keys = format!("{}\nvalue-schema = 'latest'", avro_keys(&registry));
    registry.add(&format!("{topic}-value"), &schema("code"));
    write(&topic, &keys, 1).says(&["\"lines\" cannot hold list<struct<"]);
    let id = registry.add(&format!("{topic}-value"), &schema("sku"));
    write(&topic, &keys, 0);
    let expected = json!({"lines": [{"due": -1, "sku": {"string": "a"}}], "day": 2});
    assert_eq!(written(&topic).value, Some(framed(id, &schema("sku"), expected)));
}
