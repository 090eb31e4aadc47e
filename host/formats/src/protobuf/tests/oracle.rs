//! Random messages, against prost-reflect's own reading and writing of them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use prost::Message as _;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MapKey, MessageDescriptor, ReflectMessage, Value as Theirs,
};
use serde_json::{Map, Value, json};
use wasmill_api::{ColumnType, SourceColumn, calendar, text};

use super::super::compile::Compiled;
use super::{Protos, decode, encode, fields};

/// `PACKING` and `MORE` stand for what a writer's schema has otherwise than the reader's.
const PROTO3: &str = r#"
    syntax = "proto3";
    import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "google/type/date.proto";
    import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    message All {
        bool a = 1; int32 b = 2; sint32 c = 3; sfixed32 d = 4; uint32 e = 5; fixed32 f = 6; int64 g = 7; sint64 h = 8;
        sfixed64 i = 9; uint64 j = 10; fixed64 k = 11; float l = 12; double m = 13; string n = 14; bytes o = 15;
        Mood mood = 16; optional int32 maybe = 17; Part part = 18; All again = 19; repeated Part parts = 300;
        repeated sint64 longs = 20 PACKING; repeated float floats = 21 PACKING; repeated Mood moods = 22 PACKING;
        repeated string words = 23; map<string, int32> counts = 24; map<sint32, Part> named = 25; map<bool, All> both = 26;
        oneof choice { string text = 30; Part inner = 31; uint64 big = 536870911; }
        google.protobuf.Timestamp at = 40; google.protobuf.Int64Value wrapped = 41; google.type.Date day = 42;
        repeated google.protobuf.StringValue notes = 43; google.protobuf.Struct any = 44;
        confluent.type.Decimal price = 45
            [(confluent.field_meta) = { params: [{ key: "precision", value: "12" }, { key: "scale", value: "2" }] }];
        MORE
    }
    message Part { int64 id = 1; repeated fixed64 marks = 2 PACKING; oneof one { bool flag = 3; bytes blob = 4; } MORE }
    enum Mood { CALM = 0; GLAD = 1; CROSS = -2; }"#;
const PROTO2: &str = r#"
    message Old {
        required int32 id = 1; optional string name = 2 [default = "none"]; optional sint64 rank = 3 [default = -7];
        optional double weight = 4; optional Tone tone = 5 [default = LOW]; repeated uint32 codes = 6 PACKING;
        optional group Box = 7 { optional float side = 1 [default = 1.5]; repeated group Item = 2 { required bool is = 1; MORE } }
        optional Old next = 8; map<int64, string> names = 9; oneof either { int32 left = 10; bytes right = 11; }
        MORE
    }
    enum Tone { HIGH = 3; LOW = 4; }"#;

fn descriptor(text: &str) -> MessageDescriptor {
    Compiled::of_texts(&[text.to_owned().into()]).unwrap().file.messages().next().unwrap()
}

fn random_message(rng: &mut Rng, descriptor: &MessageDescriptor, depth: usize) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    let known = match descriptor.full_name() {
        "google.protobuf.Timestamp" => {
            vec![Theirs::I64(rng.i64(-1 << 35..1 << 36)), Theirs::I32(rng.i32(0..1_000_000_000))]
        }
        "google.type.Date" => [9999, 12, 28].map(|most| Theirs::I32(rng.i32(1..=most))).into(),
        "confluent.type.Decimal" => {
            vec![Theirs::Bytes(rng.i32(..).to_be_bytes().to_vec().into()), Theirs::U32(0), Theirs::I32(2)]
        }
        _ => Vec::new(),
    };
    if !known.is_empty() {
        known.into_iter().zip(1..).for_each(|(value, number)| message.set_field_by_number(number, value));
        return message;
    }
    for field in descriptor.fields() {
        if !field.is_required() && (depth > 4 || rng.usize(..2 + depth) > 0) {
            continue;
        }
        let count = rng.usize(..4);
        let value = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                let entries = (0..count).map(|_| {
                    let key = random_value(rng, &entry.map_entry_key_field(), depth).into_map_key().unwrap();
                    (key, random_value(rng, &entry.map_entry_value_field(), depth))
                });
                Theirs::Map(entries.collect())
            }
            _ if field.is_list() => Theirs::List((0..count).map(|_| random_value(rng, &field, depth)).collect()),
            _ => random_value(rng, &field, depth),
        };
        message.set_field(&field, value);
    }
    message
}

fn random_value(rng: &mut Rng, field: &FieldDescriptor, depth: usize) -> Theirs {
    let bits = [0, 1, u64::MAX, 1 << 63, 1 << 31, rng.u64(..), rng.u64(..) >> rng.u32(..64)][rng.usize(..7)];
    let text = ["", "a", "é\"\n", &"long ".repeat(40)][rng.usize(..4)].to_owned();
    match field.kind() {
        Kind::Bool => Theirs::Bool(rng.bool()),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Theirs::I32(bits as i32),
        Kind::Uint32 | Kind::Fixed32 => Theirs::U32(bits as u32),
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Theirs::I64(bits as i64),
        Kind::Uint64 | Kind::Fixed64 => Theirs::U64(bits),
        Kind::Float => Theirs::F32(f32::from(bits as i16) / 8.0),
        Kind::Double => Theirs::F64(f64::from(bits as i32) / 8.0),
        Kind::String => Theirs::String(text),
        Kind::Bytes => Theirs::Bytes(bits.to_le_bytes()[..rng.usize(..9)].to_vec().into()),
        Kind::Enum(_) => Theirs::EnumNumber(rng.i32(-2..5)),
        Kind::Message(inner) => Theirs::Message(random_message(rng, &inner, depth + 1)),
    }
}

/// What a column of this type should hold for a field.
fn of_field(message: &DynamicMessage, field: &FieldDescriptor, declared: ColumnType) -> Option<Value> {
    let has_default = field.field_descriptor_proto().default_value.is_some();
    let is_null = field.supports_presence() && !message.has_field(field) && !has_default;
    (!is_null).then(|| of_value(&message.get_field(field), &field.kind(), declared))
}

fn of_value(value: &Theirs, kind: &Kind, declared: ColumnType) -> Value {
    let item = if let ColumnType::List(item) = declared { *item } else { declared };
    match value {
        Theirs::Bool(value) => json!(value),
        Theirs::I32(value) => json!(value),
        Theirs::I64(value) => json!(value),
        Theirs::U32(value) => json!(value),
        Theirs::U64(value) => json!(value),
        Theirs::F32(value) => json!(f64::from(*value)),
        Theirs::F64(value) => json!(value),
        Theirs::String(value) => json!(value),
        Theirs::Bytes(value) => json!(STANDARD.encode(value)),
        Theirs::EnumNumber(_) if kind.as_enum().unwrap().name() == "NullValue" => Value::Null,
        Theirs::EnumNumber(number) => {
            json!(kind.as_enum().unwrap().get_value(*number).map_or(number.to_string(), |it| it.name().into()))
        }
        Theirs::List(items) => items.iter().map(|value| of_value(value, kind, item)).collect(),
        Theirs::Map(entries) => {
            let kind = kind.as_message().unwrap().map_entry_value_field().kind();
            let key = |key: &MapKey| of_value(&key.clone().into(), &Kind::Bool, declared);
            let ColumnType::Struct(parts) = item else {
                let name = |it: &MapKey| it.as_str().map_or_else(|| key(it).to_string(), str::to_owned);
                return entries.iter().map(|(it, value)| (name(it), of_value(value, &kind, declared))).collect();
            };
            entries
                .iter()
                .map(|(it, value)| json!({"key": key(it), "value": of_value(value, &kind, parts[1].column_type)}))
                .collect()
        }
        Theirs::Message(message) => of_message(message, declared),
    }
}

fn of_message(message: &DynamicMessage, declared: ColumnType) -> Value {
    let (descriptor, field) = (message.descriptor(), |number| message.get_field_by_number(number).unwrap());
    let int = |number| i64::from(field(number).as_i32().unwrap());
    let mut given =
        descriptor.fields().filter_map(|it| Some((it.name().to_owned(), of_field(message, &it, declared)?)));
    match (descriptor.full_name(), declared) {
        ("google.protobuf.Timestamp", _) => {
            json!(text::timestamp(field(1).as_i64().unwrap() * 1_000_000 + int(2) / 1000))
        }
        ("google.type.Date", _) => json!(text::date(calendar::days(int(1), int(2), int(3)).unwrap() as i32)),
        ("confluent.type.Decimal", _) => {
            let bytes = field(1).as_bytes().unwrap().to_vec();
            let cents = bytes[1..].iter().fold(i64::from(bytes[0] as i8), |sum, &byte| sum * 256 + i64::from(byte));
            serde_json::from_str(&format!("{cents}e-{}", int(3))).unwrap()
        }
        (name, _) if name.starts_with("google.") => given.next().map_or(Value::Null, |(_, value)| value),
        (_, ColumnType::Struct(parts)) => of_parts(message, &parts),
        _ => given.collect(),
    }
}

fn of_parts(message: &DynamicMessage, parts: &[wasmill_api::Field]) -> Value {
    let part = |part: &wasmill_api::Field| {
        let field = message.descriptor().get_field_by_name(&part.name).unwrap();
        (part.name.clone(), of_field(message, &field, part.column_type).unwrap_or_default())
    };
    Value::Object(parts.iter().map(part).collect::<Map<_, _>>())
}

/// The entries of a map have no order.
fn ordered(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let mut items: Vec<Value> = items.into_iter().map(ordered).collect();
            items.sort_by_key(|item| item.get("key").map(Value::to_string));
            items.into()
        }
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, ordered(value))).collect(),
        plain => plain,
    }
}

fn agree(template: &str, packing: &str, more: &str) {
    let text = template.replace("PACKING", "").replace("MORE", "");
    let (protos, reader) = (Protos::of_text(&text).unwrap(), descriptor(&text));
    let writers = [reader.clone(), descriptor(&template.replace("PACKING", packing).replace("MORE", more))];
    let natural = protos.columns().unwrap().1;
    for seed in 0..24 {
        let mut rng = Rng::with_seed(seed);
        // Messages that follow one another merge.
        let message = |rng: &mut Rng| {
            let pieces = (0..rng.usize(1..4)).map(|turn| random_message(rng, &writers[(turn + seed as usize) % 2], 0));
            pieces.flat_map(|piece| piece.encode_to_vec()).collect()
        };
        let messages: Vec<Vec<u8>> = (0..12).map(|_| message(&mut rng)).collect();
        let mut columns: Vec<SourceColumn> = natural.iter().cloned().map(SourceColumn::from).collect();
        columns.retain(|column| seed % 3 > 0 || column.field.name == "id" || rng.bool());
        for column in columns.iter_mut().filter(|it| it.field.column_type != ColumnType::String) {
            if seed % 3 == 1 && rng.bool() && column.field.name != "wrapped" {
                column.field.column_type = ColumnType::Json;
            }
        }
        let fields = fields(&columns);
        let expected =
            |bytes: &[u8]| ordered(of_parts(&DynamicMessage::decode(reader.clone(), bytes).unwrap(), &fields));
        let (batch, rows) = decode(&protos, &columns, &messages).unwrap();
        let written = encode(&protos, &fields, &batch).unwrap();
        for ((message, row), written) in messages.iter().zip(rows).zip(written) {
            assert_eq!(ordered(row.unwrap()), expected(message), "read, with seed {seed}");
            assert_eq!(expected(&written.unwrap()), expected(message), "written, with seed {seed}");
        }
    }
}

#[test]
fn proto3_is_read_and_written_as_the_library_does() {
    agree(PROTO3, "[packed = false]", "fixed32 x1 = 100; double x2 = 101; repeated string x3 = 1000; Part x4 = 102;");
}

#[test]
fn proto2_is_read_and_written_as_the_library_does() {
    agree(PROTO2, "[packed = true]", "repeated group X = 100 { optional group Y = 100 { optional int64 z = 1; } }");
}

/// A key decides a message's partition, so it must have the bytes that other producers give it.
#[test]
fn a_message_without_maps_has_the_bytes_that_the_library_gives_it() {
    let text = PROTO3.replace("PACKING", "").replace("MORE", "");
    let (protos, descriptor, mut rng) = (Protos::of_text(&text).unwrap(), descriptor(&text), Rng::with_seed(1));
    let left_out = ["again", "counts", "named", "both", "at", "any", "price"];
    let message = |_| {
        let mut message = random_message(&mut rng, &descriptor, 0);
        left_out.iter().for_each(|name| message.clear_field_by_name(name));
        message.encode_to_vec()
    };
    let messages: Vec<Vec<u8>> = (0..100).map(message).collect();
    let columns: Vec<SourceColumn> = protos.columns().unwrap().1.into_iter().rev().map(SourceColumn::from).collect();
    let written = encode(&protos, &fields(&columns), &decode(&protos, &columns, &messages).unwrap().0).unwrap();
    assert_eq!(written, Vec::from_iter(messages.into_iter().map(Ok)));
}
