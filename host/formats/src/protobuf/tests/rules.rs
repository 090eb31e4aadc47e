//! What is refused, and what is converted.

use serde_json::{Value, json};

use super::super::derive::derive;
use super::super::schema::Schema;
use super::*;

fn proto3(fields: &str) -> Protos {
    let imports = "import 'google/protobuf/timestamp.proto'; import 'google/type/date.proto'; import 'confluent/type/decimal.proto';";
    Protos::of_text(&format!("syntax = 'proto3'; {imports} message M {{ {fields} }} enum E {{ A = 0; B = 1; }}"))
        .unwrap()
}

fn read(protos: &Protos, spelled: &[&str], messages: &[&[u8]]) -> Vec<Result<Value, String>> {
    decode(protos, &columns(spelled), messages).unwrap().1
}

fn write(protos: &Protos, spelled: &[&str], rows: &[Value]) -> Result<Vec<Result<Vec<u8>, String>>, String> {
    encode(protos, &fields(&columns(spelled)), &batch(&columns(spelled), rows))
}

#[test]
fn a_damaged_message_costs_only_itself() {
    let protos =
        proto3("int32 n = 1; string s = 2; repeated M all = 3; uint64 big = 4; google.protobuf.Timestamp at = 5;");
    let bad: [(&[u8], &str); 12] = [
        (b"\x08", "cut short"),
        (b"\x12\x05ab", "ends within a field"),
        (b"\x0f", "no field"),
        (b"\x0d\0\0\0\0", "\"n\" that is not encoded as its type is"),
        (b"\x08\x80\x80\x80\x80\x10", "more than 32 bits"),
        (b"\x12\x01\xff", "column \"s\""),
        (b"\x1a\x00\x1a\x03\x12\x01\xff", "column \"all[2].s\""),
        (b"\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\"18446744073709551615\" is out of this type's range"),
        (b"\x2a\x06\x10\x80\x94\xeb\xdc\x03", "nanos"),
        (b"\x7b\x08\x01", "ends within a field"),
        (b"\x7b\x74", "ends a group"),
        (b"\0\0\0\0\x01\x02\x02", "message indexes [1]"),
    ];
    for (bytes, words) in bad {
        let spelled = ["n: int64", "s: string", "all: list<struct<s: string>>", "big: int64", "at: timestamp"];
        let rows = read(&protos, &spelled, &[b"\x1a\x03\x12\x01a", bytes, b"\0\0\0\0\x01\0\x08\x07"]);
        assert_says(&rows[1], words);
        assert_eq!(rows[0], Ok(json!({"n": 0, "s": "", "all": [{"s": "a"}], "big": 0, "at": null})));
        assert_eq!(rows[2], Ok(json!({"n": 7, "s": "", "all": [], "big": 0, "at": null})));
    }
    let required = Protos::of_text("message M { required int32 n = 1; }").unwrap();
    assert_says(&read(&required, &["n: int64"], &[b""])[0], "lacks its required field \"n\"");
}

#[test]
fn nesting_and_growth_have_limits() {
    let nested = |depth: usize| {
        (1..depth).fold(Vec::new(), |inner, _| {
            let mut outer = vec![0x0a];
            prost::encoding::encode_varint(inner.len() as u64, &mut outer);
            [outer, inner].concat()
        })
    };
    let protos = proto3("M next = 1; repeated M all = 2;");
    let rows = read(&protos, &["next: json"], &[&nested(64), &nested(65), &[0x7b; 100_000]]);
    assert!(rows[0].is_ok());
    rows[1..].iter().for_each(|row| assert_says(row, "nested more than 64 deep"));
    let deep = |depth: usize| json!({"next": (2..depth).fold(json!({}), |inner, _| json!({"next": inner}))});
    let written = write(&protos, &["next: json"], &[deep(64), deep(65)]).unwrap();
    assert_eq!(written[0], Ok(nested(64)));
    assert_says(&written[1], "more than 64 messages deep");

    let wide = proto3(&format!("repeated M all = 1; int32 {} = 2;", "n".repeat(200)));
    assert_says(&read(&wide, &["all: json"], &[&b"\x0a\x00".repeat(100_000)])[0], "would decode to more than");
}

#[test]
fn columns_are_found_by_path_and_converted_exactly() {
    let protos = proto3(
        "message P { string city_name = 1; } P place = 1; E mood = 2; int64 millis = 3; confluent.type.Decimal price = 4;
         google.type.Date day = 5;",
    );
    let spelled = [
        "place.cityName: string",
        "place: string",
        "mood: int64",
        "price: decimal(6,3)",
        "day.month: int64",
        "day: timestamp",
    ];
    let full = b"\x0a\x03\x0a\x01x\x10\x09\x22\x06\x0a\x02\xfe\x0c\x18\x02\x2a\x07\x08\xe8\x0f\x10\x02\x18\x1d";
    let rows = read(&protos, &spelled, &[full, b"", b"\x22\x05\x0a\x01\x01\x18\x04", b"\x2a\x02\x10\x02"]);
    let values = |row: &Result<Value, String>| {
        Value::from_iter(spelled.map(|it| row.as_ref().unwrap()[it.split_once(':').unwrap().0].clone()))
    };
    assert_eq!(values(&rows[0]), json!(["x", "x", 9, -5.0, 2, "2024-02-29T00:00:00Z"]));
    assert_eq!(values(&rows[1]), json!([null, null, 0, null, null, null]));
    assert_says(&rows[2], "is not rounded");
    assert_says(&rows[3], "not a whole date");
}

#[test]
fn columns_that_a_message_cannot_give_are_refused() {
    let protos = proto3("int32 count = 1; repeated M all = 2; map<string, E> moods = 3; M next = 4;");
    for (column, words) in [
        ("cuont: int64", "M has no field \"cuont\"; the nearest is \"count\""),
        ("next: struct<gone: int64>", "no field \"gone\""),
        ("count.x: int64", "has no fields"),
        ("all.count: int64", "has no fields"),
        ("count: bytes", "holds int32, not bytes; declare it as int64"),
        ("moods: string", "holds map<string, E>, not string; declare it as list<struct<key: string, value: string>>"),
        ("all: list<struct<count: list<int64>>>", "\"all[].count\" holds int32"),
    ] {
        assert_says(&decode(&protos, &columns(&[column]), &[b""]), words);
    }
    assert_says(&decode(&proto3("M next = 1;"), &columns(&["next: int64"]), &[b""]), "holds M, not int64");
}

#[test]
fn a_row_that_the_message_cannot_hold_is_refused_alone() {
    let protos = proto3(
        "int32 n = 1; optional uint64 big = 2; optional E mood = 3; repeated int64 all = 4; oneof o { bool a = 5; bool b = 6; }
         optional float f = 7; google.type.Date day = 8; M next = 9;",
    );
    let spelled = [
        "n: int64",
        "big: decimal(22,1)",
        "mood: string",
        "all: list<int64>",
        "a: bool",
        "b: bool",
        "f: float64",
        "day: timestamp",
        "next: json",
    ];
    for (row, words) in [
        (json!({}), "\"n\" cannot hold a null"),
        (json!({"n": 1_i64 << 31}), "\"n\", of int32"),
        (json!({"n": 0, "big": -1}), "\"big\""),
        (json!({"n": 0, "big": 1.5}), "\"big\""),
        (json!({"n": 0, "mood": "C"}), "\"mood\", of E"),
        (json!({"n": 0, "all": [1, null]}), "\"all\" cannot hold a null"),
        (json!({"n": 0, "a": false, "b": false}), "one oneof"),
        (json!({"n": 0, "f": 1e300}), "\"f\""),
        (json!({"n": 0, "day": "2024-01-01T01:00:00Z"}), "\"day\""),
        (json!({"n": 0, "next": {"x": 1}}), "a field that M lacks"),
        (json!({"n": 0, "next": {"a": false, "b": true}}), "one oneof"),
        (json!({"n": 0, "next": {"all": 1}}), "\"all\", of repeated int64"),
    ] {
        let written = write(&protos, &spelled, &[row, json!({"n": 0, "mood": "7", "next": {"big": "3"}})]).unwrap();
        assert_says(&written[0], words);
        assert_eq!(written[1], Ok(b"\x18\x07\x4a\x02\x10\x03".to_vec()));
    }
    assert_says(&write(&protos, &["gone: int64"], &[]), "no field \"gone\"");
    assert_says(&write(&protos, &["n: float64"], &[]), "cannot hold the column \"n\", of float64");
    assert_says(&write(&protos, &["n: int64", "N: int64"], &[]), "two columns");
    let required = Protos::of_text("message M { required int32 n = 1; optional bool b = 2; }").unwrap();
    assert_says(&write(&required, &["b: bool"], &[]), "is required");
}

#[test]
fn a_derived_schema_gives_every_type_back() {
    let spelled = [
        "a: bool",
        "message: int64",
        "confluent: float64",
        "d: decimal(38,3)",
        "e: timestamp",
        "f: date",
        "g: string",
        "h: bytes",
        "i: json",
        "j: list<list<decimal(4,1)>>",
        "k: list<struct<x: int64, google: struct<y: list<date>>>>",
    ];
    let columns = columns(&spelled);
    let protos = Protos::of_text(&derive("Row", &fields(&columns), None).unwrap()).unwrap();
    let rows = [
        json!({"a": false, "message": 0, "confluent": -0.5, "d": -128.125, "e": "1969-12-31T23:59:59.999999Z", "f": "0001-01-01", "g": "",
               "h": "/w==", "i": {"x": [null]}, "j": [[], [0.0, 12.8]], "k": [{"x": null, "google": {"y": ["2024-02-29"]}}]}),
        json!({"a": null, "message": null, "confluent": null, "d": null, "e": null, "f": null, "g": null, "h": null, "i": null, "j": [], "k": []}),
    ];
    let messages: Vec<Vec<u8>> = write(&protos, &spelled, &rows).unwrap().into_iter().map(Result::unwrap).collect();
    assert_eq!(decode(&protos, &columns, &messages).unwrap().1, rows.map(Ok));
    assert_eq!(protos.columns().unwrap().1[3], columns[3].field);
}

#[test]
fn a_derived_schema_keeps_numbers_and_reuses_none() {
    let next = |earlier: Option<&str>, spelled: &[&str]| {
        let earlier = earlier.map(|text| Schema::parse(&[text.to_owned().into()]).unwrap());
        derive("Row", &fields(&columns(spelled)), earlier.as_ref()).unwrap()
    };
    let first = next(None, &["a: int64", "b: int64", "c: struct<x: bool, y: bool>", "d: int64", "e: int64"]);
    let changed = ["new: int64", "c: struct<y: bool>", "b: int64", "d: string"];
    let second = next(Some(&first), &changed);
    for line in ["int64 new = 6;", "Struct3 c = 3;", "int64 b = 2;", "string d = 7;", "reserved 4 to 5;", "bool y = 2;"]
    {
        assert!(second.contains(line), "{second}");
    }
    assert_eq!(next(Some(&second), &changed), second);
    let third = next(Some(&next(Some(&second), &["b: int64"])), &["b: int64", "z: int64"]);
    assert!(third.contains("z = 8;") && third.contains("message Struct3 {\n    reserved 1 to 2;\n  }"), "{third}");
}
