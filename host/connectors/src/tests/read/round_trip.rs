use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_api::text::row_json;
use wasmill_api::{
    Buffers, Changes, ColumnType, Delivery, EarlierOutput, MAX_NESTING, SinkConnector, SinkSpec, SinkStep, Start,
    arrow_type,
};
use wasmill_formats::Compression;

use super::*;
use crate::files::FileSink;

const DECLARED: &str = "b:bool i:int64 f:float64 d:decimal(38,3) t:timestamp s:string y:bytes j:json";
const ROWS: &str = r#"
{"b":true,"i":-9223372036854775808,"f":"NaN","d":-0.001,"t":"0001-01-01","s":" a,\"b\"\r\n","y":"/wA=","j":{"k":["N"]}}
{"b":false,"i":1000,"f":1.234,"d":1.000,"t":"+294247-01-10T04:00:54.775807Z","s":"","y":"","j":"text"}
{"f":"-Infinity","t":"-0001-12-31T23:59:59.5Z","s":"NA","j":1}
{"f":5e-324}
"#;

/// All of a job's rows, of which none may be rejected.
fn batch(job: &Job) -> Batch {
    let (source, mut batches) = (job.source().unwrap(), Vec::new());
    let mut reader = source.open(&source.splits(1, &[]).unwrap()[0], None, Waker::noop()).unwrap();
    // Few rows at a time, so that Parquet's batches are slices.
    while let Read::Rows(batch, rejects) = reader.read(7).unwrap() {
        assert_eq!(rejects, []);
        batches.push(batch);
    }
    Batch::concat(&batches).unwrap()
}

/// Writes rows of these columns to a new folder, and has the job read that.
fn write(job: &mut Job, schema: &[Field], format: Format, compression: Option<Compression>, batches: &[Batch]) {
    let path = Text::Plain(format!("{format:?}-{compression:?}"));
    (job.file.path, job.file.format) = (path.clone(), Some(format));
    let connector = SinkConnector::new("file", FileSink { compression, ..FileSink::plain(path, format) }, |it| it);
    let spec = SinkSpec { connector, delivery: Delivery::ExactlyOnce, change_column: None };
    let step = SinkStep { name: "out", spec: &spec, schema, changes: Changes::InsertOnly };
    let sink = spec.connector.open(step, &Environment::plain(job.folder.path())).unwrap();
    sink.start(&Start { run: "a1", earlier_runs: &[], earlier_output: EarlierOutput::Refuse, recovered: &[] }).unwrap();
    let mut writer = sink.writer("a1", 0, 1).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    let prepared = writer.prepare(1, true).unwrap();
    prepared.sync.map_or(Ok(()), |sync| sync()).unwrap();
    sink.commit(&prepared.ready).unwrap();
}

fn schema(job: &Job) -> Vec<Field> {
    job.columns.iter().map(|column| column.field.clone()).collect()
}

#[test]
fn what_a_file_sink_writes_is_read_back_the_same() {
    let mut job = Job::with("a.jsonl", ROWS, DECLARED);
    let (expected, schema, batches) = (job.rows(), schema(&job), [batch(&job)]);
    for format in [Format::CSV, Format::JSONL, Format::PARQUET] {
        for compression in [None, Some(Compression::Gzip), Some(Compression::Zstd)] {
            write(&mut job, &schema, format, compression, &batches);
            assert_eq!(job.rows(), expected, "{format:?} {compression:?}");
        }
    }
}

const FORMATS: [Format; 5] = [Format::CSV, Format::JSONL, Format::PARQUET, Format::AVRO, Format::DEBEZIUM_JSON];

/// Each plain type, with values as they are written.
fn plain_types() -> [(&'static str, Value); 9] {
    [
        ("bool", json!([true, false])),
        ("int64", json!([0, -7, i64::MIN])),
        ("float64", json!([1.5, 5e-324, "NaN", "-Infinity"])),
        ("decimal(20,2)", json!([-0.01, 12.25])),
        ("timestamp", json!(["1969-12-31T23:59:59.999999Z", "2024-03-10T07:00:00Z"])),
        ("date", json!(["2024-03-10", "-0001-12-31", "-5877641-06-23", "+5881580-07-11"])),
        ("string", json!(["NA", " a,\"b\"\r\n", "é🦀", "[1]"])),
        ("bytes", json!(["/wA=", "AA=="])),
        ("json", json!([{"k": [1, null]}, "text", 1])),
    ]
}

fn any_type(random: &mut Rng, depth: usize) -> ColumnType {
    match random.usize(..if depth == 0 { 1 } else { 4 }) {
        0 => random.choice(plain_types()).unwrap().0.parse().unwrap(),
        1 => ColumnType::list(any_type(random, depth - 1)).unwrap(),
        _ => ColumnType::structure(any_fields(random, depth - 1)).unwrap(),
    }
}

fn any_fields(random: &mut Rng, depth: usize) -> Vec<Field> {
    (0..random.usize(1..4)).map(|place| Field::new(format!("f{place}"), any_type(random, depth))).collect()
}

fn any_value(random: &mut Rng, of: ColumnType) -> Value {
    match of {
        _ if random.usize(..6) == 0 => Value::Null,
        ColumnType::List(item) => (0..random.usize(..4)).map(|_| any_value(random, *item)).collect(),
        ColumnType::Struct(fields) => fields.iter().map(|it| (&it.name, any_value(random, it.column_type))).collect(),
        plain => {
            let (_, values) = plain_types().into_iter().find(|(name, _)| *name == plain.to_string()).unwrap();
            random.choice(values.as_array().unwrap()).unwrap().clone()
        }
    }
}

/// Leaves out some fields, as the planner does.
fn pruned(random: &mut Rng, whole: ColumnType) -> ColumnType {
    match whole {
        ColumnType::List(item) => ColumnType::list(pruned(random, *item)).unwrap(),
        ColumnType::Struct(fields) => {
            let mut fields = fields.to_vec();
            random.shuffle(&mut fields);
            fields.truncate(random.usize(1..=fields.len()));
            fields.iter_mut().for_each(|field| field.column_type = pruned(random, field.column_type));
            ColumnType::structure(fields).unwrap()
        }
        plain => plain,
    }
}

fn part(value: &Value, of: ColumnType) -> Value {
    match (of, value) {
        (ColumnType::List(item), Value::Array(items)) => items.iter().map(|it| part(it, *item)).collect(),
        (ColumnType::Struct(fields), Value::Object(_)) => {
            fields.iter().map(|field| (&field.name, part(&value[&field.name], field.column_type))).collect()
        }
        _ => value.clone(),
    }
}

/// Checks the job's rows, each of which has a number `n` and a value `v`.
#[track_caller]
fn assert_values(job: &Job, expected: &[Value]) {
    let (batch, schema) = (batch(job), schema(job));
    batch.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    assert_eq!(batch.columns[1].data_type(), &arrow_type(schema[1].column_type));
    let read = (0..batch.rows).map(|row| serde_json::from_str::<Value>(&row_json(&schema, &batch.columns, row)));
    let expected = Vec::from_iter(expected.iter().map(|value| part(value, schema[1].column_type)));
    assert_eq!(Vec::from_iter(read.map(|row| row.unwrap()["v"].take())), expected, "{:?} {schema:?}", job.file.format);
}

fn job_of(whole: ColumnType, values: &[Value]) -> Job {
    let text: String = values.iter().map(|value| format!("{}\n", json!({"n": 1, "v": value}))).collect();
    let mut job = Job::with("a.jsonl", text, "n:int64");
    job.columns.push(Field::new("v", whole).into());
    job
}

#[test]
fn slices_of_any_nested_values_pass_through_each_format_whole_or_pruned() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let whole = any_type(random, 4);
        let values = Vec::from_iter((0..30).map(|_| any_value(random, whole)));
        let mut job = job_of(whole, &values);
        assert_values(&job, &values);
        let (schema, batch) = (schema(&job), batch(&job));
        for format in FORMATS {
            write(&mut job, &schema, format, None, &[batch.slice(3, 10), batch.slice(13, 15)]);
            for declared in [whole, pruned(random, whole)] {
                job.columns[1].field.column_type = declared;
                assert_values(&job, &values[3..28]);
            }
        }
    }
}

#[test]
fn the_deepest_types_pass_through_each_format() {
    for (declared, value) in [(("list<", ">"), ("[", "]")), (("struct<a:", ">"), (r#"{"a":"#, "}"))] {
        let deepest =
            |(open, close): (&str, &str), it| format!("{}{it}{}", open.repeat(MAX_NESTING), close.repeat(MAX_NESTING));
        let values = [deepest(value, "true").parse().unwrap()];
        let mut job = job_of(deepest(declared, "bool").parse().unwrap(), &values);
        let (schema, batches) = (schema(&job), [batch(&job)]);
        for format in FORMATS {
            write(&mut job, &schema, format, None, &batches);
            assert_values(&job, &values);
        }
    }
}

#[test]
fn a_list_whose_items_are_a_slice_is_written_as_it_is() {
    let (whole, values) = ("list<bool>".parse().unwrap(), [json!([true, false])]);
    let mut job = job_of(whole, &values);
    let (schema, mut batch) = (schema(&job), batch(&job));
    let items = Arc::new(arrow_array::BooleanArray::from(vec![false, true, false]).slice(1, 2));
    batch.columns[1] =
        Buffers::List(batch.columns[1].as_list().offsets().clone(), items).into_column(whole, None).unwrap();
    for format in FORMATS {
        write(&mut job, &schema, format, None, std::slice::from_ref(&batch));
        assert_values(&job, &values);
    }
}
