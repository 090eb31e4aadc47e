//! Each job of `benches/nexmark` gives what DuckDB computes from the same events.

use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Folder, Process, build_guests, checkout};

const TABLES: [&str; 3] = ["person", "auction", "bid"];

/// Where a job's tables come from.
#[derive(Clone, Copy)]
enum Events {
    /// The generator's first so many.
    Generated(u32),
    /// The files that `awkward.sql` writes.
    Awkward,
}

impl Events {
    fn folder(self) -> &'static str {
        match self {
            Self::Generated(_) => "generated",
            Self::Awkward => "awkward",
        }
    }

    /// The keys of the source of one table.
    fn source(self, table: &str) -> String {
        match self {
            Self::Generated(count) => format!("{}\nevents = {count}", endless_source(table)),
            Self::Awkward => format!("type = 'file'\npath = 'awkward/{table}'\ncolumns = {{ {} }}", columns_of(table)),
        }
    }
}

/// As the job files have it.
fn endless_source(table: &str) -> String {
    format!("type = \"nexmark\"\ntable = \"{table}\"")
}

fn columns_of(table: &str) -> String {
    let [int64, timestamp, string] = match table {
        "person" => ["id", "date_time", "name city state"],
        "auction" => ["id initial_bid reserve seller category", "date_time expires", "item_name description extra"],
        _ => ["auction bidder price", "date_time", "channel url extra"],
    };
    let types = [("int64", int64), ("timestamp", timestamp), ("string", string)];
    let columns = types.iter().flat_map(|(kind, names)| names.split(' ').map(move |name| format!("{name} = '{kind}'")));
    columns.collect::<Vec<_>>().join(", ")
}

/// Runs `sql` with a view of each table.
fn duckdb(folder: &Folder, events: &str, sql: &str) -> Vec<Value> {
    let views = TABLES.map(|table| format!("CREATE VIEW {table} AS FROM '{events}/{table}/*.parquet';")).concat();
    let mut command = folder.program(checkout("scripts/duckdb").to_str().unwrap());
    Process::start(command.arg("run").arg(format!("SET TimeZone = 'UTC'; {views} {sql}"))).finish(0).rows()
}

/// A folder with the generator's first events, as files.
fn generate(count: u32) -> Folder {
    let steps = TABLES.map(|table| {
        let source = Events::Generated(count).source(table);
        let sink = format!("input = '{table}'\ntype = 'file'\nformat = 'parquet'\npath = 'generated/{table}'");
        format!("[source.{table}]\n{source}\n[sink.{table}-files]\n{sink}\n")
    });
    let folder = Folder::with_job(&steps.concat());
    folder.call("run job.toml", 0);
    folder
}

fn awkward_events() -> Folder {
    let folder = generate(15_000);
    for table in TABLES {
        fs::create_dir_all(folder.path("awkward").join(table)).unwrap();
    }
    duckdb(&folder, "generated", include_str!("awkward.sql"));
    folder
}

fn queries() -> Vec<String> {
    let paths = fs::read_dir(checkout("benches/nexmark")).unwrap().map(|entry| entry.unwrap().path());
    let jobs = paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml"));
    let mut queries: Vec<_> = jobs.map(|path| path.file_stem().unwrap().to_string_lossy().into_owned()).collect();
    queries.sort();
    assert_eq!(queries.len(), 27);
    queries
}

/// Runs a query's job with some settings changed, and compares all its output, folded, with the query's view.
fn check(folder: &Folder, events: Events, query: &str, settings: &[&str]) {
    static BUILT: LazyLock<()> = LazyLock::new(|| build_guests(&["benches"]));
    LazyLock::force(&BUILT);

    let job = fs::read_to_string(checkout(&format!("benches/nexmark/{query}.toml"))).unwrap();
    let job = TABLES.iter().fold(job, |job, table| job.replace(&endless_source(table), &events.source(table)));
    folder.write(&format!("{query}.toml"), job.replace("../../target", checkout("target").to_str().unwrap()));
    let sink = ["type=file", "format=parquet", &format!("path={query}"), "change-column=change"];
    let sink: String = sink.iter().flat_map(|key| [" --set sink.out.", key]).collect();
    let settings: String = settings.iter().flat_map(|setting| [" --set ", setting]).collect();
    folder.call(&format!("run {query}.toml --fresh --earlier-output delete{sink}{settings}"), 0);

    let (view, files) = (query.trim_end_matches("-steps"), format!("'{query}/**/*.parquet'"));
    let output = match query {
        "q12" => format!("(SELECT bidder, change, sum(bid_count) AS bid_count FROM {files} GROUP BY ALL)"),
        _ => files,
    };
    let comparison = format!(
        "WITH weighed AS (
            SELECT * EXCLUDE (change), if(change IN ('insert', 'update-after'), 1, -1) AS weight FROM {output}
            UNION ALL BY NAME SELECT *, -1 AS weight FROM {view}
        ), wrong AS (SELECT * EXCLUDE (weight), sum(weight) AS surplus FROM weighed GROUP BY ALL HAVING surplus <> 0)
        SELECT (SELECT count(*) FROM {view}) AS expected, (SELECT list(wrong)[:5] FROM wrong) AS wrong_rows"
    );
    let found = &duckdb(folder, events.folder(), &[include_str!("queries.sql"), &comparison].concat())[0];
    assert_ne!(found["expected"], 0, "{query} has no result on these events");
    assert!(found["wrong_rows"].is_null(), "{query}{settings} differs from DuckDB: {found:#}");
}

#[test]
fn every_query_is_right_on_the_generators_events() {
    let count = 110_000;
    let folder = generate(count);
    for query in queries() {
        check(&folder, Events::Generated(count), &query, &[]);
    }
}

#[test]
fn every_query_is_right_on_ties_and_disorder_at_another_parallelism() {
    let folder = awkward_events();
    for query in queries() {
        check(&folder, Events::Awkward, &query, &["parallelism=3", "buffer=16KiB"]);
    }
}

#[test]
fn a_join_is_right_whichever_table_is_read_first() {
    let folder = awkward_events();
    let joins = [
        ("q3", "suggestions", ["person", "auction"]),
        ("q4", "sales", ["auction", "bid"]),
        ("q8", "new-sellers", ["person", "auction"]),
        ("q9", "won", ["auction", "bid"]),
    ];
    for (query, step, inputs) in joins {
        for first in inputs {
            let bootstrap = format!("operator.{step}.inputs.{first}.bootstrap=true");
            check(&folder, Events::Awkward, query, &["parallelism=1", &bootstrap]);
        }
    }
}
