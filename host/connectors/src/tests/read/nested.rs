//! Lists and structs in each format.

use arrow_array::builder::{Int32Builder, LargeListBuilder, MapBuilder, StringBuilder};
use arrow_array::types::{Int8Type, TimestampMillisecondType};
use arrow_array::{Date32Array, FixedSizeListArray, Int64Array, ListArray, StringArray, StructArray};
use serde_json::json;
use wasmill_api::{Upserts, placeholders};

use super::avro::{counted, long, record};
use super::*;

const ITEMS: &str = "items:list<struct<sku:string,qty:int64>>";

#[test]
fn fields_are_found_by_name_and_others_are_skipped() {
    let text = r#"{"items":[{"qty":1,"more":{"a":[1,{}]},"sku":"a\"b"},null,{}]}
        {"items":[ {"s\u006bu":7, "qty":"2"} ]}
        {"items":[]}
        {"items":null}
        {"items":"[{\"qty\":3}]"}
        {}"#;
    assert_eq!(
        Job::with("a.jsonl", text, ITEMS).rows(),
        [
            r#"[{"sku":"a\"b","qty":1},null,{"sku":null,"qty":null}]"#,
            r#"[{"sku":"7","qty":2}]"#,
            "[]",
            "-",
            r#"[{"sku":null,"qty":3}]"#,
            "-"
        ]
    );
    let text = r#"{"o":{"a":[1,2],"b":true}}"#;
    let declared = "o:struct<b:bool> whole:json:o a:list<string>:o.a second:int64:o.a.1";
    assert_eq!(Job::with("a.jsonl", text, declared).rows(), [r#"{"b":true}|{"a":[1,2],"b":true}|["1","2"]|2"#]);
}

#[test]
fn a_bad_part_costs_only_its_row_and_is_named() {
    let good = r#"{"n":0,"items":[{"sku":"a","qty":1}]}"#;
    let deep = format!(r#"[{{"x":{}{}}}]"#, "[".repeat(200), "]".repeat(200));
    let bad = [
        (r#"[{"qty":1},{"sku":"b","qty":"x"}]"#, r#"column "items[2].qty" (int64): "x" is not a number"#),
        (r#"{"qty":1}"#, r#"column "items" (list): "{\"qty\":1}" is not a JSON array"#),
        (r#"[{"sku":"b"},7]"#, r#"column "items[2]" (struct): "7" is not a JSON object"#),
        (r#"[{"sku":["b"]}]"#, r#"column "items[1].sku" (string)"#),
        (r#"[{"qty":1,"qty":2}]"#, "is a key twice"),
        (r#"[{"sku":"b"},"#, "not valid JSON"),
        (r#""[{}] x""#, "is not one JSON value"),
        (&deep, "more than 200 levels"),
    ];
    let text: String = bad.iter().map(|(items, _)| format!("{good}\n{{\"n\":1,\"items\":{items}}}\n")).collect();
    let output = Job::with("a.jsonl", text + good, &format!("n:int64 {ITEMS}")).read().unwrap();
    assert_eq!(output.rows, vec![r#"0|[{"sku":"a","qty":1}]"#; bad.len() + 1]);
    let places: Vec<_> = (1..=bad.len()).map(|line| format!("a.jsonl:{}", 2 * line)).collect();
    output.assert_rejects(&Vec::from_iter(places.iter().zip(bad).map(|(place, (_, words))| (&**place, words))));
}

#[test]
fn a_csv_cell_holds_json() {
    let text = "n,items\n1,\"[{\"\"qty\"\":1}]\"\n2,\n3,null\n4,[1\n5,[]\n";
    let output = Job::with("a.csv", text, ITEMS).read().unwrap();
    assert_eq!(output.rows, [r#"[{"sku":null,"qty":1}]"#, "-", "-", "[]"]);
    output.assert_rejects(&[("a.csv:5", "items[1]")]);
}

#[test]
fn empty_objects_cannot_ask_for_much_memory() {
    let fields = Vec::from_iter((0..2048).map(|it| format!("f{it}:bool"))).join(",");
    let line = |items: usize| format!("{{\"a\":[{}]}}\n", vec!["{}"; items].join(","));
    let job = Job::with("a.jsonl", line(2048) + &line(1), &format!("a:list<struct<{fields}>>"));
    let mut reader = job.source().unwrap().open("a.jsonl", None, Waker::noop()).unwrap();
    assert!(matches!(reader.read(9), Ok(Read::Rows(batch, _)) if batch.rows == 1));
    job.write("a.jsonl", line(100_000) + &line(0));
    let output = job.read().unwrap();
    output.assert_rejects(&[("a.jsonl:1", "counting absent ones")]);
    assert_eq!(output.rows, ["[]"]);
}

#[test]
fn a_unit_holds_for_each_time_in_a_column() {
    let job = Job::with("a.jsonl", r#"{"o":{"n":5,"at":[5]}}"#, "o:struct<n:int64,at:list<timestamp>>");
    let job = Job { columns: vec![SourceColumn { unit: Some(TimeUnit::S), ..job.columns[0].clone() }], ..job };
    assert_eq!(job.rows(), [r#"{"n":5,"at":["1970-01-01T00:00:05Z"]}"#]);
}

fn orders() -> Vec<u8> {
    let parts: [(_, ArrayRef); 3] = [
        ("Qty", Arc::new(StringArray::from(vec!["1", "2", "3", "x", "5"]))),
        ("marker", Arc::new(Int64Array::from(vec![0x1122_3344_5566_7788; 5]))),
        ("day", Arc::new(Date32Array::from(vec![0, 1, 2, 3, 4]))),
    ];
    let (fields, parts, _) = StructArray::try_from(parts.to_vec()).unwrap().into_parts();
    let items = StructArray::new(fields, parts, Some(vec![true, false, true, true, true].into()));
    let item = Arc::new(arrow_schema::Field::new("element", items.data_type().clone(), true));
    let lists = [Some(2), None, Some(2), Some(0), Some(1)].map(|length| Some(vec![None; length?]));
    let (_, offsets, _, nulls) = ListArray::from_iter_primitive::<Int8Type, _, _>(lists).into_parts();
    let items = ListArray::new(item, offsets, Arc::new(items), nulls);
    super::parquet::file([
        ("n", Arc::new(Int64Array::from(vec![1, 2, 3, 4, 5])) as ArrayRef),
        ("items", Arc::new(items)),
    ])
}

#[test]
fn parquet_converts_each_part_and_names_the_one_that_does_not_fit() {
    let job = Job::with("a.parquet", orders(), "items:list<struct<day:date,qty:int64,new:bool>> n:int64");
    let output = job.read().unwrap();
    let item = |day: u8, qty: u8| format!(r#"{{"day":"1970-01-0{day}","qty":{qty},"new":null}}"#);
    assert_eq!(
        output.rows,
        [format!("[{},null]|1", item(1, 1)), "-|2".into(), "[]|4".into(), format!("[{}]|5", item(5, 5))]
    );
    output.assert_rejects(&[("a.parquet, row 3", r#"column "items[2].qty" (int64)"#)]);
    super::resume::assert_resumes_anywhere(&*job.source().unwrap(), 1);
    let rows = Job::with("a.parquet", orders(), "items:list<struct<new:bool>>").rows();
    assert_eq!(rows[..2], [r#"[{"new":null},null]"#, "-"]);
    for (declared, words) in [
        ("items:list<struct<day:int64>>", r#""items[].day" holds "Date32", not int64; declare it as date"#),
        ("items:struct<day:date>", "declare it as list<struct<Qty: string, marker: int64, day: date>>"),
        ("n:list<int64>", "declare it as int64"),
    ] {
        assert_fault(Job::with("a.parquet", orders(), declared).check(), FaultKind::Refused, words);
    }
}

#[test]
fn parquet_decodes_only_the_declared_leaves() {
    let mut bytes = orders();
    // Spoils the header of the page before the first marker.
    let at = memchr::memmem::find(&bytes, &0x1122_3344_5566_7788_i64.to_le_bytes()).unwrap();
    bytes[at - 12..at].fill(0xff);
    assert_fault(Job::with("a.parquet", &bytes, "items:json").read(), FaultKind::Lasting, "as Parquet");
    assert_eq!(Job::with("a.parquet", &bytes, "items:list<struct<day:date,qty:string>>").rows().len(), 5);
}

#[test]
fn damage_to_parquets_lists_is_a_lasting_fault_and_never_a_panic() {
    let (whole, mut random) = (orders(), fastrand::Rng::with_seed(9));
    let job = Job::new("a.parquet", "items:list<struct<day:date,qty:int64>>");
    for _ in 0..1000 {
        let mut bytes = whole.clone();
        bytes[random.usize(..whole.len())] = random.u8(..) >> random.u8(..8);
        job.write("a.parquet", bytes);
        assert!(job.read().err().is_none_or(|fault| fault.kind == FaultKind::Lasting));
    }
}

#[test]
fn other_writers_lists_and_maps_are_lists() {
    let mut large = LargeListBuilder::new(Int32Builder::new());
    large.append_value([Some(1), None]);
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    map.keys().append_value("k");
    map.values().append_value(7);
    map.append(true).unwrap();
    let columns: [(_, ArrayRef); 5] = [
        ("large", Arc::new(large.finish())),
        ("fixed", Arc::new(FixedSizeListArray::from_iter_primitive::<Int8Type, _, _>([Some([Some(-1)])], 1))),
        ("times", Arc::new(ListArray::from_iter_primitive::<TimestampMillisecondType, _, _>([Some([Some(1)])]))),
        ("text", Arc::new(StringArray::from(vec!["[1.5]"]))),
        ("map", Arc::new(map.finish())),
    ];
    let declared = "large:list<int64> fixed:list<float64> times:list<timestamp> text:list<decimal(3,2)> \
                    map:list<struct<key:string,value:int64>>";
    assert_eq!(
        Job::with("a.parquet", super::parquet::file(columns), declared).rows(),
        [r#"[1,null]|[-1.0]|["1970-01-01T00:00:00.001Z"]|[1.50]|[{"key":"k","value":7}]"#]
    );
}

#[test]
fn parquets_older_spellings_of_a_list_are_read() {
    use ::parquet::data_type::Int32Type;
    let schema = "message m { repeated int32 bare; required group two (LIST) { repeated int32 array; } \
                  repeated group records { required int32 unread; required int32 x; } }";
    let schema = Arc::new(::parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut writer = ::parquet::file::writer::SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let (mut group, mut first) = (writer.next_row_group().unwrap(), 0);
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<Int32Type>().write_batch(&[first, first + 1], Some(&[1, 1, 0]), Some(&[0, 1, 0])).unwrap();
        column.close().unwrap();
        first += 2;
    }
    group.close().unwrap();
    let job = Job::with(
        "a.parquet",
        writer.into_inner().unwrap(),
        "records:list<struct<x:int64>> bare:list<int64> two:list<int64>",
    );
    assert_eq!(job.rows(), [r#"[{"x":6},{"x":7}]|[0,1]|[2,3]"#, "[]|[]|[]"]);
}

#[test]
fn each_branch_of_an_avro_union_is_tried_by_itself() {
    let named = |name: &str, fields| json!({"type": "record", "name": name, "fields": fields});
    let card = named("Card", json!([{"name": "last", "type": "string"}, {"name": "cents", "type": "int"}]));
    let cash = named("Cash", json!([{"name": "cents", "type": "double"}]));
    let schema = record(&[("paid", json!({"type": "array", "items": ["null", card, cash, "boolean"]}))]);
    let list = |items: &[Vec<u8>]| [long(items.len() as i64), items.concat(), long(0)].concat();
    let (card, cash) =
        ([long(1), counted("42"), long(5)].concat(), |it: f64| [&long(2)[..], &it.to_le_bytes()].concat());
    let records = [list(&[cash(7.0), long(0), card.clone()]), list(&[card, cash(0.5)]), list(&[vec![6, 1]])];
    let job = Job::with("a.avro", super::avro::file(&schema, &records), "paid:list<struct<cents:int64,last:string>>");
    let output = job.read().unwrap();
    assert_eq!(output.rows, [r#"[{"cents":7,"last":null},null,{"cents":5,"last":"42"}]"#]);
    output.assert_rejects(&[("a.avro, row 2", "\"paid[2].cents\" (int64)"), ("a.avro, row 3", "\"paid[1]\" (struct)")]);
}

fn events(events: &[serde_json::Value], declared: &str) -> Job {
    let mut job = Job::with("a", events.iter().map(|event| format!("{event}\n")).collect::<String>(), declared);
    job.file.format = Some(Format::DEBEZIUM_JSON);
    job
}

#[test]
fn debeziums_schema_reaches_into_arrays_and_structs() {
    let price = json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}});
    let at = json!({"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"});
    let fields = json!([
        {"field": "prices", "type": "array", "items": price},
        {"field": "visit", "type": "struct", "fields": [at]},
        {"field": "doc", "type": "string", "name": "io.debezium.data.Json"},
    ]);
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
    let row = json!({"prices": ["B88=", null], "visit": {"at": 1}, "doc": r#"{"k":[1]}"#, "days": [19792]});
    let event = json!({"schema": schema, "payload": {"op": "c", "after": row}});
    let declared = "prices:list<decimal(4,2)> visit:struct<at:timestamp> doc:struct<k:list<int64>> days:list<date>";
    assert_eq!(
        events(&[event], declared).rows(),
        [r#"insert|[19.99,null]|{"at":"1970-01-01T00:00:00.000001Z"}|{"k":[1]}|["2024-03-10"]"#]
    );
}

#[test]
fn an_unchanged_list_is_never_taken_for_a_value() {
    let text = "__debezium_unavailable_value";
    let update =
        |value| [json!({"op": "u", "before": {}, "after": {"v": value}}), json!({"op": "c", "after": {"v": []}})];
    for (item, value) in [
        ("string", json!([text])),
        ("string", json!(["b68a35a7-17ad-35b3-af2a-ae46edb4545a"])),
        ("bytes", json!(["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="])),
        ("json", json!(text)),
        ("int64", json!(text.as_bytes())),
        ("date", json!(text.as_bytes())),
    ] {
        let mut job = events(&update(value), &format!("v:list<{item}>"));
        job.read().unwrap().assert_rejects(&[("a:1", "left out the unchanged value of \"v\"")]);
        job.upsert = Some(Upserts { is_normalized: true, ..Upserts::default() });
        let Ok(Read::Rows(batch, _)) = job.source().unwrap().open("a", None, Waker::noop()).unwrap().read(9) else {
            panic!()
        };
        assert_eq!(placeholders(&batch.slice(1, 2).columns), [(0, 0)], "{item}");
    }
    for (declared, value) in [("v:list<float64>", json!(text.as_bytes())), ("v:struct<k:string>", json!({text: text}))]
    {
        events(&update(value)[..1], declared).read().unwrap().assert_rejects(&[("a:1", "declare the column as json")]);
    }
}
