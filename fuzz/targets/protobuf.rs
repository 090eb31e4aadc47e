//! A byte of choices, a `.proto` on one line or else none, then messages between `~`s. A message must decode after
//! others as it does alone, and to the same row once it is written again.
#![no_main]

use std::sync::LazyLock;
use std::task::Waker;

use wasmill_api::{Batch, Field, SourceColumn};
use wasmill_formats::messages::{FieldReader, Message, MessageDecoding, MessageEncoding, Side};
use wasmill_formats::protobuf::Protos;
use wasmill_formats::{Format, ReadOptions};
use wasmill_fuzz::{column_type, first_line, pick, rows_of};

/// Compiling is slow, so most inputs use one of these.
static USUAL: LazyLock<[Protos; 2]> = LazyLock::new(|| {
    let proto3 = "syntax = 'proto3'; import 'google/protobuf/struct.proto'; import 'google/protobuf/timestamp.proto';
        import 'google/protobuf/wrappers.proto'; import 'google/type/date.proto'; import 'confluent/type/decimal.proto';
        message M { int32 f0 = 1; string f1 = 2; M f2 = 3; repeated sint64 a = 4; repeated M b = 5; map<string, M> c = 6;
            map<int32, float> d = 7; oneof o { fixed64 e = 8; P f = 9; } E g = 10; google.protobuf.Timestamp h = 11;
            google.type.Date i = 12; confluent.type.Decimal j = 13; google.protobuf.Value k = 14;
            repeated google.protobuf.BytesValue l = 15; }
        message P { optional double f0 = 1; repeated E f1 = 2; } enum E { A = 0; B = 1; }";
    let proto2 = "message M { required bool f0 = 1; optional string f1 = 2 [default = 'x']; optional M f2 = 3;
        repeated group G = 4 { optional uint32 f0 = 1 [default = 7]; optional group H = 2 { repeated fixed32 f1 = 1; } } }";
    [proto3, proto2].map(|text| Protos::of_text(text).unwrap())
});

struct Bare;

impl Message for Bare {
    fn side(&self, _: Side) -> Option<&[u8]> {
        None
    }

    fn schema_id(&self, _: Side) -> Option<&[u8]> {
        None
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, ref rest @ ..] = data else { return };
    let (line, data) = first_line(rest);
    let own = line.starts_with(b"message").then(|| Protos::of_text(&String::from_utf8_lossy(line)));
    let protos = match &own {
        None => pick(choice, &[&USUAL[0], &USUAL[1]]),
        Some(Ok(own)) => own,
        Some(Err(_)) => return,
    };
    let Ok((_, mut fields)) = protos.columns() else { return };
    // One field may be read as another type than its own.
    let is_natural = choice < 0x80;
    if !is_natural {
        let name = pick(line.first().copied().unwrap_or(0), &fields).name;
        fields = vec![Field::new(name, column_type(choice >> 1))];
    }
    let columns: Vec<SourceColumn> = fields.iter().cloned().map(SourceColumn::from).collect();
    let (side, topic, protos, waker) = (Side::Value, "", Some(protos), Waker::noop());
    let options = &ReadOptions { max_record_bytes: 1 << 16, ..ReadOptions::default() };
    let decoding =
        MessageDecoding { side, columns: &columns, options, upsert: None, topic, schemas: None, protos, waker };
    let Ok(mut reader) = Format::PROTOBUF.decoder.unwrap()(&decoding) else { return };
    let messages: Vec<&[u8]> = data.split(|&byte| byte == b'~').take(8).collect();
    let together = read(&mut *reader, &messages);
    let rows = |batch: Batch| rows_of(&batch.columns, batch.rows);
    let alone: Vec<_> = messages.iter().flat_map(|message| rows(read(&mut *reader, &[message]))).collect();
    assert_eq!(rows(together.clone()), alone);

    let encoding = MessageEncoding { side, fields: &fields, topic, registry: None, schema: None, protos };
    let Ok(encoder) = Format::PROTOBUF.encoder.unwrap()(&encoding) else { return };
    let bound = encoder.bind(&together.columns);
    for (index, row) in alone.into_iter().enumerate() {
        let mut written = Vec::new();
        if bound.push(index, &mut written).is_ok() && is_natural {
            assert_eq!(rows(read(&mut *reader, &[&written])), [row]);
        }
    }
});

/// The rows of the good messages.
fn read(reader: &mut dyn FieldReader, messages: &[&[u8]]) -> Batch {
    let mut count = 0;
    for message in messages {
        count += reader.push(&Bare, Some(message), false).unwrap_or(0);
        reader.truncate(count);
    }
    reader.finish(&mut Vec::new()).unwrap()
}
