//! Avro in messages and in files, against Java's implementation. Records are in Avro's own JSON encoding.

use serde_json::{Value, json};

use super::broker::{Broker, Message};
use super::formats::{assert_errors, in_order, read};
use super::registry::{LOGIN, Registry};
use super::source::{NUMBERS, job, numbers, stop, wait_for_rows};
use crate::support::{Folder, Process};

pub fn record(fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, of)| json!({"name": name, "type": of})).collect();
    json!({"type": "record", "name": "R", "fields": fields})
}

/// One record as Java encodes it, in Confluent's framing.
pub fn framed(id: u32, schema: &Value, record: Value) -> Vec<u8> {
    let text = Broker::shared().ask(json!({"do": "avro-encode", "schema": schema, "record": record}));
    [0].into_iter().chain(id.to_be_bytes()).chain(text.as_str().unwrap().chars().map(|byte| byte as u8)).collect()
}

pub fn avro_keys(registry: &Registry) -> String {
    format!("format = 'avro'\nschema-registry = '{}'", registry.url)
}

#[test]
fn schemas_evolve_within_a_topic_and_each_is_fetched_once() {
    let registry = Registry::start();
    let old = record(&[("n", json!("int")), ("gone", json!("string"))]);
    let place =
        json!({"type": "record", "name": "Place", "namespace": "geo", "fields": [{"name": "city", "type": "string"}]});
    let new = |place: &Value| record(&[("place", json!(["null", place])), ("n", json!("long"))]);
    let (key_id, old_id) = (registry.add("key", &json!("long")), registry.add("value", &old));
    registry.add("geo", &place);
    let references = json!([{"name": "geo.Place", "subject": "geo", "version": 1}]);
    let new_id =
        registry.store("value", json!({"schema": new(&json!("geo.Place")).to_string(), "references": references}));
    let key = |id: i64| framed(key_id, &json!("long"), json!(id));
    let messages = vec![
        Message::new(framed(old_id, &old, json!({"n": 1, "gone": "x"}))).keyed(key(7)),
        Message::new(framed(new_id, &new(&place), json!({"n": 1_i64 << 40, "place": {"geo.Place": {"city": "Oslo"}}})))
            .keyed(key(9)),
        Message::tombstone(key(7)),
        Message::new(framed(old_id, &old, json!({"n": -3, "gone": ""}))).keyed(key(8)),
    ];
    let keys = "upsert = true\nprimary-key = 'id'\ncolumns.id = { type = 'int64', from = '$key.value' }
        columns.n = 'int64'\ncolumns.city = { type = 'string', from = 'place.city' }";
    let (rows, errors) = read(messages, &format!("{}\n{keys}", avro_keys(&registry)));
    assert_errors(&errors, &[]);
    assert_eq!(
        in_order(&rows, &["change", "id", "n", "city"]),
        json!([
            ["update-after", 7, 1, null],
            ["update-after", 9, 1_i64 << 40, "Oslo"],
            ["delete", 7, null, null],
            ["update-after", 8, -3, null],
        ])
    );
    assert_eq!(registry.state().requests.len(), 4);
}

#[test]
fn a_message_that_is_not_good_avro_costs_only_itself() {
    let registry = Registry::start();
    let (text, flag) = (record(&[("n", json!("string"))]), record(&[("n", json!("boolean"))]));
    let nulls = record(&[("n", json!("long")), ("many", json!({"type": "array", "items": "null"}))]);
    for schema in [&text, &flag, &nulls, &json!({"type": "unheard-of"})] {
        registry.add("value", schema);
    }
    registry.store("value", json!({"schema": "syntax = \"proto3\";", "schemaType": "PROTOBUF"}));
    let good = |n: &str| framed(1, &text, json!({"n": n}));
    let values = [
        good("0"),
        good("x"),
        good("22")[..7].to_vec(),
        [good("3"), vec![0]].concat(),
        b"\0\0\0\0\x01\x02\xff".to_vec(),
        framed(2, &flag, json!({"n": true})),
        b"\0\0\0\0\x03\x02\xfe\xff\xff\xff\x0f\0".to_vec(),
        b"\0\0\0\0\x04".to_vec(),
        b"\0\0\0\0\x05".to_vec(),
        b"\0\0\0\0\x63".to_vec(),
        br#"{"n":10}"#.to_vec(),
        good("11"),
    ];
    let keys =
        format!("{}\ncolumns = {{ n = 'int64', at = {{ type = 'int64', from = '$offset' }} }}", avro_keys(&registry));
    let (rows, errors) = read(values.map(Message::new).to_vec(), &keys);
    assert_eq!(in_order(&rows, &["n", "at"]), json!([[0, 0], [11, 11]]));
    assert_errors(
        &errors,
        &[
            (1, "column \"n\""),
            (2, "ends before its schema does"),
            (3, "goes on after its schema has ended"),
            (4, "not UTF-8"),
            (5, "declare it as bool"),
            (6, "would decode to more than"),
            (7, "\"unheard-of\" is not defined"),
            (8, "\"PROTOBUF\", not Avro"),
            (9, "has no schema 99"),
            (10, "the value is not Avro in Confluent's framing"),
        ],
    );
    assert_eq!(errors[0]["raw"], "AAAAAAECeA==");
}

#[test]
fn an_outage_of_the_registry_is_waited_for_and_a_wrong_login_is_not() {
    let (broker, registry) = (Broker::shared(), Registry::start());
    let (topic, schema) = (broker.topic(1), record(&[("n", json!("long"))]));
    broker.produce(&topic, [Message::new(framed(registry.add("value", &schema), &schema, json!({"n": 5})))]);
    let login = format!("{{ url = '{}', user = 'ann', password.secret = 'PASSWORD' }}", registry.url);
    let folder = job(
        broker,
        &format!("topic = '{topic}'\ngroup = '{topic}'\nformat = 'avro'\nschema-registry = {login}\n{NUMBERS}"),
    );
    let start =
        |password| Process::start(folder.command("run job.toml --set restart.attempts=0").env("PASSWORD", password));
    registry.state().wanted.push(("authorization", LOGIN.into()));
    let refused = start("shut-sesame").finish(1);
    assert!(!refused.says(&["401", "check the login"]).stderr.contains("sesame"));

    registry.state().is_down = true;
    let mut run = start("open-sesame");
    run.wait_until("the reason", |run| run.printed().stderr.contains("500 Internal Server Error; trying again"));
    run.wait_until("a checkpoint", |_| broker.group_offsets(&topic)[format!("{topic}-0")]["offset"] == 0);
    registry.state().is_down = false;
    wait_for_rows(&mut run, 1);
    assert_eq!(numbers(&stop(run).rows()), [5]);
}

#[test]
fn files_of_java_are_read_in_every_codec() {
    let schema = record(&[
        ("n", json!("long")),
        ("day", json!({"type": "int", "logicalType": "date"})),
        (
            "price",
            json!({"type": "fixed", "name": "P", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2}),
        ),
        ("tags", json!({"type": "map", "values": ["null", "float"]})),
    ]);
    let row = |n: i64| json!({"n": n, "day": 1, "price": "\u{fb}\u{2e}", "tags": {"a": {"float": 0.5}, "b": null}});
    let folder = Folder::new();
    for (codec, first) in ["null", "deflate", "snappy", "zstandard"].into_iter().zip((0..).step_by(100)) {
        let (records, path): (Vec<_>, _) =
            ((first..first + 100).map(row).collect(), folder.path(&format!("{codec}.avro")));
        Broker::shared()
            .ask(json!({"do": "avro-write", "schema": schema, "records": records, "codec": codec, "path": path}));
    }
    let source = folder.call("schema snappy.avro", 0).stdout;
    folder.write(
        "job.toml",
        format!(
            "sink.out = {{ input = 'in', type = 'stdout' }}\n[source.in]\ntype = 'file'\npath = '*.avro'\n{source}"
        ),
    );
    let rows = folder.call("run job.toml", 0).rows();
    assert_eq!(numbers(&rows), (0..400).collect::<Vec<_>>());
    assert_eq!(in_order(&rows[..1], &["day", "price", "tags"]), json!([["1970-01-02", -12.34, {"a": 0.5, "b": null}]]));
}

pub const EVERY_COLUMN: &str = "columns = { n = 'int64', b = 'bool', f = 'float64', d = 'decimal(6,2)', t = 'timestamp', \
                                s = 'string', y = 'bytes', j = 'json' }";

/// A row with every type, and the same as Java reads it from wasmill's Avro.
pub fn every_value(n: i64) -> (Value, Value) {
    if n % 2 == 1 {
        let nulls =
            json!({"n": {"long": n}, "b": null, "f": null, "d": null, "t": null, "s": null, "y": null, "j": null});
        return (json!({"n": n}), nulls);
    }
    let row = json!({"n": n, "b": true, "f": 0.5, "d": -12.34, "t": "1970-01-01T00:00:01.000002Z", "s": "é", "y": "/wA=", "j": [1]});
    let record = json!({
        "n": {"long": n}, "b": {"boolean": true}, "f": {"double": 0.5}, "d": {"bytes": "\u{fb}\u{2e}"},
        "t": {"long": 1_000_002}, "s": {"string": "é"}, "y": {"bytes": "\u{ff}\0"}, "j": {"string": "[1]"},
    });
    (row, record)
}

#[test]
fn java_reads_the_files_of_a_sink_that_was_killed_while_they_grew() {
    let (rows, expected): (Vec<Value>, Vec<Value>) = (0..300).map(every_value).unzip();
    for compression in ["none", "gzip", "zstd"] {
        let folder = Folder::with_job(&format!(
            "checkpoints.interval = '50ms'
            source.in = {{ type = 'file', path = 'in.jsonl', {EVERY_COLUMN} }}
            sink.out = {{ input = 'in', type = 'file', path = 'out', format = 'avro', compression = '{compression}', roll.age = '1h' }}
            sink.seen = {{ input = 'in', type = 'file', path = 'seen' }}"
        ));
        folder.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        let mut run = folder.start("run job.toml --set source.in.rate=100");
        run.wait_until("some checkpoints", |_| folder.committed("seen").len() >= 20);
        drop(run);
        folder.call("run job.toml", 0);
        let mut records = Vec::new();
        for entry in std::fs::read_dir(folder.path("out")).unwrap().map(Result::unwrap) {
            let read = Broker::shared().ask(json!({"do": "avro-read", "path": entry.path()}));
            assert_eq!(read["schema"]["fields"][4]["type"][1]["logicalType"], "timestamp-micros");
            assert_eq!(
                read["codec"],
                compression.replace("none", "null").replace("gzip", "deflate").replace("zstd", "zstandard")
            );
            records.extend(read["records"].as_array().unwrap().clone());
        }
        records.sort_by_key(|record| record["n"]["long"].as_i64());
        assert_eq!(records, expected);
    }
}

#[test]
fn java_reads_the_keys_and_values_of_a_sink_whose_schemas_are_registered_once() {
    let (broker, registry) = (Broker::shared(), Registry::start());
    let (topic, (rows, expected)): (_, (Vec<Value>, Vec<Value>)) = (broker.topic(1), (0..4).map(every_value).unzip());
    let folder = Folder::with_job(&format!(
        "source.in = {{ type = 'file', path = 'in.jsonl', {EVERY_COLUMN} }}
        [sink.out]\ninput = 'in'\ntype = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'\nkey = 'n'\nkey-format = 'avro'\n{}",
        broker.address(),
        avro_keys(&registry),
    ));
    folder.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    registry.state().is_down = true;
    let mut run = folder.start("run job.toml --set restart.attempts=1000 --set restart.max-delay=200ms");
    run.wait_until("the reason", |run| run.printed().stderr.contains("500 Internal Server Error"));
    registry.state().is_down = false;
    run.finish(0);

    let decode = |side: &str, bytes: &Option<Vec<u8>>| {
        let [0, 0, 0, 0, id, record @ ..] = &bytes.as_ref().unwrap()[..] else { panic!("{bytes:?}") };
        let (subject, entry) = registry.state().schemas[usize::from(*id) - 1].clone();
        assert_eq!(subject, format!("{topic}-{side}"));
        let schema: Value = serde_json::from_str(entry["schema"].as_str().unwrap()).unwrap();
        let bytes: String = record.iter().map(|&byte| char::from(byte)).collect();
        broker.ask(json!({"do": "avro-decode", "schema": schema, "bytes": bytes}))
    };
    let read: Vec<_> =
        broker.settled(&topic).iter().map(|it| (decode("key", &it.key), decode("value", &it.value))).collect();
    assert_eq!(read, expected.into_iter().map(|record| (json!({"n": record["n"]}), record)).collect::<Vec<_>>());

    registry.state().is_strict = true;
    folder.call("run job.toml --fresh", 0);
    folder.call("run job.toml --fresh --set sink.out.drop=j", 1).says(&[&format!("\"{topic}-value\""), "incompatible"]);
    assert_eq!(registry.state().schemas.len(), 2);
}
