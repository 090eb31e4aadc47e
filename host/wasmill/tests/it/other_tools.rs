//! pandas, pyarrow, polars and DuckDB read what the file sink writes. `other_tools.py` opens it.

use serde_json::{Value, json};

use crate::support::{Folder, Process, checkout};

const COLUMNS: &str = "{ id = 'int64', b = 'bool', i = 'int64', f = 'float64', d = 'decimal(9,2)', t = 'timestamp', \
                       s = 'string', y = 'bytes', j = 'json', code = 'string', none = 'string', day = 'date', \
                       l = 'list<struct<k: int64, tags: list<string>>>' }";

fn rows() -> Vec<Value> {
    let long = "Государственный университет имени Ломоносова";
    let columns = [
        ("b", json!([true, false, null])),
        ("i", json!([-7, 5_000_000_000_i64, null])),
        ("f", json!(["1.5", "Infinity", "-Infinity", "1e300", null])),
        ("d", json!(["12.50", "-0.01", null])),
        ("t", json!(["2024-01-01T10:30:00Z", "2024-01-01T10:30:00.250Z", "1969-12-31T23:59:59.000001Z", null])),
        ("s", json!(["a", "", null, "NULL", "__HIVE_DEFAULT_PARTITION__", "a/b=c%2F d", "..", "x,\"y\"", "7", long])),
        ("y", json!(["/wA=", "", "0007", null])),
        ("j", json!([null, 1])),
        ("code", json!(["007", "7", "0x7", "0", "-0"])),
        ("none", json!([null])),
        ("day", json!(["2024-03-10", null, "1969-12-31"])),
        ("l", json!([[{"k": 1, "tags": ["a", null]}, null, {"k": 2, "tags": []}], [], null])),
    ];
    let row = |id: usize| {
        let cells = columns.iter().map(|(name, values)| (*name, values[id % values.as_array().unwrap().len()].clone()));
        cells.chain([("id", json!(id))]).collect()
    };
    (0..20).map(row).collect()
}

#[test]
fn four_tools_read_the_right_values_from_partitions_of_every_type_and_from_text() {
    let levels = ["'b'", "'i'", "'f'", "'d'", "'t'", "'s'", "'y'", "'j'", "'code'", "'none'", "'day'"];
    let levels =
        [&levels[..], &["{ column = 't', format = '%F' }", "{ name = 'hour', column = 't', format = '%H' }, 'b'"]]
            .concat();
    let sink = |path: &str, keys: &str| {
        format!("sink.{} = {{ input = 'in', type = 'file', path = '{path}', {keys} }}\n", path.replace('/', "-"))
    };
    let mut text =
        format!("parallelism = 1\nsource.in = {{ type = 'file', path = 'in.jsonl', columns = {COLUMNS} }}\n");
    for (index, level) in levels.iter().enumerate() {
        text += &sink(&format!("parquet/{index}"), &format!("format = 'parquet', partition-by = [{level}]"));
    }
    text += &sink("csv", "format = 'csv'");
    text += &sink("jsonl", "drop = ['f']");
    text += &sink("jsonl-by-id", "select = ['id', 's'], partition-by = ['id']");
    let (job, mut rows) = (Folder::with_job(&text), rows());
    job.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    job.call("run job.toml", 0);

    // A `json` column is its text in Parquet.
    rows.iter_mut().filter(|row| !row["j"].is_null()).for_each(|row| row["j"] = json!(row["j"].to_string()));
    job.write("expected.json", json!(rows).to_string());
    let mut command = job.program(checkout("scripts/duckdb").to_str().unwrap());
    command.arg("python").arg(checkout("host/wasmill/tests/it/other_tools.py"));
    assert_eq!(Process::start(&mut command).finish(0).json(), levels.len());
}
