//! Avro files that are made here byte by byte. The binary's tests use Java's own.

use std::io::Write;

use serde_json::{Value, json};

use super::*;

const SYNC: &[u8] = b"0123456789abcdef";

pub fn long(number: i64) -> Vec<u8> {
    let (mut bits, mut bytes) = (((number << 1) ^ (number >> 63)) as u64, Vec::new());
    while bits >= 0x80 {
        bytes.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    [bytes, vec![bits as u8]].concat()
}

pub fn counted(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

pub fn record(fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> = fields.iter().map(|(name, of)| json!({"name": name, "type": of})).collect();
    json!({"type": "record", "name": "R", "fields": fields})
}

pub fn header(schema: &Value, codec: &str) -> Vec<u8> {
    let entries = ["avro.schema", &schema.to_string(), "avro.codec", codec].map(counted).concat();
    [b"Obj\x01", &long(2)[..], &entries, &long(0), SYNC].concat()
}

fn block(records: usize, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(records as i64), &counted(bytes), SYNC].concat()
}

pub fn file(schema: &Value, records: &[Vec<u8>]) -> Vec<u8> {
    let blocks = records.chunks(3).flat_map(|records| block(records.len(), records.concat()));
    header(schema, "null").into_iter().chain(blocks).collect()
}

pub fn numbered(count: i64) -> Vec<u8> {
    let records: Vec<_> = (0..count).map(|n| [long(n), counted(format!("s{n}"))].concat()).collect();
    file(&record(&[("n", json!("long")), ("s", json!("string"))]), &records)
}

const EVERY_COLUMN: &str = "u:json e:string d:decimal(6,2) m:json x:int64:in.x at:timestamp id:string f:bytes b:bool";

fn every_type() -> Vec<u8> {
    let inner = json!({"type": "record", "name": "In", "namespace": "a.b", "fields": [{"name": "x", "type": "int"}]});
    let schema = record(&[
        ("u", json!(["null", "long", "string"])),
        ("e", json!({"type": "enum", "name": "E", "symbols": ["LOW", "HIGH"]})),
        ("d", json!({"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2})),
        ("in", json!([inner, "null"])),
        ("m", json!({"type": "map", "values": {"type": "array", "items": ["null", "E", "a.b.In"]}})),
        ("at", json!({"type": "long", "logicalType": "timestamp-millis"})),
        ("id", json!({"type": "string", "logicalType": "uuid"})),
        ("f", json!({"type": "fixed", "name": "F", "size": 2})),
        ("b", json!("boolean")),
    ]);
    // A block with a negative count states its size too.
    let map = [long(1), counted("k"), long(-2), long(4), long(1), long(1), long(2), long(5), long(0), long(0)].concat();
    let rest = [long(1500), counted("not-a-uuid"), b"ab".to_vec(), vec![1]].concat();
    let first = [long(2), counted("7"), long(1), counted([0xfb, 0x2e]), long(0), long(-3), map, rest.clone()];
    let second = [long(1), long(7), long(0), counted([1]), long(1), long(0), rest.clone()];
    let third = [long(0), long(0), counted([0]), long(1), long(0), rest];
    file(&schema, &[first.concat(), second.concat(), third.concat()])
}

#[test]
fn every_avro_type_has_a_column() {
    assert_eq!(
        Job::with("a.avro", every_type(), EVERY_COLUMN).rows(),
        [
            r#""7"|HIGH|-12.34|{"k":["HIGH",{"x":5}]}|-3|@1500000|not-a-uuid|ab|true"#,
            "7|LOW|0.01|{}|-|@1500000|not-a-uuid|ab|true",
            "-|LOW|0.00|{}|-|@1500000|not-a-uuid|ab|true",
        ]
    );
    assert_eq!(Job::with("a.avro", every_type(), "u:int64 e:json").rows(), ["7|\"HIGH\"", "7|\"LOW\"", "-|\"LOW\""]);
    assert_eq!(Job::with("a.avro", file(&json!("string"), &[counted("x")]), "value:string").rows(), ["x"]);
}

#[test]
fn the_type_null_is_read_within_any_other() {
    let fields = json!([{"name": "x", "type": "null"}, {"name": "y", "type": "int"}]);
    let schema = record(&[
        ("unread", json!({"type": "array", "items": "null"})),
        ("a", json!({"type": "array", "items": "null"})),
        ("m", json!({"type": "map", "values": "null"})),
        ("r", json!(["null", {"type": "record", "name": "In", "fields": fields}])),
        ("z", json!("null")),
    ]);
    let full = [long(1), long(0), long(-2), long(0), long(0), long(1), counted("k"), long(0), long(1), long(7)];
    let job =
        Job::with("a.avro", file(&schema, &[full.concat(), vec![0; 4]]), "a:json m:json r:json x:int64:r.x z:bool");
    assert_eq!(job.rows(), [r#"[null,null]|{"k":null}|{"x":null,"y":7}|-|-"#, "[]|{}|-|-|-"]);
}

#[test]
fn a_fixed_of_no_size_is_empty_bytes() {
    let empty = json!({"type": "fixed", "name": "F", "size": 0});
    let schema = record(&[("f", empty), ("a", json!({"type": "array", "items": ["null", "F"]})), ("n", json!("int"))]);
    let row = [2, 1, 0, 0, 7].map(long).concat();
    assert_eq!(Job::with("a.avro", file(&schema, &[row]), "f:bytes a:json n:int64").rows(), [r#"|["",null]|7"#]);
}

#[test]
fn an_avro_type_that_cannot_be_decoded_is_refused_unless_it_is_not_read() {
    for (inner, words) in [
        (json!({"type": "enum", "name": "E", "symbols": []}), "an enum without symbols"),
        (json!([]), "a union without branches"),
        (json!(["null", ["long", "string"]]), "a union directly within a union"),
    ] {
        let schema = record(&[("v", json!(["null", record(&[("x", inner)])])), ("n", json!("long"))]);
        let content = file(&schema, &[[long(0), long(7)].concat()]);
        assert_fault(Job::with("a.avro", &content, "v:json").check(), FaultKind::Refused, words);
        assert_eq!(Job::with("a.avro", &content, "n:int64").rows(), ["7"]);
    }
}

#[test]
fn a_fixed_uuid_is_its_usual_text() {
    let schema = record(&[("u", json!(["null", {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}]))]);
    let job = Job::with("a.avro", file(&schema, &[[&long(1), SYNC].concat()]), "u:string b:bytes:u");
    assert_eq!(job.rows(), ["30313233-3435-3637-3839-616263646566|0123456789abcdef"]);
}

#[test]
fn schema_proposes_the_columns_of_an_avro_file() {
    let job = Job::with("a.avro", every_type(), "");
    let found = crate::files::infer_columns(&job.folder.path().join("a.avro"), None, &ReadOptions::default()).unwrap();
    let found: Vec<_> = found.iter().map(|it| format!("{}:{}", it.field.name, it.field.column_type)).collect();
    assert_eq!(
        found.join(" "),
        "u:json e:string d:decimal(6,2) in:struct<x: int64> m:json at:timestamp id:string f:bytes b:bool"
    );
}

#[test]
fn a_bad_avro_value_costs_only_its_record() {
    let schema = record(&[("n", json!("string")), ("unread", json!("string"))]);
    let row = |n: &[u8], unread: &[u8]| [counted(n), counted(unread)].concat();
    let records = [row(b"1", b""), row(b"\xff", b""), row(b"x", b""), row(b"4", b"\xff"), row(b"5", &[b' '; 200])];
    let mut job = Job::with("a.avro", file(&schema, &records), "n:int64");
    job.file.options.max_record_bytes = 100;
    let output = job.read().unwrap();
    assert_eq!((&output.rows[..], &output.locations[1][..]), (&["1".to_owned(), "4".to_owned()][..], "a.avro, row 4"));
    output.assert_rejects(&[
        ("a.avro, row 2", "not UTF-8"),
        ("a.avro, row 5", "raise `max-record-size`"),
        ("a.avro, row 3", "column \"n\""),
    ]);
    assert_eq!(output.rejects[2].raw.as_ref(), Some(&records[2]));
}

#[test]
fn an_avro_file_that_lacks_a_column_is_refused_by_name() {
    assert_fault(Job::with("a.avro", numbered(1), "m:int64").check(), FaultKind::Refused, "there is no column \"m\"");
    assert_fault(Job::with("a.avro", numbered(1), "n:bytes").check(), FaultKind::Refused, "declare it as int64");
    assert_fault(Job::with("a.avro", gzip(numbered(1)), "n:int64").check(), FaultKind::Refused, "unpack it");
}

#[test]
fn an_avro_file_resumes_at_any_record_unless_it_has_changed() {
    let job = Job::with("a.avro", numbered(8), "n:int64 s:string");
    let (source, all) = (job.source().unwrap(), job.rows());
    let open = |position: Option<&[u8]>| source.open("a.avro", position, Waker::noop());
    let (mut position, mut output) = (open(None).unwrap().position(), Output::default());
    loop {
        let mut reader = open(Some(&position)).unwrap();
        if !output.take(&mut *reader, 1).unwrap() {
            break;
        }
        position = reader.position();
    }
    assert_eq!((output.rows, &output.locations[7][..]), (all, "a.avro, row 8"));
    job.resumed("a.avro", &position, true).unwrap();
    for other in [numbered(6), numbered(9)] {
        job.write("a.avro", other);
        assert_fault(job.resumed("a.avro", &position, true), FaultKind::Lasting, "has changed");
    }
}

#[test]
fn a_few_avro_bytes_cannot_ask_for_much_memory() {
    let of = |field: Value| record(&[("v", field)]);
    let many = [long(i64::from(i32::MAX)), long(0)].concat();
    let wide = json!(["null", {"type": "fixed", "name": "F", "size": 1 << 20}]);
    let nulls = [long(5000), vec![0; 5000], long(0)].concat();
    let doubled = (0..14).fold(json!("long"), |inner, level| {
        let again = if level == 0 { "long".to_owned() } else { format!("L{}", level - 1) };
        let fields = json!([{"name": "a", "type": inner}, {"name": "b", "type": again}]);
        json!({"type": "record", "name": format!("L{level}"), "fields": fields})
    });
    let mut zeros = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..65).for_each(|_| zeros.write_all(&[0; 1 << 20]).unwrap());
    let packed = |codec, bytes: Vec<u8>| [header(&of(json!("long")), codec), block(1, bytes)].concat();
    for (content, words) in [
        (file(&of(json!({"type": "array", "items": "null"})), &[many]), "would decode to more than"),
        (file(&of(json!({"type": "array", "items": wide})), &[nulls]), "would decode to more than"),
        (file(&of(json!("string")), &[long(1 << 40)]), "ends before its schema does"),
        (file(&of(doubled), &[]), "10000 types"),
        (file(&of(json!(["null", "R"])), &[]), "holds itself"),
        (packed("deflate", zeros.finish().unwrap()), "a block is larger than"),
        (packed("snappy", vec![0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 0]), "a block is larger than"),
        (packed("snappy", vec![0]), "cannot be unpacked"),
        (packed("xz", Vec::new()), "its codec is \"xz\""),
        ([header(&of(json!("null")), "null"), block(1 << 40, [])].concat(), "more records than it can hold"),
        ([header(&of(json!("long")), "null"), long(1), long(1 << 50)].concat(), "a block is larger than"),
    ] {
        assert_fault(Job::with("a.avro", content, "v:json").read(), FaultKind::Lasting, words);
    }
}

#[test]
fn a_field_that_holds_itself_can_be_passed_over() {
    let schema = record(&[("next", json!(["null", "R"])), ("n", json!("long"))]);
    let chain = |links: usize| [long(1).repeat(links), long(0), long(7).repeat(links + 1)].concat();
    assert_eq!(Job::with("a.avro", file(&schema, &[chain(3)]), "n:int64").rows(), ["7"]);
    assert_fault(Job::with("a.avro", file(&schema, &[chain(100_000)]), "n:int64").read(), FaultKind::Lasting, "nested");
}

/// Whatever the walk lets through, the library must decode: otherwise one message could stop a job on Kafka.
#[test]
fn damage_to_avro_is_always_found_before_the_library_meets_it() {
    let (whole, mut random) = (every_type(), fastrand::Rng::with_seed(8));
    let data = memchr::memmem::find(&whole, SYNC).unwrap() + SYNC.len();
    let job = Job::with("a.avro", &whole, EVERY_COLUMN);
    let (mut failed, mut rejected) = (0, 0);
    for round in 0..800 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..3) {
            let (at, any) = (random.usize(if round % 4 == 0 { 0 } else { data }..bytes.len()), random.u8(..));
            bytes[at] = random.choice([0, 1, 2, 4, 0x7f, 0x80, 0xff, any]).unwrap();
        }
        job.write("a.avro", &bytes);
        match job.read() {
            Ok(output) => rejected += output.rejects.len(),
            Err(fault) if fault.message.contains("a.avro") => failed += 1,
            Err(fault) => panic!("round {round}: {fault}"),
        }
    }
    assert!(failed > 100 && rejected > 25, "{failed} failed and {rejected} were rejected");
    for length in (0..whole.len()).filter(|&length| length != data) {
        job.write("a.avro", &whole[..length]);
        assert_fault(job.read(), FaultKind::Lasting, "cannot read a.avro as Avro");
    }
}
