//! A letter that says which part of a checkpoint follows. What is read must be read the same once it is written again.
#![no_main]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bytes::Bytes;
use wasmill_api::{ColumnType, Fault, Field, Storage};
use wasmill_checkpoint::{DumpOptions, dump, recode_rows, summarize};
use wasmill_connectors::files::fuzzing::{FileRange, Identity, escape, unescape};
use wasmill_formats::ReadOptions;
use wasmill_formats::fuzzing::csv_reader;
use wasmill_fuzz::{column, column_type, rows_of};
use wasmill_plan::StoredType;
use wasmill_state::{Encoder, decode, merge, records};

libfuzzer_sys::fuzz_target!(|data: &[u8]| match data {
    [b'r', run @ ..] => check_records(run),
    [b'k', types, key @ ..] => check_key(&fields(*types), key),
    [b'f', types, rows @ ..] => check_rows_in_flight(fields(*types), *types >= 128, rows),
    [b'm', body @ ..] => check_manifest(body),
    [b'l', text @ ..] => check_layout(&String::from_utf8_lossy(text)),
    [b'p', position @ ..] => check_position(position),
    [b'n', name @ ..] => check_split_name(name),
    _ => {}
});

fn fields(types: u8) -> Vec<Field> {
    vec![Field::new("a", column_type(types)), Field::new("b", column_type(types >> 3))]
}

fn check_records(run: &[u8]) {
    let Ok(written) = records(run).collect::<Result<Vec<_>, _>>() else { return assert!(merge(&[run], true).is_err()) };
    let model: BTreeMap<_, _> = written.iter().map(|record| ((record.key, record.subkey), record.value)).collect();
    let merged = merge(&[run, &[], run], true).unwrap();
    let mut kept: Vec<_> = records(&merged).map(Result::unwrap).map(|it| ((it.key, it.subkey), it.value)).collect();
    kept.sort_by_key(|(name, _)| *name);
    assert_eq!(kept, Vec::from_iter(model));
}

fn check_key(fields: &[Field], key: &[u8]) {
    let Ok(columns) = decode(fields, [key].into_iter()) else { return };
    let mut again = Vec::new();
    Encoder::values(&columns).encode(0, &mut again);
    assert_eq!(again.len(), key.len());
    assert_eq!(rows_of(&columns, 1), [decode(fields, [&again[..]].into_iter()).unwrap()]);
}

fn check_rows_in_flight(fields: Vec<Field>, timed: bool, bytes: &[u8]) {
    let Some((batch, stored)) = recode_rows(bytes, fields.clone(), timed) else { return };
    let (again, _) = recode_rows(&stored, fields, timed).unwrap();
    assert_eq!(stored.len(), bytes.len());
    assert_eq!(rows_of(&batch.columns, batch.rows), rows_of(&again.columns, again.rows));
    assert_eq!((batch.times, batch.changes), (again.times, again.changes));
}

fn check_layout(text: &str) {
    if let Ok(layout) = text.parse::<StoredType>() {
        assert_eq!(layout.to_string().parse(), Ok(layout));
    }
}

fn check_position(position: &[u8]) {
    let Ok((identity, inner)) = Identity::in_position(position) else { return };
    if let Some(identity) = identity {
        let stored = identity.before(inner);
        let (again, same_inner) = Identity::in_position(&stored).unwrap();
        assert_eq!((format!("{:?}", Some(identity)), inner), (format!("{again:?}"), same_inner));
    }
    let columns = [column("a", ColumnType::Int64)];
    if let Ok(mut reader) = csv_reader(b"a\n1\nx\n", &columns, &ReadOptions::default(), Some(inner)) {
        reader.read(10).unwrap();
    }
}

fn check_split_name(name: &[u8]) {
    let path = Path::new(OsStr::from_bytes(name));
    assert_eq!(unescape(&escape(path, "%#")).as_os_str(), path.as_os_str());
    if let (_, Some(part)) = FileRange::in_name(&String::from_utf8_lossy(name)) {
        assert!(part.range().start <= part.range().end);
        assert_eq!(FileRange::in_name(&part.to_string()).1.map(FileRange::range), Some(part.range()));
    }
}

fn check_manifest(body: &[u8]) {
    let first_line = format!("wasmill-checkpoint {:016x}\n", xxhash_rust::xxh3::xxh3_64(body));
    let storage = Fixture([first_line.as_bytes(), body].concat().into());
    if summarize(&storage).is_ok() {
        let mut is_json = |line: &str| {
            serde_json::from_str::<&serde_json::value::RawValue>(line).unwrap();
            Ok(())
        };
        _ = dump(&storage, DumpOptions { step: None, show_sensitive: true }, &mut is_json);
    }
}

/// The engine's committed checkpoint, with another manifest.
struct Fixture(Bytes);

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../host/engine/tests/fixtures/checkpoint-1");
const MANIFEST: &str = "manifests/000000000003";

impl Storage for Fixture {
    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        assert!(!name.starts_with('/') && !name.contains(".."), "{name} is outside the storage");
        let stored = || std::fs::read(Path::new(FIXTURE).join(name)).ok().map(Bytes::from);
        let (whole, range) = (if name == MANIFEST { Some(self.0.clone()) } else { stored() }, range.unwrap_or(0..!0));
        Ok(whole.map(|whole| {
            let end = whole.len().min(range.end as usize);
            whole.slice(end.min(range.start as usize)..end)
        }))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        Ok(if folder == "manifests" { vec![MANIFEST.into(), format!("{MANIFEST}.published")] } else { Vec::new() })
    }

    fn create(&self, name: &str, _: Vec<Bytes>) -> Result<bool, Fault> {
        panic!("inspecting wrote {name}")
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        panic!("inspecting deleted {name}")
    }

    fn locate(&self, name: &str) -> String {
        name.into()
    }
}
