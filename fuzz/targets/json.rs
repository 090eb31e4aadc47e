//! Two bytes of types, then lines. Each decodes after the others as it does alone, and its text is serde_json's.
#![no_main]

use arrow_array::cast::AsArray;
use serde_json::Value;
use wasmill_api::{ColumnType, TimeUnit};
use wasmill_formats::ReadOptions;
use wasmill_formats::fuzzing::{BatchBuilder, Json};
use wasmill_fuzz::{column, column_type, pick, rows_of};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[first, second, ref text @ ..] = data else { return };
    let mut columns = [
        column("s", ColumnType::String),
        column("a", column_type(first)),
        column("b.c", column_type(first >> 4)),
        column(pick(second >> 4, &["d.0", "d.1.c", "a", "b"]), column_type(second)),
    ];
    columns[1].unit = Some(TimeUnit::Ms);
    let decoder = || Json::new(&columns, false).unwrap();
    let rows = || BatchBuilder::new(&columns, &ReadOptions::default()).unwrap();
    let (mut cached, mut together, mut alone) = (decoder(), rows(), rows());
    let mut texts = Vec::new();
    for line in text.split(|byte| matches!(byte, b'\n' | b'\r')) {
        let outcome = cached.decode(line, &mut together);
        assert_eq!(outcome, decoder().decode(line, &mut alone));
        together.truncate(together.count);
        alone.truncate(alone.count);
        texts.extend(outcome.map(|()| serde_json::from_slice::<Value>(line).unwrap_or_default()));
    }
    let (together, alone) = (together.finish().unwrap(), alone.finish().unwrap());
    assert_eq!(together.columns, alone.columns);
    for (row, theirs) in rows_of(&together.columns, texts.len()).iter().zip(texts) {
        if let Some(text) = theirs["s"].as_str() {
            assert_eq!(row[0].as_string::<i32>().iter().next(), Some(Some(text)));
        }
    }
});
