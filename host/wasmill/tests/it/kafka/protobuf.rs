//! Protobuf in messages, whose bytes are spelled out by hand. The format's own tests compare it with a library.

use serde_json::{Value, json};

use super::broker::{Broker, Message};
use super::formats::{assert_errors, in_order, read, read_beside};
use super::registry::Registry;
use super::source::job;
use crate::support::Folder;

const ORDER: &str = r#"syntax = "proto3";
package shop;
import "shop/item.proto";
import "google/protobuf/timestamp.proto";
message Key { int64 id = 1; }
message Event { message Other {} message Order { int32 id = 1; repeated Item items = 2; google.protobuf.Timestamp at = 3; } }
"#;
const ITEM: &str = "syntax = 'proto3'; package shop; message Item { string sku = 1; }";
pub const FILES: [(&str, &str); 2] = [("protos/shop/order.proto", ORDER), ("protos/shop/item.proto", ITEM)];
pub const PROTO: &str = "format = 'protobuf'\nproto = 'protos/shop/order.proto'\nmessage = 'Order'";
/// The order 7, of one item `a`, at the first second.
const SEVEN: &[u8] = b"\x08\x07\x12\x03\x0a\x01a\x1a\x02\x08\x01";
/// The message indexes of an order, which are 1 and 1.
const INDEXES: &[u8] = b"\x04\x02\x02";

fn framed(id: u32, indexes: &[u8], message: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], indexes, message].concat()
}

fn store(registry: &Registry, subject: &str, text: &str, references: Value) -> u32 {
    registry.store(subject, json!({"schema": text, "schemaType": "PROTOBUF", "references": references}))
}

fn store_order(registry: &Registry, subject: &str) -> u32 {
    store(registry, "items", ITEM, json!([]));
    store(registry, subject, ORDER, json!([{"name": "shop/item.proto", "subject": "items", "version": 1}]))
}

fn registry_keys(registry: &Registry) -> String {
    format!("format = 'protobuf'\nschema-registry = '{}'", registry.url)
}

/// A job that writes these rows to a topic, and those that it cannot to the folder `errors`.
fn writer(topic: &str, columns: &str, rows: &[Value], keys: &str) -> Folder {
    let folder = Folder::with_job(&format!(
        "parallelism = 1\nsource.rows = {{ type = 'file', path = 'in.jsonl', columns = {{ {columns} }} }}
        sink.errors = {{ input = 'out.errors', type = 'file', path = 'errors' }}
        [sink.out]\ninput = 'rows'\ntype = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'\n{keys}",
        Broker::shared().address()
    ));
    folder.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    FILES.iter().for_each(|(name, text)| folder.write(name, text));
    folder
}

const COLUMNS: &str = "id = 'int64', items = 'list<struct<sku: string>>', at = 'timestamp'";

fn seven() -> Value {
    json!({"id": 7, "items": [{"sku": "a"}], "at": "1970-01-01T00:00:01Z"})
}

#[test]
fn a_proto_file_gives_the_columns_and_a_bad_message_costs_only_itself() {
    let values =
        [SEVEN.to_vec(), Vec::new(), SEVEN[..5].to_vec(), framed(9, INDEXES, SEVEN), framed(9, b"\0", b"\x08\x01")];
    let (rows, errors) = read_beside(&FILES, values.map(Message::new).to_vec(), PROTO);
    let seven = json!([7, [{"sku": "a"}], "1970-01-01T00:00:01Z"]);
    assert_eq!(in_order(&rows, &["id", "items", "at"]), json!([seven, [0, [], null], seven]));
    assert_errors(
        &errors,
        &[(2, "the value, a Protobuf message shop.Event.Order, ends within"), (4, "message indexes [0]")],
    );
}

#[test]
fn keys_and_whole_messages_are_columns_too() {
    let messages = vec![
        Message::new(SEVEN).keyed(b"\x08\x07"),
        Message::tombstone(b"\x08\x07"),
        Message::new(SEVEN).keyed(b"\x08"),
    ];
    let keys =
        "key-message = 'Key'\nupsert = true\nprimary-key = 'id'\ncolumns.id = { type = 'int64', from = '$key.id' }
        columns.key = { type = 'int64', from = '$key' }\ncolumns.whole = { type = 'json', from = '$value' }";
    let (rows, errors) = read_beside(&FILES, messages, &format!("{PROTO}\n{keys}"));
    let expected = json!([["update-after", 7, 7, seven()], ["delete", 7, 7, null]]);
    assert_eq!(in_order(&rows, &["change", "id", "key", "whole"]), expected);
    assert_errors(&errors, &[(2, "the key, a Protobuf message shop.Key")]);
}

#[test]
fn a_registry_gives_each_message_its_own_type() {
    let registry = Registry::start();
    let order = store_order(&registry, "value");
    let other =
        store(&registry, "value", "message Order { optional string note = 1; optional sint64 id = 2; }", json!([]));
    let (avro, broken) = (registry.add("value", &json!("long")), store(&registry, "value", "message {", json!([])));
    let in_header = vec![("__value_schema_id".to_owned(), Some(framed(order, INDEXES, b"")))];
    let messages = vec![
        Message::new(framed(order, INDEXES, SEVEN)).keyed("plain"),
        Message::new(framed(other, b"\0", b"\x0a\x01x\x10\x03")).keyed(framed(order, b"\0", b"\x08\x05")),
        Message::new(framed(order, b"\x02\x00", b"\x08\x05")),
        Message { headers: in_header, ..Message::new(SEVEN) },
        Message::new(framed(order, b"\x02\x08", SEVEN)),
        Message::new(framed(avro, b"\0", b"")),
        Message::new(framed(broken, b"\0", b"")),
        Message::new(SEVEN),
    ];
    let keys =
        format!("{}\ncolumns = {{ {COLUMNS}, key = {{ type = 'string', from = '$key' }} }}", registry_keys(&registry));
    let (rows, errors) = read(messages.clone(), &keys);
    let items = json!([{"sku": "a"}]);
    assert_eq!(
        in_order(&rows, &["id", "items", "key"]),
        json!([[7, items, "plain"], [-2, null, "5"], [5, null, null], [7, items, null]])
    );
    let unreadable =
        [(4, "indexes [4], which schema 2 lacks"), (5, "\"AVRO\", not Protobuf"), (6, "schema 5 cannot be read")];
    assert_errors(&errors, &[&unreadable[..], &[(7, "not Protobuf in Confluent's framing")]].concat());

    // Beside a file, the registry only says which message each is.
    let (rows, errors) = read_beside(&FILES, messages, &format!("{PROTO}\nschema-registry = '{}'", registry.url));
    assert_eq!(in_order(&rows, &["id"]), json!([[7], [7], [7]]));
    assert_errors(
        &errors,
        &[&[(1, "is a \"Order\", not a \"shop.Event.Order\""), (2, "shop.Key")], &unreadable[..]].concat(),
    );
}

#[test]
fn a_sink_writes_a_proto_file_and_refuses_a_row_alone() {
    let (broker, rows) = (Broker::shared(), [seven(), json!({"id": 1_i64 << 40}), json!({}), json!({"id": 0})]);
    let topic = broker.topic(1);
    let folder = writer(&topic, COLUMNS, &rows, &format!("{PROTO}\nkey = 'id'\nkey-message = 'shop.Key'"));
    folder.call("run job.toml", 0);
    let written: Vec<_> = broker.settled(&topic).into_iter().map(|it| (it.key.unwrap(), it.value.unwrap())).collect();
    assert_eq!(written, [(b"\x08\x07".to_vec(), SEVEN.to_vec()), (Vec::new(), Vec::new())]);
    let errors = in_order(&folder.committed("errors"), &["error"]).to_string();
    assert!(errors.contains("of int32") && errors.contains("cannot hold a null"), "{errors}");
}

#[test]
fn a_sink_registers_its_file_and_imports_once_or_takes_a_schema_that_is_there() {
    let (broker, registry) = (Broker::shared(), Registry::start());
    let topic = broker.topic(1);
    for _ in 0..2 {
        writer(&topic, COLUMNS, &[seven()], &format!("{PROTO}\nschema-registry = '{}'", registry.url))
            .call("run job.toml", 0);
    }
    let schemas = registry.state().schemas.clone();
    assert_eq!(
        Vec::from_iter(schemas.iter().map(|(subject, _)| subject)),
        ["shop/item.proto", &format!("{topic}-value")]
    );
    let references = json!([{"name": "shop/item.proto", "subject": "shop/item.proto", "version": 1}]);
    assert_eq!(schemas[1].1, json!({"schema": ORDER, "schemaType": "PROTOBUF", "references": references}));

    let id = store_order(&registry, "orders");
    let keys = format!("{}\nvalue-schema.subject = 'orders'", registry_keys(&registry));
    writer(&topic, COLUMNS, &[seven()], &keys)
        .call("run job.toml", 1)
        .says(&["cannot write in schema 4", "shop.Key has no field"]);
    writer(&topic, COLUMNS, &[seven()], &format!("{keys}\nmessage = 'Order'")).call("run job.toml", 0);
    let values: Vec<_> = broker.settled(&topic).into_iter().map(|it| it.value.unwrap()).collect();
    assert_eq!(values, [2, 2, id].map(|id| framed(id, INDEXES, SEVEN)));
}

#[test]
fn a_sink_derives_a_schema_whose_numbers_outlast_a_change_of_columns() {
    let (broker, registry) = (Broker::shared(), Registry::start());
    let (topic, keys) = (broker.topic(1), format!("{}\nkey = ['n', 'price']", registry_keys(&registry)));
    let columns = "n = 'int64', price = 'decimal(6,2)'";
    let row = json!({"gone": 1, "n": 2, "price": -0.25, "day": "2024-02-29"});
    for more in ["gone = 'int64'", "day = 'date'", "day = 'date'"] {
        writer(&topic, &format!("{more}, {columns}"), std::slice::from_ref(&row), &keys).call("run job.toml", 0);
    }
    let schemas = registry.state().schemas.clone();
    let latest = schemas[2].1["schema"].as_str().unwrap();
    assert!(
        schemas.len() == 3 && ["day = 4;", "n = 2;", "reserved 1;"].iter().all(|it| latest.contains(it)),
        "{schemas:?}"
    );
    let columns = format!("columns = {{ {columns}, day = 'date', key = {{ type = 'json', from = '$key' }} }}");
    let (rows, errors) = read(broker.settled(&topic), &format!("{}\n{columns}", registry_keys(&registry)));
    let expected =
        [None, Some("2024-02-29"), Some("2024-02-29")].map(|day| json!([2, -0.25, day, {"n": 2, "price": -0.25}]));
    assert_eq!((in_order(&rows, &["n", "price", "day", "key"]), errors), (json!(expected), Vec::new()));
}

#[test]
fn check_refuses_what_cannot_work_and_schema_prints_the_columns() {
    let source = |keys: &str| {
        let folder = job(Broker::shared(), &format!("topic = 'orders'\n{keys}"));
        FILES.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    };
    for (keys, words) in [
        (format!("{PROTO}\ncolumns.idd = 'int64'"), "shop.Event.Order has no field \"idd\"; the nearest is \"id\""),
        (format!("{PROTO}\ncolumns.items = 'string'"), "declare it as list<struct<sku: string>>"),
        (PROTO.replace("message = 'Order'", ""), "`message` must name one"),
        (PROTO.replace("order.proto", "gone.proto"), "gone.proto"),
        ("format = 'protobuf'\ncolumns.id = 'int64'".into(), "name a `.proto` file"),
        ("proto = 'a.proto'\ncolumns.id = 'int64'".into(), "without `protobuf`"),
    ] {
        source(&keys).call("check job.toml", 2).says(&[words]);
    }
    for (keys, words) in [
        (format!("{PROTO}\nkey = 'at'\nkey-message = 'Key'"), "shop.Key has no field \"at\""),
        (format!("{PROTO}\nkey = 'id'\nkey-format = 'protobuf'"), "`key-message`"),
        (format!("{PROTO}\nvalue-schema = 'latest'"), "beside a `.proto` file"),
    ] {
        writer("orders", COLUMNS, &[seven()], &keys).call("check job.toml", 2).says(&[words]);
    }
    let printed = source(PROTO).call("schema protos/shop/order.proto --message Order", 0).stdout;
    assert!(
        printed.contains("message = \"shop.Event.Order\"") && printed.contains("columns.at = \"timestamp\""),
        "{printed}"
    );
    source(&printed).call("check job.toml", 0);

    // Its files are found beside the job file, wherever the command runs.
    let elsewhere = source(PROTO);
    Folder::new().call(&format!("check {}", elsewhere.path("job.toml").display()), 0);
}
