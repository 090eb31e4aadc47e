//! Dates, lists and structs pass between wasmill's files and DuckDB's, and both agree on local time.

use serde_json::{Value, json};

use crate::support::{Folder, Process, checkout};

const ITEMS: &str = "list<struct<sku: string, qty: int64, price: decimal(9,2), tags: list<string>>>";
const SHIP: &str = "struct<due: date, seen: list<timestamp>, place: struct<lat: float64, exact: bool>>";

/// With nulls and empty lists at each level, and narrower integers than ours.
const ORDERS: &str = "SET TimeZone = 'UTC'; CREATE TABLE orders AS SELECT n AS id, DATE '1969-12-01' + n::INT AS day,
    if(n % 7 = 0, NULL, [if((n + i) % 5 = 0, NULL, {
        sku: 'a,\"é' || i, qty: nullif(i, 2)::SMALLINT, price: (n / 4)::DECIMAL(9,2), tags: if(i = 1, NULL, [t::TEXT FOR t IN range(i)])
    }) FOR i IN range(n % 4)]) AS items,
    if(n % 3 = 0, NULL, {
        due: if(n % 2 = 0, NULL, DATE '2024-03-10'), seen: [make_timestamptz(n * 1000001), NULL],
        place: if(n % 5 = 0, NULL, {lat: n / 8, exact: n % 4 = 0})
    }) AS ship
    FROM range(3000) numbers(n);";

fn duckdb(folder: &Folder, sql: &str) -> Vec<Value> {
    Process::start(folder.program(checkout("scripts/duckdb").to_str().unwrap()).args(["run", sql])).finish(0).rows()
}

#[test]
fn duckdbs_files_pass_through_every_format_and_back_to_it() {
    let folder = Folder::new();
    duckdb(&folder, &format!("{ORDERS} COPY orders TO 'in.parquet' (ROW_GROUP_SIZE 2048); COPY orders TO 'in.jsonl'"));
    let proposed = |file: &str| folder.call(&format!("schema {file} --json"), 0).json()["columns"].take();
    let columns = json!({"id": "int64", "day": "date", "items": ITEMS, "ship": SHIP});
    assert_eq!(proposed("in.parquet"), columns);
    assert_eq!(proposed("in.jsonl")["items"], ITEMS.replace("decimal(9,2)", "float64"));

    let copy = |from: &str, format: &str, to: &str| {
        let job = format!(
            "parallelism = 1
            source.in = {{ type = 'file', path = '{from}', columns = {{ id = 'int64', day = 'date', items = '{ITEMS}', ship = '{SHIP}' }} }}
            sink.out = {{ input = 'in', type = 'file', path = '{to}', format = '{format}' }}"
        );
        folder.write(&format!("{to}.toml"), job);
        folder.call(&format!("run {to}.toml"), 0);
    };
    copy("in.parquet", "avro", "a");
    copy("a", "csv", "b");
    copy("b", "jsonl", "c");
    copy("c", "parquet", "d");
    copy("in.jsonl", "parquet", "e");
    for rows in [
        "FROM 'd/*.parquet'",
        "FROM 'e/*.parquet'",
        "FROM read_json('c/*')",
        "SELECT id, day, items::JSON, ship::JSON FROM 'b/*.csv'",
    ] {
        let check = format!(
            "{ORDERS} CREATE TABLE back AS FROM orders LIMIT 0; INSERT INTO back {rows};
            SELECT count(*) AS all_rows, (SELECT count(*) FROM (FROM orders EXCEPT FROM back)) AS lost FROM back"
        );
        assert_eq!(duckdb(&folder, &check), [json!({"all_rows": 3000, "lost": 0})], "{rows}");
    }
}

#[test]
fn local_times_and_folders_are_duckdbs() {
    let folder = Folder::with_job(
        "source.in = { type = 'file', path = 'in.csv', time-zone = 'America/New_York', columns = { text = 'string', at = { type = 'timestamp', from = 'text' } } }
        [sink.out]\ninput = 'in'\ntype = 'file'\npath = 'out'\nformat = 'parquet'\ntime-zone = 'Asia/Kolkata'
        partition-by = [{ name = 'day', column = 'at', format = '%F' }, { name = 'home', column = 'at', format = '%F', time-zone = 'America/New_York' }]",
    );
    // Around the hour that the clocks skip.
    let times = "range(TIMESTAMP '2024-03-08', TIMESTAMP '2024-03-13', INTERVAL 10 MINUTE) times(text)";
    duckdb(&folder, &format!("COPY (FROM {times}) TO 'in.csv'"));
    folder.call("run job.toml", 0);
    let check =
        "SELECT count(*) AS right_rows FROM 'out/*/*/*.parquet' WHERE \"at\" = timezone('America/New_York', text::TIMESTAMP)
        AND day = timezone('Asia/Kolkata', \"at\")::DATE AND home = text::TIMESTAMP::DATE";
    assert_eq!(duckdb(&folder, check), [json!({"right_rows": 5 * 24 * 6})]);

    for (setting, words) in [
        ("source.in.time-zone=Berlin", "did you mean `Europe/Berlin`"),
        ("source.in.utc-offset=+01:00", "beside `time-zone`"),
        ("sink.out.partition-by=['text']", "without a `format` in `partition-by`"),
        ("source.in.columns.at.type=date", "`time-zone` needs a timestamp"),
        ("source.in.columns.at.type=list<date>", "a list or struct cannot name a folder"),
    ] {
        folder.call(&format!("check job.toml --set {setting}"), 2).says(&[words]);
    }
}
