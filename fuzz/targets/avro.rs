//! Two bytes of types, a schema on one line, then records. What the walker passes, arrow-avro must decode, and to
//! the same rows in one batch as one at a time.
#![no_main]

use std::sync::Arc;

use serde_json::{Value, json};
use wasmill_formats::ReadOptions;
use wasmill_formats::fuzzing::{Records, Refusal, Schema};
use wasmill_fuzz::{column, column_type, first_line, pick, rows_of};

/// A record may have no bytes.
const MAX_RECORDS: usize = 8;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[first, second, ref rest @ ..] = data else { return };
    let (line, data) = first_line(rest);
    // Few changes to JSON leave a schema, so a line may also be the choices that make one.
    let text = match line.strip_prefix(b"*") {
        Some(mut choices) => generate(&mut choices, 0).to_string().into_bytes(),
        None => line.to_vec(),
    };
    let Ok(schema) = Schema::parse(&[text]) else { return };
    let columns: Vec<_> =
        schema.fields.iter().zip([first, second]).map(|((name, _), byte)| column(name, column_type(byte))).collect();
    let options = ReadOptions { max_record_bytes: 1024, ..ReadOptions::default() };
    let Ok(mut records) = Records::new(Arc::new(schema), &columns, &options) else { return };
    let mut read = |batch_rows: usize| {
        let (mut rest, mut rows, mut errors) = (data, Vec::new(), Vec::new());
        for turn in 1..=MAX_RECORDS {
            let is_last = matches!(records.push(&mut rest), Err(Refusal::Frame(_))) || turn == MAX_RECORDS;
            let count = records.len();
            if is_last || count == batch_rows {
                let mut unfit = Vec::new();
                let columns = records.finish(&mut unfit).unwrap();
                errors.extend(unfit.into_iter().map(|(row, error)| (rows.len() + row, error)));
                rows.extend(rows_of(&columns, count));
            }
            if is_last {
                break;
            }
        }
        errors.sort();
        (rows, errors)
    };
    assert_eq!(read(MAX_RECORDS), read(1));
});

fn generate(choices: &mut &[u8], depth: usize) -> Value {
    let choice = choices.split_off_first().copied().filter(|_| depth < 8).unwrap_or(0);
    let (name, detail) = (format!("n{}", choices.len()), choice >> 4);
    let mut inner = || generate(choices, depth + 1);
    match choice % 16 {
        8 => json!({"type": "array", "items": inner()}),
        9 => json!({"type": "map", "values": inner()}),
        10 => (0..detail % 4).map(|_| inner()).collect(),
        11 => {
            let fields = (0..detail % 4).map(|at| json!({"name": format!("f{at}"), "type": inner()}));
            json!({"type": "record", "name": name, "fields": fields.collect::<Value>()})
        }
        12 => json!({"type": "enum", "name": name, "symbols": (["A", "B", "C"][..usize::from(detail % 4)])}),
        13 => {
            let (size, logical) = (pick(detail, &[0, 1, 16, 32]), pick(detail >> 2, &["", "uuid", "decimal"]));
            json!({"type": "fixed", "name": name, "size": size, "logicalType": logical, "precision": size * 2})
        }
        14 => {
            let (precision, scale) = (pick(detail, &[4, 18, 38, 76]), pick(detail >> 2, &[0, 4, 38, 76]));
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        15 => match pick(detail, &["date", "timestamp-millis", "timestamp-nanos", "local-timestamp-micros"]) {
            "date" => json!({"type": "int", "logicalType": "date"}),
            logical => json!({"type": "long", "logicalType": logical}),
        },
        _ => json!(pick(choice, &["null", "boolean", "int", "long", "float", "double", "bytes", "string"])),
    }
}
