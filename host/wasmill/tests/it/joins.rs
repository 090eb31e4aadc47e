//! Each form of `join` gives what DuckDB computes from the same seeded rows, through kills, rescales and both back ends.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Folder, Process, checkout};

const ROWS: u32 = 1_500;
const COLUMNS: &str = "{ shop = 'string', item = 'int64', id = 'int64', note = 'string', at = 'timestamp' }";
const COMPARED: &str = "shop, item, id, note, \"at\", r_id, r_note, r_at";
const DISORDERED: &str = "event-time = { column = 'at', max-out-of-order = '30s' }";

/// A row whose key may have nulls, and which is up to half a minute out of order.
fn row(rng: &mut Rng, number: u32) -> Value {
    let second = (number + rng.u32(..=30)) / 3 * 3;
    let shop = [None, Some(""), Some("Zürich"), Some("a name that is too long to be stored inline")][rng.usize(..4)];
    json!({
        "shop": shop,
        "item": (rng.u8(..12) > 0).then(|| rng.i64(-5..5)),
        "id": number,
        "note": rng.bool().then(|| "é".repeat(rng.usize(..30))),
        "at": format!("2024-03-01T00:{:02}:{:02}Z", second / 60, second % 60),
    })
}

fn write(folder: &Folder, name: &str, rows: impl IntoIterator<Item = Value>) {
    folder.write(&format!("{name}.jsonl"), String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
}

/// Writes the change events of a table whose primary key is `id`, and as `NAME_end` the rows that it ends with.
fn write_table(folder: &Folder, name: &str, rng: &mut Rng) {
    let mut live = vec![Value::Null; 60];
    let event = |number| {
        let (id, mut new) = (rng.usize(..live.len()), row(rng, number));
        new["id"] = id.into();
        let new = if !live[id].is_null() && rng.u8(..3) == 0 { Value::Null } else { new };
        let old = std::mem::replace(&mut live[id], new.clone());
        let op = [["u", "d"], ["c", "c"]][usize::from(old.is_null())][usize::from(new.is_null())];
        json!({ "op": op, "before": old, "after": new })
    };
    write(folder, name, (0..ROWS).map(event));
    write(folder, &format!("{name}_end"), live.into_iter().filter(|row| !row.is_null()));
}

fn source(name: &str, keys: &str) -> String {
    format!("[source.{name}]\ntype = 'file'\npath = '{name}.jsonl'\ncolumns = {COLUMNS}\n{keys}\n")
}

/// Runs the joins, each a name, its keys and the `FROM` clause of SQL that gives the same of `l` and `r`.
fn check(folder: &Folder, sources: &str, views: [&str; 2], joins: &[(&str, String, String)]) {
    let steps = joins.iter().map(|(name, keys, _)| {
        let sink = format!("input = '{name}'\ntype = 'file'\npath = '{name}'\nchange-column = 'change'");
        format!("[join.{name}]\nleft = 'l'\nright = 'r'\non = ['shop', 'item']\nprefix = 'r_'\n{keys}\n[sink.{name}-out]\n{sink}\n")
    });
    folder.write("job.toml", format!("{sources}{}", String::from_iter(steps)));
    let slowly = "--set source.l.rate=400 --set source.r.rate=400 --set checkpoints.interval=30ms";
    let on_disk = "--set state.backend=disk --set state.memory=1MiB";
    for settings in ["--set parallelism=3", &format!("--set parallelism=2 --set checkpoints.mode=unaligned {on_disk}")]
    {
        let committed = || folder.committed(joins[0].0).len();
        let (before, mut run) = (committed(), folder.start(&format!("run job.toml {slowly} {settings}")));
        run.wait_until("a commit", |_| committed() > before + 20);
    }
    folder.call("run job.toml --set parallelism=4", 0);

    let types = "shop: varchar, item: bigint, id: bigint, note: varchar, \"at\": timestamptz";
    let views = ["l", "r"]
        .iter()
        .zip(views)
        .map(|(view, file)| format!("CREATE VIEW {view} AS FROM read_json('{file}.jsonl', columns = {{{types}}});"));
    let comparisons = joins.iter().map(|(name, _, from)| {
        let types = format!("{types}, r_id: bigint, r_note: varchar, r_at: timestamptz, change: varchar");
        format!(
            "(WITH expected AS (
                SELECT coalesce(l.shop, r.shop) AS shop, coalesce(l.item, r.item) AS item, l.id, l.note, l.at,
                    r.id AS r_id, r.note AS r_note, r.at AS r_at FROM {from}
            ), weighed AS (
                SELECT {COMPARED}, if(change IN ('insert', 'update-after'), 1, -1) AS weight
                FROM read_json('{name}/[!._]*', columns = {{{types}}}) UNION ALL SELECT {COMPARED}, -1 FROM expected
            ), wrong AS (SELECT {COMPARED}, sum(weight) AS surplus FROM weighed GROUP BY ALL HAVING surplus <> 0)
            SELECT '{name}' AS name, (SELECT count(r_id + id) FROM expected) AS pairs,
                (SELECT list(wrong)[:5]::varchar FROM wrong) AS wrong_rows)"
        )
    });
    let sql = format!(
        "SET TimeZone = 'UTC'; {} {}",
        String::from_iter(views),
        Vec::from_iter(comparisons).join(" UNION ALL ")
    );
    let mut duckdb = folder.program(checkout("scripts/duckdb").to_str().unwrap());
    let found = Process::start(duckdb.arg("run").arg(sql)).finish(0).rows();
    assert_eq!(found.len(), joins.len());
    assert!(found.iter().all(|join| join["pairs"] != 0 && join["wrong_rows"].is_null()), "{found:#?}");
}

const SAME_KEY: &str = "l.shop = r.shop AND l.item = r.item";

#[test]
fn joins_of_two_streams_agree_with_duckdb() {
    let (folder, rng) = (Folder::new(), &mut Rng::with_seed(1));
    ["l", "r"].iter().for_each(|name| write(&folder, name, (0..ROWS).map(|number| row(rng, number))));
    let within = |name, kind| {
        let near = "r.at BETWEEN l.at - INTERVAL 9 SECOND AND l.at + INTERVAL 1 MINUTE";
        let keys = format!("type = '{kind}'\nwithin = {{ before = '9s', after = '1m' }}");
        (name, keys, format!("l {kind} JOIN r ON {SAME_KEY} AND {near}"))
    };
    let as_of = |name, kind| {
        let latest = "(FROM r QUALIFY id = max(id) OVER (PARTITION BY shop, item, \"at\")) r";
        (
            name,
            format!("type = '{kind}'\nas-of = true"),
            format!("l ASOF {kind} JOIN {latest} ON {SAME_KEY} AND l.at >= r.at"),
        )
    };
    let joins = [
        within("near", "inner"),
        within("near-left", "left"),
        within("near-full", "full"),
        as_of("latest", "inner"),
        as_of("latest-left", "left"),
        ("all", String::new(), format!("l JOIN r ON {SAME_KEY}")),
    ];
    check(&folder, &[source("l", DISORDERED), source("r", DISORDERED)].concat(), ["l", "r"], &joins);
}

#[test]
fn joins_of_changing_tables_agree_with_duckdb() {
    let (folder, rng) = (Folder::new(), &mut Rng::with_seed(2));
    ["l", "r"].iter().for_each(|name| write_table(&folder, name, rng));
    // The left's before-images come from the stored table, and the right's from its events.
    let sources =
        [source("l", "format = 'debezium-json'\nprimary-key = ['id']"), source("r", "format = 'debezium-json'")];
    let joins = ["inner", "left", "full"]
        .map(|kind| (kind, format!("type = '{kind}'"), format!("l {kind} JOIN r ON {SAME_KEY}")));
    check(&folder, &sources.concat(), ["l_end", "r_end"], &joins);
}
