//! Each form of `join` gives what DuckDB computes from the same seeded rows, through kills, rescales and both back ends.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Folder, Process, checkout, columns, sorted};

const ROWS: u32 = 1_500;
const COLUMNS: &str = "{ shop = 'string', item = 'int64', id = 'int64', at = 'timestamp', \
                       note = 'struct<text: string, days: list<date>>' }";
const NOTE: &str = "'struct(text varchar, days date[])'";
const SAME_KEY: &str = "l.shop = r.shop AND l.item = r.item";

/// A row whose key may have nulls, and which is up to half a minute out of order.
fn row(rng: &mut Rng, number: u32) -> Value {
    let second = (number + rng.u32(..=30)) / 3 * 3;
    let days = &[Some("2024-02-29"), None, Some("1969-12-31")][..rng.usize(..=3)];
    json!({
        "shop": rng.choice([None, Some(""), Some("Zürich"), Some("a name that is too long to be stored inline")]),
        "item": (rng.u8(..12) > 0).then(|| rng.i64(-5..5)),
        "id": number,
        "note": rng.bool().then(|| json!({ "text": "é".repeat(rng.usize(..30)), "days": days })),
        "at": format!("2024-03-01T00:{:02}:{:02}Z", second / 60, second % 60),
    })
}

fn write(folder: &Folder, name: &str, rows: impl IntoIterator<Item = Value>) {
    folder.write(&format!("{name}.jsonl"), String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
}

/// Writes the events of one side, and as `NAME_end` the rows that it ends with.
type WriteSide = fn(&Folder, &str, &mut Rng);

fn write_stream(folder: &Folder, name: &str, rng: &mut Rng) {
    let rows = Vec::from_iter((0..ROWS).map(|number| row(rng, number)));
    write(folder, name, rows.clone());
    write(folder, &format!("{name}_end"), rows);
}

/// Its primary key is `id`.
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

/// A join of the sources `l` and `r`, with a sink of its name.
struct Join {
    name: String,
    keys: String,
    /// The `FROM` clause of SQL that gives the same.
    from: String,
}

/// A job of several joins, with its input.
pub struct Case {
    write: WriteSide,
    /// The keys of `l` and `r`.
    sources: [&'static str; 2],
    joins: Vec<Join>,
}

impl Case {
    pub fn of_streams() -> Self {
        let within = ["inner", "left", "full"].map(|kind| Join {
            name: format!("within-{kind}"),
            keys: format!("type = '{kind}'\nwithin = {{ before = '9s', after = '1m' }}"),
            from: format!("l {kind} JOIN r ON {SAME_KEY} AND epoch(r.at - l.at) BETWEEN -9 AND 60"),
        });
        let latest = "(FROM r QUALIFY id = max(id) OVER (PARTITION BY shop, item, \"at\")) r";
        let as_of = ["inner", "left"].map(|kind| Join {
            name: format!("as-of-{kind}"),
            keys: format!("type = '{kind}'\nas-of = true"),
            from: format!("l ASOF {kind} JOIN {latest} ON {SAME_KEY} AND l.at >= r.at"),
        });
        let sources = ["event-time = { column = 'at', max-out-of-order = '30s' }"; 2];
        Self {
            write: write_stream,
            sources,
            joins: within.into_iter().chain(as_of).chain([Self::tables("inner")]).collect(),
        }
    }

    /// The left's before-images come from the stored table, and the right's from its events.
    pub fn of_tables() -> Self {
        let sources = ["format = 'debezium-json'\nprimary-key = ['id']", "format = 'debezium-json'"];
        Self { write: write_table, sources, joins: ["inner", "left", "full"].map(Self::tables).into() }
    }

    fn tables(kind: &str) -> Join {
        Join { name: kind.into(), keys: format!("type = '{kind}'"), from: format!("l {kind} JOIN r ON {SAME_KEY}") }
    }

    pub fn job(&self) -> String {
        let sources = ["l", "r"].iter().zip(self.sources).map(|(name, keys)| {
            format!("[source.{name}]\ntype = 'file'\npath = '{name}.jsonl'\ncolumns = {COLUMNS}\n{keys}\n")
        });
        let joins = self.joins.iter().map(|Join { name, keys, .. }| {
            format!(
                "[join.{name}]\nleft = 'l'\nright = 'r'\non = ['shop', 'item']\nprefix = 'r_'\n{keys}
                 [sink.{name}-out]\ninput = '{name}'\ntype = 'file'\npath = '{name}'\nchange-column = 'change'\n"
            )
        });
        sources.chain(joins).collect()
    }

    pub fn write_input(&self, folder: &Folder) {
        let mut rng = Rng::with_seed(1);
        ["l", "r"].iter().for_each(|name| (self.write)(folder, name, &mut rng));
    }

    /// Compares what each sink has committed, folded, with DuckDB's join.
    pub fn verify(&self, folder: &Folder) {
        let types = format!("shop: varchar, item: bigint, id: bigint, note: {NOTE}, \"at\": timestamptz");
        let views = ["l", "r"]
            .map(|it| format!("CREATE VIEW {it} AS FROM read_json('{it}_end.jsonl', columns = {{{types}}});"));
        let types = format!("{types}, r_id: bigint, r_note: {NOTE}, r_at: timestamptz, change: varchar");
        let comparisons = self.joins.iter().map(|Join { name, from, .. }| {
            format!(
                "(WITH expected AS (
                    SELECT coalesce(l.shop, r.shop) AS shop, coalesce(l.item, r.item) AS item, l.id, l.note, l.at,
                        r.id AS r_id, r.note AS r_note, r.at AS r_at FROM {from}
                ), weighed AS (
                    SELECT * EXCLUDE (change), if(change IN ('insert', 'update-after'), 1, -1) AS weight
                    FROM read_json('{name}/[!._]*', columns = {{{types}}})
                    UNION ALL BY NAME SELECT *, -1 AS weight FROM expected
                ), wrong AS (SELECT * EXCLUDE (weight), sum(weight) AS surplus FROM weighed GROUP BY ALL HAVING surplus <> 0)
                SELECT '{name}' AS name, (SELECT count(r_id + id) FROM expected) AS pairs,
                    (SELECT list(wrong)[:5]::varchar FROM wrong) AS wrong_rows)"
            )
        });
        let sql =
            format!("SET TimeZone = 'UTC'; {} {}", views.concat(), Vec::from_iter(comparisons).join(" UNION ALL "));
        let mut duckdb = folder.program(checkout("scripts/duckdb").to_str().unwrap());
        let found = Process::start(duckdb.arg("run").arg(sql)).finish(0).rows();
        assert_eq!(found.len(), self.joins.len());
        assert!(found.iter().all(|join| join["pairs"] != 0 && join["wrong_rows"].is_null()), "{found:#?}");
    }

    /// Kills two runs on the way, the second of which has its state on disk.
    fn check(&self) {
        let folder = Folder::with_job(&self.job());
        self.write_input(&folder);
        let slowly = "--set source.l.rate=400 --set source.r.rate=400 --set checkpoints.interval=30ms";
        let on_disk = "--set state.backend=disk --set state.memory=1MiB --set checkpoints.mode=unaligned";
        for (parallelism, more) in [(3, ""), (2, on_disk)] {
            let committed = || folder.committed(&self.joins[0].name).len();
            let before = committed();
            let mut run = folder.start(&format!("run job.toml {slowly} --set parallelism={parallelism} {more}"));
            run.wait_until("a commit", |_| committed() > before + 20);
        }
        folder.call("run job.toml --set parallelism=4", 0);
        self.verify(&folder);
    }
}

#[test]
fn joins_of_two_streams_agree_with_duckdb() {
    Case::of_streams().check();
}

#[test]
fn joins_of_changing_tables_agree_with_duckdb() {
    Case::of_tables().check();
}

#[test]
fn orders_get_the_price_of_their_time_from_a_change_feed() {
    let job = Folder::with_job(
        "[source.orders]
        type = 'file'
        path = 'orders.jsonl'
        columns = { product = 'int64', at = 'timestamp' }
        event-time.column = 'at'
        [source.products]
        type = 'file'
        path = 'products.jsonl'
        format = 'debezium-json'
        columns = { id = 'int64', price = 'decimal(6,2)', written = 'timestamp' }
        primary-key = ['id']
        event-time.column = 'written'
        [join.priced]
        left = 'orders'
        right = 'products'
        on = { product = 'id' }
        as-of = true
        type = 'left'
        [sink.out]
        input = 'priced'
        type = 'file'
        path = 'out'",
    );
    let day = |day: u32| format!("2024-03-0{day}T00:00:00Z");
    let product = |id: i64, price: f64, written| json!({ "id": id, "price": price, "written": day(written) });
    let events = [
        json!({ "op": "c", "after": product(1, 1.5, 2) }),
        json!({ "op": "u", "before": product(1, 1.5, 2), "after": product(1, 2.5, 4) }),
        json!({ "op": "u", "after": product(1, 3.5, 5) }),
        json!({ "op": "c", "after": product(2, 9.5, 7) }),
        // It has no time of its own, and so takes the latest before it.
        json!({ "op": "d", "before": { "id": 1 } }),
    ];
    write(&job, "products", events);
    write(&job, "orders", (1..=7).map(|at| json!({ "product": 1, "at": day(at) })));
    job.call("run job.toml", 0);
    let prices = [None, Some(1.5), Some(1.5), Some(2.5), Some(3.5), Some(3.5), None];
    let expected = sorted((1..).zip(prices).map(|(at, price)| json!([day(at), price])));
    assert_eq!(columns(&job.committed("out"), &["at", "price"]), expected);
}
