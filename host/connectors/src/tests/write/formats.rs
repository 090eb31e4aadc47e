use std::sync::Arc;

use arrow_array::{BinaryArray, BooleanArray, Decimal128Array, Float64Array, TimestampMicrosecondArray};
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};

use super::*;

const EVERY_TYPE: [(&str, ColumnType); 8] = [
    ("b", ColumnType::Bool),
    ("i", ColumnType::Int64),
    ("f", ColumnType::Float64),
    ("d", ColumnType::Decimal { precision: 9, scale: 2 }),
    ("t", ColumnType::Timestamp),
    ("s,", ColumnType::String),
    ("y", ColumnType::Bytes),
    ("j", ColumnType::Json),
];

/// Ordinary values, nulls, and edge cases.
fn every_type() -> Batch {
    Batch::new(
        3,
        vec![
            Arc::new(BooleanArray::from(vec![Some(true), None, Some(false)])),
            Arc::new(Int64Array::from(vec![Some(-7), None, Some(i64::MAX)])),
            Arc::new(Float64Array::from(vec![Some(1.5), None, Some(f64::NEG_INFINITY)])),
            Arc::new(Decimal128Array::from(vec![Some(1250), None, Some(-1)]).with_precision_and_scale(9, 2).unwrap()),
            Arc::new(TimestampMicrosecondArray::from(vec![Some(0), None, Some(1_500_000)]).with_timezone("UTC")),
            Arc::new(StringArray::from(vec![Some("é \"x\"\n"), None, Some("")])),
            Arc::new(BinaryArray::from(vec![Some(&b"\xff"[..]), None, Some(b"")])),
            Arc::new(StringArray::from(vec![Some("{\"k\":\n1}"), None, Some("2")])),
        ],
    )
}

#[test]
fn json_lines_spell_every_type() {
    let expected = r#"{"b":true,"i":-7,"f":1.5,"d":12.50,"t":"1970-01-01T00:00:00Z","s,":"é \"x\"\n","y":"/w==","j":{"k":1}}
{"b":null,"i":null,"f":null,"d":null,"t":null,"s,":null,"y":null,"j":null}
{"b":false,"i":9223372036854775807,"f":"-Infinity","d":-0.01,"t":"1970-01-01T00:00:01.500Z","s,":"","y":"","j":2}
"#;
    assert_eq!(Job::new(Format::JSONL, &EVERY_TYPE).run(&[every_type()]), [expected]);
}

#[test]
fn csv_spells_every_type_and_tells_null_from_empty() {
    let expected = r#"b,i,f,d,t,"s,",y,j
true,-7,1.5,12.50,1970-01-01T00:00:00.000000Z,"é ""x""
",/w==,"{""k"":1}"
,,,,,,,
false,9223372036854775807,-inf,-0.01,1970-01-01T00:00:01.500000Z,"","",2
"#;
    assert_eq!(Job::new(Format::CSV, &EVERY_TYPE).run(&[every_type()]), [expected]);
}

#[test]
fn csv_has_no_blank_line_and_a_header_in_each_file() {
    let job = Job::new(Format::CSV, &[("s", ColumnType::String)]).rolling(Some(9), None);
    assert_eq!(job.run(&[strings(&[None, Some(" a"), Some("b\r")])]), ["s\n\"\"\n\" a\"\n", "s\n\"b\r\"\n"]);
}

#[test]
fn lines_reject_a_row_rather_than_change_its_value() {
    let job = Job::new(Format::LINES, &[("line", ColumnType::String)]);
    let sink = job.start(&[]);
    let mut writer = sink.writer(RUN, 0, 1).unwrap();
    for (value, cause) in
        [(None, "a null"), (Some("a\nb"), "line break"), (Some("a\r"), "line break"), (Some("a\rb"), "line break")]
    {
        writer.write(&strings(&[value])).unwrap();
        let [reject] = &writer.take_rejects()[..] else { panic!("{value:?} is not rejected once") };
        assert!(reject.error.contains(cause));
        assert_eq!(reject.record, Some(serde_json::json!({ "line": value }).to_string()));
    }
    assert!(barrier(&mut *writer, 1, false).ready.is_empty());

    writer.write(&strings(&[Some("\n"), Some("\"a\","), None, Some(""), Some("\n")]).slice(1, 4)).unwrap();
    assert_eq!(writer.take_rejects().len(), 2);
    sink.commit(&barrier(&mut *writer, 2, true).ready).unwrap();
    assert_eq!(job.texts(), ["\"a\",\n\n"]);
}

#[test]
fn lines_of_bytes_are_written_as_they_are() {
    let job = Job::new(Format::LINES, &[("line", ColumnType::Bytes)]);
    let (sink, ready) = job.pending(&[every_type().project(&[6]).slice(0, 1)]);
    sink.commit(&ready).unwrap();
    assert_eq!(job.committed().into_values().collect::<Vec<_>>(), [b"\xff\n"]);
}

#[test]
fn parquet_reads_back_with_every_codec() {
    for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
        let mut job = Job::new(Format::PARQUET, &EVERY_TYPE);
        job.files.compression = compression;
        let (sink, ready) = job.pending(&[every_type().slice(0, 1), every_type().slice(1, 2)]);
        sink.commit(&ready).unwrap();
        let (name, file) = job.committed().pop_first().unwrap();
        assert!(name.ends_with(".parquet"));
        assert_eq!(read_parquet(file).1.columns(), every_type().columns);
    }
}

#[test]
fn a_wide_parquet_file_gathers_its_batches_in_one_row_group() {
    let names: Vec<_> = (0..1000).map(|n| format!("c{n}")).collect();
    let schema: Vec<_> = names.iter().map(|name| (name.as_str(), ColumnType::Int64)).collect();
    let job = Job::new(Format::PARQUET, &schema);
    let batch = Batch::new(2, vec![numbers(0..2).columns.remove(0); names.len()]);
    // So many pass the backlog's limit, and reach the encoder in two turns.
    let (sink, ready) = job.pending(&vec![batch; 130]);
    sink.commit(&ready).unwrap();
    assert_eq!(read_parquet(job.committed().pop_first().unwrap().1).0, [260]);
}

#[test]
fn parquet_row_groups_are_bounded_and_leave_memory_before_the_barrier() {
    let job = Job::new(Format::PARQUET, &[("n", ColumnType::Int64)]);
    let sink = job.start(&[]);
    let mut writer = sink.writer(RUN, 0, 1).unwrap();
    writer.write(&numbers(0..140_000)).unwrap();
    assert!(fs::metadata(&job.hidden()[0]).unwrap().len() > 100_000);
    sink.commit(&barrier(&mut *writer, 1, false).ready).unwrap();
    let (row_groups, rows) = read_parquet(job.committed().pop_first().unwrap().1);
    assert_eq!(row_groups, [131_072, 8928]);
    assert_eq!(rows.columns(), numbers(0..140_000).columns);
}

#[test]
fn parquet_partitions_hold_only_their_own_rows() {
    let job = Job::new(Format::PARQUET, &[("n", ColumnType::Int64)]).partitioned("n", 0, None);
    let (sink, ready) = job.pending(&[numbers([1, 2, 1])]);
    sink.commit(&ready).unwrap();
    let files: Vec<_> = job.committed().into_values().map(|file| read_parquet(file).1.columns().to_vec()).collect();
    assert_eq!(files, [numbers([1, 1]).columns, numbers([2]).columns]);
}

#[test]
fn debezium_pairs_updates_across_batches_but_never_across_a_barrier() {
    let job = Job::new(Format::DEBEZIUM_JSON, &[("n", ColumnType::Int64)]);
    let batches = [
        changed(numbers(1..=4), &[INSERT, UPDATE_BEFORE, UPDATE_AFTER, UPDATE_BEFORE]),
        numbers([]),
        changed(numbers(5..=8), &[UPDATE_AFTER, UPDATE_AFTER, DELETE, UPDATE_BEFORE]),
        numbers([9]),
        changed(numbers([10]), &[UPDATE_BEFORE]),
    ];
    let expected = r#"{"before":null,"after":{"n":1},"op":"c"}
{"before":{"n":2},"after":{"n":3},"op":"u"}
{"before":{"n":4},"after":{"n":5},"op":"u"}
{"before":null,"after":{"n":6},"op":"u"}
{"before":{"n":7},"after":null,"op":"d"}
{"before":{"n":8},"after":null,"op":"d"}
{"before":null,"after":{"n":9},"op":"c"}
{"before":{"n":10},"after":null,"op":"d"}
"#;
    assert_eq!(job.run(&batches), [expected]);
}

#[test]
fn an_update_that_changes_partition_is_deleted_from_the_old_one() {
    let job = Job::new(Format::DEBEZIUM_JSON, &[("n", ColumnType::Int64)]).partitioned("n", 0, None);
    let files = job.run(&[changed(numbers([1, 2, 2, 1]), &[UPDATE_BEFORE, UPDATE_AFTER, UPDATE_BEFORE, UPDATE_AFTER])]);
    let expected = r#"{"before":{"n":1},"after":null,"op":"d"}
{"before":null,"after":{"n":1},"op":"u"}
"#;
    assert_eq!(files[0], expected);
}

#[test]
fn the_change_column_comes_last() {
    let mut job = Job::new(Format::CSV, &[("n", ColumnType::Int64)]);
    job.change_column = Some("op".into());
    let files = job.run(&[numbers([0]), changed(numbers(1..=3), &[UPDATE_BEFORE, UPDATE_AFTER, DELETE])]);
    assert_eq!(files, ["n,op\n0,insert\n1,update-before\n2,update-after\n3,delete\n"]);
}

#[test]
fn what_cannot_be_written_is_refused_without_touching_the_disk() {
    assert!(Job::new(Format::LINES, &EVERY_TYPE).refusal().contains("`select`"));
    assert!(Job::new(Format::CSV, &[]).refusal().contains("at least one column"));
    let mut job = Job::new(Format::CSV, &EVERY_TYPE);
    job.sink()
        .unwrap()
        .check(&Start { run: RUN, earlier_runs: &[], earlier_output: EarlierOutput::Refuse, recovered: &[] })
        .unwrap();
    assert!(!job.out().exists());
    fs::write(job.out(), "").unwrap();
    assert!(job.refusal().contains("is a file"));
    job.files.path = Text::Plain("out/under".into());
    assert!(job.refusal().contains("is a file"));
    (job.files.path, job.change_column) = (Text::Plain("free".into()), Some("i".into()));
    assert!(job.refusal().contains("already a column"));
}

#[test]
fn helpers_change_no_byte_of_any_file() {
    let kinds = [change::INSERT, change::UPDATE_BEFORE, change::UPDATE_AFTER].into_iter().cycle();
    let changes = Batch { changes: Some(kinds.take(90_000).collect()), ..numbers(0..90_000) };
    for (format, batch) in [(Format::CSV, numbers(0..90_000)), (Format::DEBEZIUM_JSON, changes)] {
        let [alone, helped] = [1, 3].map(|cores| {
            let job = Job { cores, ..Job::new(format, &[("n", ColumnType::Int64)]) };
            job.rolling(Some(150_000), None).run(std::slice::from_ref(&batch))
        });
        assert!(alone.len() > 2 && alone == helped, "{}", format.name);
    }
}
