//! Debezium's events, with its default settings, give the right table. Most are real ones, from Postgres.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::avro::framed;
use super::broker::{Broker, Message};
use super::formats::{assert_errors, in_order, read};
use super::registry::Registry;
use super::source::{job, stop, wait_for_rows};
use crate::compatibility::release;
use crate::support::{Folder, checkout, json_lines};

const COLUMNS: &str = "primary-key = 'id'
    columns = { id = 'int64', item = 'string', units = 'int64', price = 'decimal(10,2)', weight = 'float64', day = 'timestamp', \
    seen = 'timestamp', seen_ms = 'timestamp', at = 'timestamp', notes = 'string', photo = 'bytes', extra = 'json', tags = 'json', \
    codes = 'json', op = { type = 'string', from = '$op' }, logged = { type = 'timestamp', from = '$source.ts_ms' } }
    event-time.column = 'at'";

/// Each has its `key` and `value`.
fn events() -> Vec<Value> {
    json_lines(&std::fs::read_to_string(checkout("host/wasmill/tests/fixtures/debezium/postgres.jsonl")).unwrap())
}

/// Each change, as the README beside the events makes them.
#[track_caller]
fn assert_changes(rows: &[Value]) {
    let bolt = |units: i64, op: &str| {
        json!({
            "id": 1, "item": "bolt", "units": units, "price": 19.99, "weight": 1.5, "day": "2024-01-31T00:00:00Z",
            "seen": "2024-01-31T09:30:00.123456Z", "seen_ms": "2024-01-31T09:30:00.123Z", "at": "2024-01-31T08:30:00Z", "op": op,
        })
    };
    let nut = |units: i64, op: &str| {
        json!({
            "id": 2, "item": "nut", "units": units, "price": -26588.24, "weight": -0.001, "day": "1969-12-31T00:00:00Z",
            "at": "2024-02-01T00:00:00Z", "notes": "n".repeat(2100), "photo": "q6ur".repeat(700), "extra": {"k": "v".repeat(2100)},
            "tags": ["t".repeat(2100)], "codes": vec![7; 530], "op": op,
        })
    };
    let life = |first: Value, second: Value| {
        [("insert", first.clone()), ("update-before", first), ("update-after", second.clone()), ("delete", second)]
    };
    let washer = json!({"id": 3, "item": "washer", "units": 30, "at": "2024-02-02T00:00:00Z", "op": "c"});
    let expected =
        [&life(bolt(10, "r"), bolt(0, "u"))[..], &life(nut(20, "c"), nut(19, "u")), &[("insert", washer)]].concat();
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| row["id"].as_i64());
    assert_eq!(rows.len(), expected.len());
    for (mut row, (change, expected)) in rows.into_iter().zip(expected) {
        let fields = row.as_object_mut().unwrap();
        fields.retain(|_, value| !value.is_null());
        assert!(fields.remove("change").unwrap() == change && fields.remove("logged").unwrap().as_str() > Some("2027"));
        assert_eq!(row, expected);
    }
}

#[track_caller]
fn assert_read_from_topic(messages: Vec<Message>, keys: &str) {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.produce(&topic, messages);
    assert_read(&job(broker, &format!("topic = '{topic}'\nend = 'latest'\n{keys}\n{COLUMNS}")));
}

#[track_caller]
fn assert_read(folder: &Folder) {
    let run = "run job.toml --set sink.out.change-column=change --set source.in.event-time.max-future=off";
    folder.call(run, 1).says(&["left out the value of `notes`", "REPLICA IDENTITY FULL", "\"in.errors\""]);
    let errors = "--set source.in.errors-on-changelog=true --set sink.bad={input='in.errors',type='file',path='bad'}";
    assert_changes(&folder.call(&format!("{run} --fresh {errors}"), 0).rows());
    // The event that gives row 2 another key has none of its large values.
    let [error] = &folder.committed("bad")[..] else { panic!() };
    assert_eq!(json_lines(error["record"].as_str().unwrap())[0]["id"], 4);
}

fn file_job(keys: &str) -> Folder {
    Folder::with_job(&format!(
        "parallelism = 2\nsink.out = {{ input = 'in', type = 'stdout' }}\n[source.in]\ntype = 'file'\npath = 'in'\n{keys}"
    ))
}

fn lines(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

fn message(event: &Value, spell: impl Fn(&Value) -> Vec<u8>) -> Message {
    let [key, value] = ["key", "value"].map(|side| Some(&event[side]).filter(|it| !it.is_null()).map(&spell));
    Message { key, value, ..Message::default() }
}

#[test]
fn json_from_a_file_and_a_topic() {
    let folder = file_job(&format!("format = 'debezium-json'\n{COLUMNS}"));
    folder.write("in", lines(events().into_iter().map(|event| event["value"].clone())));
    assert_read(&folder);
    let proposed = folder.call("schema in --format debezium-json --json", 0).json()["columns"].take();
    let types = ["price", "weight", "day", "seen", "extra", "photo"].map(|column| proposed[column].as_str().unwrap());
    assert_eq!(types, ["decimal(10,2)", "string", "date", "timestamp", "json", "bytes"]);
    let messages = events().iter().map(|event| message(event, |side| side.to_string().into())).collect();
    assert_read_from_topic(messages, "format = 'debezium-json'");
}

#[test]
fn a_list_that_an_update_leaves_out_is_the_stored_one() {
    let columns =
        COLUMNS.replace("tags = 'json'", "tags = 'list<string>'").replace("codes = 'json'", "codes = 'list<int64>'");
    let folder = file_job(&format!("format = 'debezium-json'\n{columns}"));
    folder.write("in", lines(events().into_iter().map(|event| event["value"].clone())));
    assert_read(&folder);
}

/// A schema of Connect's as Confluent's converter gives it in Avro. `defined` has the records' names so far.
fn avro_schema(schema: &Value, defined: &mut Vec<Value>) -> Value {
    let mut avro = match schema["type"].as_str().unwrap() {
        "struct" if defined.contains(&schema["name"]) => schema["name"].clone(),
        "struct" => {
            defined.push(schema["name"].clone());
            let field = |field: &Value| json!({"name": field["field"], "type": avro_schema(field, defined)});
            json!({"type": "record", "name": schema["name"], "fields": Vec::from_iter(schema["fields"].as_array().unwrap().iter().map(field))})
        }
        "array" => json!({"type": "array", "items": avro_schema(&schema["items"], defined)}),
        plain => json!({"type": plain.replace("int32", "int").replace("int64", "long")}),
    };
    if avro.is_object() && schema["name"].is_string() {
        avro["connect.name"] = schema["name"].clone();
        if let Some(scale) = schema["parameters"]["scale"].as_str() {
            (avro["logicalType"], avro["precision"], avro["scale"]) =
                (json!("decimal"), json!(10), json!(scale.parse::<u8>().unwrap()));
        }
    }
    if schema["optional"] == true { json!(["null", avro]) } else { avro }
}

/// A value of such a schema in Avro's own JSON.
fn avro_value(schema: &Value, value: &Value) -> Value {
    let (branch, avro) = match schema["type"].as_str().unwrap() {
        _ if value.is_null() => return Value::Null,
        "struct" => {
            let field = |field: &Value| {
                (
                    field["field"].as_str().unwrap().to_owned(),
                    avro_value(field, &value[field["field"].as_str().unwrap()]),
                )
            };
            (
                schema["name"].as_str().unwrap().to_owned(),
                schema["fields"].as_array().unwrap().iter().map(field).collect(),
            )
        }
        "array" => {
            ("array".into(), value.as_array().unwrap().iter().map(|item| avro_value(&schema["items"], item)).collect())
        }
        "bytes" => {
            let bytes = openssl::base64::decode_block(value.as_str().unwrap()).unwrap();
            ("bytes".into(), bytes.into_iter().map(char::from).collect::<String>().into())
        }
        plain => (plain.replace("int32", "int").replace("int64", "long"), value.clone()),
    };
    if schema["optional"] == true { json!({branch: avro}) } else { avro }
}

#[test]
fn avro_from_a_file_and_a_topic() {
    let in_avro =
        |side: &Value| (avro_schema(&side["schema"], &mut Vec::new()), avro_value(&side["schema"], &side["payload"]));
    let folder = file_job(&format!("format = 'debezium-avro'\n{COLUMNS}"));
    let (schemas, records): (Vec<_>, Vec<_>) =
        events().iter().map(|it| &it["value"]).filter(|it| !it.is_null()).map(in_avro).unzip();
    Broker::shared().ask(json!({"do": "avro-write", "schema": schemas[0], "records": records, "codec": "null", "path": folder.path("in")}));
    assert_read(&folder);
    assert_eq!(folder.call("schema in --format debezium-avro --json", 0).json()["columns"]["day"], "date");

    let registry = Registry::start();
    let spell = |side: &Value| {
        let (schema, record) = in_avro(side);
        framed(registry.add("any", &schema), &schema, record)
    };
    let mut messages: Vec<Message> = events().iter().map(|event| message(event, spell)).collect();
    // Compaction has taken the delete of row 2, and left its tombstone.
    messages.remove(3);
    assert_read_from_topic(messages, &format!("format = 'debezium-avro'\nschema-registry = '{}'", registry.url));
}

#[test]
fn a_tombstone_deletes_unless_it_follows_its_delete() {
    let events = events();
    let [bolt, nut, delete_nut, bury_nut, bury_bolt] =
        [0, 1, 3, 4, 8].map(|index| message(&events[index], |side| side.to_string().into()));
    for upsert in ["", "upsert = true"] {
        let messages = [&bolt, &nut, &delete_nut, &bury_nut, &bury_bolt].map(Message::clone).into();
        let (rows, errors) = read(
            messages,
            &format!("format = 'debezium-json'\nprimary-key = 'id'\ncolumns.id = 'int64'\nparallelism = 1\n{upsert}"),
        );
        assert_eq!(
            in_order(&rows, &["change", "id"]),
            json!([["insert", 1], ["insert", 2], ["delete", 2], ["delete", 1]])
        );
        assert_errors(&errors, &[]);
    }
}

#[test]
fn what_cannot_give_the_right_table_is_refused() {
    let broker = Broker::shared();
    let topic = broker.topic(2);
    broker.produce(&topic, [message(&events()[9], |side| side.to_string().into())]);
    let keys = "format = 'debezium-json'\nprimary-key = 'id'\ncolumns = { id = 'int64', notes = 'string' }";
    let run = "run job.toml --set sink.out.change-column=change";
    job(broker, &format!("topic = '{topic}'\n{keys}")).call(run, 1).says(&["a truncate", "other partitions"]);
    for (event, upsert, words) in [
        (events()[2]["value"].clone(), "upsert = true", "left out the unchanged value of \"notes\""),
        (events()[9]["value"].clone(), "upsert = false", "a truncate; give the source a `primary-key`"),
        (events()[9]["value"].clone(), "parallelism = 2", "a truncate, which has no place"),
        (json!({"op": "c", "after": {"ID": 1}}), "", "the primary key, column `id`, is null"),
    ] {
        let folder = file_job(&format!("{keys}\n{upsert}"));
        folder.write("in", lines([event]));
        folder.call(run, 1).says(&[words]);
    }
}

/// Applies changes, each of which must fit the table so far.
#[track_caller]
pub fn apply(table: &mut BTreeMap<i64, Value>, changes: Vec<Value>) {
    for row in changes {
        let (id, units) = (row["id"].as_i64().unwrap(), row["units"].clone());
        match row["change"].as_str().unwrap() {
            "insert" | "update-after" => assert_eq!(table.insert(id, units), None),
            _ => assert_eq!(table.remove(&id), Some(units)),
        }
    }
}

/// Repeated snapshots and deletes, updates without a before-image, and truncates; and the table that they leave.
pub fn random_events(count: usize) -> (Vec<Value>, BTreeMap<i64, Value>) {
    let (mut random, mut table) = (fastrand::Rng::with_seed(3), BTreeMap::new());
    let event = |number: usize| {
        let (id, units) = (random.i64(0..count as i64), json!(random.i64(0..100)));
        match random.choice(["r", "r", "c", "u", "d"]).unwrap() {
            _ if number % (count / 3) == count / 6 => {
                table.clear();
                json!({"op": "t"})
            }
            "d" => {
                table.remove(&id);
                json!({"op": "d", "before": {"id": id, "units": 0}})
            }
            op => {
                table.insert(id, units.clone());
                json!({"op": op, "after": {"id": id, "units": units}})
            }
        }
    };
    ((0..count).map(event).collect(), table)
}

pub const UNITS: &str = "format = 'debezium-json'\nprimary-key = 'id'\ncolumns = { id = 'int64', units = 'int64' }";

#[test]
fn truncates_and_repeats_keep_the_table_right_through_a_kill_in_memory_and_on_disk() {
    let (events, expected) = random_events(60_000);
    for more in ["--set checkpoints.mode=unaligned", "--set state={backend='disk',memory='1MiB'}"] {
        let folder = file_job(UNITS);
        for (number, part) in events.chunks(7000).enumerate() {
            folder.write(&format!("in/{number}"), lines(part.to_vec()));
        }
        let run = format!(
            "run job.toml --set sink.out={{input='in',type='file',path='out',change-column='change'}} --set checkpoints.interval=50ms {more}"
        );
        let mut killed = folder.start(&format!("{run} --set source.in.rate=20000"));
        killed.wait_until("a truncate", |_| folder.committed("out").len() > 20_000);
        drop(killed);
        folder.call(&run, 0);
        // Files sort by subtask and then by time, and each key has one subtask.
        let mut table = BTreeMap::new();
        apply(&mut table, folder.committed("out"));
        assert!(table == expected && table.len() > 1000, "{more}");
    }
}

#[test]
fn files_are_read_in_the_order_of_their_numbers() {
    for names in [["9", "10", "100"], ["09", "0a", "10"], ["day=9/2", "day=9/10", "day=10/1"]] {
        let folder = file_job(UNITS);
        for (units, name) in names.iter().enumerate() {
            folder.write(&format!("in/{name}"), lines([json!({"op": "u", "after": {"id": 1, "units": units}})]));
        }
        let rows = folder.call("run job.toml --set sink.out.change-column=change", 0).rows();
        assert_eq!(in_order(&rows, &["units"]), json!([[0], [0], [1], [1], [2]]), "{names:?}");
    }
}

#[test]
fn stored_rows_are_read_by_name_as_columns_come_and_go() {
    let keys = "format = 'debezium-json'\nprimary-key = 'id'\nwatch = '50ms'";
    let folder = file_job(keys);
    let event = |op: &str, id: i64, n: i64| json!({"op": op, "after": {"id": id, "a": n, "b": n}});
    let run = |number: usize, columns: &str, events: Vec<Value>, count: usize| {
        folder.write(&format!("in/{number}"), lines(events));
        let sets =
            format!("--set parallelism=1 --set sink.out.change-column=change --set source.in.columns={{{columns}}}");
        let mut run = folder.start(&format!("run job.toml {sets}"));
        wait_for_rows(&mut run, count);
        let mut rows = stop(run).rows();
        rows.sort_by_key(|row| row["id"].as_i64());
        Value::from_iter(rows.iter().map(|row| json!([row["change"], row["id"], row["a"], row["b"]])))
    };
    run(0, "id='int64',a='int64'", vec![event("c", 1, 10), event("c", 2, 20)], 2);
    assert_eq!(
        run(1, "b='int64',a='int64',id='int64'", vec![event("u", 1, 11)], 2),
        json!([["update-before", 1, 10, null], ["update-after", 1, 11, 11]])
    );
    assert_eq!(
        run(2, "id='int64',b='int64'", vec![json!({"op": "t"})], 2),
        json!([["delete", 1, null, 11], ["delete", 2, null, null]])
    );
    run(3, "id='int64',b='int64'", vec![event("c", 3, 30)], 1);
    let retyped = "run job.toml --set sink.out.change-column=change --set source.in.columns={id='int64',b='string'}";
    folder.call(retyped, 2).says(&["its row has changed", "--drop-state in.normalize"]);
    // Its readers still have row 3, so it must not be inserted again.
    folder.write("in/4", lines([event("u", 3, 31)]));
    folder.call(&format!("{retyped} --drop-state in.normalize"), 1).says(&["does not have the row to retract"]);
}

#[test]
fn a_placeholder_is_known_in_base64_and_a_tombstone_alone_needs_its_key() {
    let event = |op: &str, photo: &str| Message::new(json!({"op": op, "after": {"id": 1, "photo": photo}}).to_string());
    let tombstone = Message { key: Some(b"1".into()), ..Message::default() };
    let events = [event("c", "aGk="), event("u", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")].map(|it| it.keyed("1"));
    let messages = [&events[..], &[tombstone]].concat();
    let keys = "format = 'debezium-json'\nprimary-key = 'id'\ncolumns.photo = 'string'\ncolumns.id =";
    let (rows, errors) = read(messages.clone(), &format!("{keys} 'int64'"));
    assert_eq!(in_order(&rows, &["photo"]), json!([["aGk="], ["aGk="], ["aGk="]]));
    assert_errors(&errors, &[(2, "the key is not a JSON object")]);
    let (rows, _) = read(messages, &format!("{keys} {{ type = 'int64', from = '$key' }}"));
    assert_eq!(rows[3], json!({"change": "delete", "id": 1, "photo": "aGk="}));
}

#[test]
fn a_delete_that_was_compacted_away_while_the_job_was_stopped_still_deletes() {
    let broker = Broker::shared();
    let topic = broker
        .topic_with(1, json!({"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}));
    let send = |indices: &[usize]| {
        broker.produce(&topic, indices.iter().map(|&it| message(&events()[it], |side| side.to_string().into())))
    };
    send(&[0]);
    let folder = job(broker, &format!("topic = '{topic}'\nparallelism = 1\n{UNITS}"));
    let command = "run job.toml --set sink.out.change-column=change";
    let mut run = folder.start(command);
    wait_for_rows(&mut run, 1);
    stop(run);
    send(&[7, 8]);
    while broker.committed(&topic)[0].value.is_some() {
        // Only a later message closes the segment.
        send(&[4]);
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    let mut run = folder.start(command);
    wait_for_rows(&mut run, 1);
    assert_eq!(stop(run).rows(), [json!({"id": 1, "units": 10, "change": "delete"})]);
}

#[test]
fn a_job_of_the_first_release_goes_on_with_rows_that_it_never_stored() {
    // The savepoint has read the first six inserts, and has no step that stores rows.
    let (folder, mut table) = (release(), BTreeMap::from_iter((0..6).map(|id| (id, json!(id)))));
    let mut run = folder.start("run debezium.toml --from debezium-savepoint --set source.stock.rate=4");
    wait_for_rows(&mut run, 1);
    apply(&mut table, stop(run).rows());
    apply(&mut table, folder.call("run debezium.toml", 0).rows());
    assert_eq!(table, BTreeMap::from_iter((0..12).step_by(2).map(|id| (id, json!(100 + id)))));
}
