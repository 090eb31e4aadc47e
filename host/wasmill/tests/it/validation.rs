//! `check`, `plan` and `schema`, and refusals that change nothing.

use serde_json::json;

use crate::support::flights::{SOURCE, TOTALS};
use crate::support::{Folder, checkout};

fn totals() -> Folder {
    Folder::with_job(&[SOURCE, TOTALS].concat())
}

#[test]
fn check_and_plan_write_nothing() {
    let job = totals();
    let before = job.contents();
    assert_eq!(job.call("check job.toml", 0).says(&["valid"]).stdout, "");
    assert_eq!(job.call("check job.toml --json", 0).json(), json!({ "valid": true, "job": "job", "warnings": [] }));
    job.call("plan job.toml", 0);
    assert_eq!(job.contents(), before);
}

#[test]
fn a_faulty_job_is_refused_by_every_command_and_leaves_nothing_behind() {
    let job = totals();
    job.write("garbage.wasm", b"\0asm is not enough");
    let before = job.contents();
    for (set, said) in [
        ("paralelism=2", "`parallelism`"),
        ("operator.totals.input=flihgts", "`flights`"),
        ("operator.totals.config.column=dest", "dest"),
        ("operator.totals.module=garbage.wasm", "garbage.wasm"),
        ("source.flights.path=absent.csv", "absent.csv"),
        ("source.flights.path=${DATA}/airlines.csv", "airlines.csv"),
    ] {
        for command in ["check", "run", "bench"] {
            assert_eq!(job.call(&format!("{command} job.toml --set {set}"), 2).says(&[said]).stdout, "");
        }
    }
    for command in ["check", "run"] {
        job.call(&format!("{command} job.toml --set sink.out.path=garbage.wasm"), 2).says(&["`out`", "folder"]);
    }
    job.call("run job.toml --from-checkpoint 7 --state-dir deep/state", 2).says(&["7"]);
    job.call("run job.toml --from absent", 2).says(&["absent"]);
    job.call("run job.toml --state-dir garbage.wasm", 2).says(&["garbage.wasm"]);
    assert_eq!(job.contents(), before);
}

#[test]
fn a_problem_is_shown_at_its_line() {
    let job =
        Folder::with_job("[source.bids]\ntype = 'bids'\nevnets = 1\n\n[sink.out]\ninput = 'bids'\ntype = 'discard'");
    let refused = job.call("check job.toml --json", 2);
    refused.says(&["job.toml:3:1", "evnets = 1", "`events`"]);
    assert_eq!((&refused.json()["valid"], &refused.json()["problems"][0]["line"]), (&json!(false), &json!(3)));
}

#[test]
fn bad_usage_and_unreadable_job_files_are_refused() {
    let folder = Folder::new();
    folder.write("latin.toml", b"name = 'caf\xe9'");
    folder.write("huge.toml", "#".repeat(wasmill_plan::MAX_JOB_BYTES + 1));
    for (arguments, said) in [
        ("", "Usage"),
        ("rum job.toml", "run"),
        ("run job.toml --fresh --from-checkpoint 1", "--fresh"),
        ("plan job.toml --format svg", "mermaid"),
        ("bench job.toml --duration 10", "unit"),
        ("run absent.toml", "absent.toml"),
        ("run .", "directory"),
        ("run latin.toml", "UTF-8"),
        ("run huge.toml", "limit"),
    ] {
        assert_eq!(folder.call(arguments, 2).says(&[said]).stdout, "");
    }
    assert!(folder.call("--help", 0).stdout.contains("Exit status"));
}

#[test]
fn plan_shows_the_job_in_each_format() {
    let job = totals();
    for (format, mark) in [("text", "exactly-once"), ("dot", "digraph"), ("mermaid", "flowchart")] {
        let shown = job.call(&format!("plan job.toml --format {format}"), 0).stdout;
        assert!(shown.contains(mark) && shown.contains("totals"), "{shown}");
    }
    let plan = job.call("plan job.toml --format json --set parallelism=5", 0).json();
    assert_eq!(plan["logical"]["steps"][1]["name"], "totals");
    assert_eq!(plan["physical"]["chains"][1]["parallelism"], 5);
}

#[test]
fn schema_infers_the_types_of_real_data() {
    let folder = Folder::new();
    std::fs::copy(checkout("samples/data/weather.csv"), folder.path("weather.csv")).unwrap();
    let columns = &folder.call("schema weather.csv --json", 0).json()["columns"];
    let types = ["origin", "hour", "wind_gust", "time_hour"].map(|name| &columns[name]);
    assert_eq!(types, ["string", "int64", "float64", "timestamp"]);
}

#[test]
fn what_schema_prints_can_be_pasted_into_a_source() {
    for (name, data, flags, row) in [
        (
            "legacy.csv",
            &b"caf\xe9 price;a.b;day;at\n1,5;x;01/02/2024;01/02/2024 0:00\n"[..],
            "--encoding windows-1252 --decimal-mark , --date-order day-first --utc-offset -05:00",
            json!({ "caf\u{e9} price": 1.5, "a.b": "x", "day": "2024-02-01", "at": "2024-02-01T05:00:00Z" }),
        ),
        ("bare.data", b"1\t-\n", "--format csv --delimiter \\t --header a,b --nulls -", json!({ "a": 1, "b": null })),
        ("nested.jsonl", br#"{"${x}": 1, "p": {"${y}\"": true}}"#, "", json!({ "${x}": 1, "p": { "${y}\"": true } })),
        ("local.csv", b"at\n2024-07-01 12:00\n", "--time-zone Europe/Oslo", json!({ "at": "2024-07-01T10:00:00Z" })),
    ] {
        let folder = Folder::new();
        folder.write(name, data);
        let pasted = folder.call(&format!("schema {name} {flags}"), 0).stdout;
        let job = format!("[source.in]\ntype='file'\npath='{name}'\n{pasted}[sink.out]\ninput='in'\ntype='stdout'");
        folder.write("job.toml", job);
        assert_eq!(folder.call("run job.toml", 0).rows(), [row], "{pasted}");
    }
}

#[test]
fn schema_refuses_what_it_cannot_read() {
    let folder = Folder::new();
    folder.write("data.bin", "a,b\n1,2\n");
    folder.call("schema absent.csv", 2).says(&["absent.csv"]);
    folder.call("schema data.bin", 2).says(&["format"]);
    folder.call("schema data.bin --format csv --date-order backwards", 2).says(&["date-order", "day-first"]);
}

#[test]
fn schema_names_the_option_that_settles_an_ambiguous_column() {
    let folder = Folder::new();
    folder.write("data.csv", "price;day;host\n1,5;01/02/2024;192.0.2.1\n2;2024-03-04;192.0.2.2\n");
    let printed = folder.call("schema data.csv", 0);
    printed.says(&["\"price\"", "--decimal-mark", "\"day\"", "--date-order"]);
    assert!(!printed.stderr.contains("host"), "{}", printed.stderr);
    assert_eq!(folder.call("schema data.csv --decimal-mark , --date-order day-first", 0).stderr, "");
}

#[test]
fn schema_says_where_another_line_could_be_the_header() {
    let folder = Folder::new();
    folder.write("data.csv", "Cities\nname;land\nRome;Italy\n");
    folder.call("schema data.csv", 0).says(&["header of one column", "--delimiter ';'"]);
    let printed = folder.call("schema data.csv --delimiter ;", 0);
    printed.says(&["line 2 was taken for the header"]);
    assert!(printed.stdout.contains("columns.land"), "{}", printed.stdout);
}

#[test]
fn what_many_files_have_in_common_gets_one_warning() {
    let job = Folder::with_job(
        "source.in = { type = 'file', path = '*.csv', columns = { a = 'string', b = 'string', c = 'int64' } }
         parallelism = 1
         sink.out = { input = 'in', type = 'stdout' }",
    );
    job.write("3.csv", "a,b,c\nx,y,1\n");
    for name in ["1.csv", "2.csv"] {
        job.write(name, "\"a\",\"b\"\n\"x\",\"\"\n\"a\",\"b\"\n");
    }
    let printed = job.call("run job.toml --quiet", 0);
    assert_eq!(printed.rows().len(), 3);
    for warning in ["has no column \"c\"", "`quoted-empty`", "repeats the header"] {
        assert_eq!(printed.stderr.matches(warning).count(), 1, "{}", printed.stderr);
    }
}

#[test]
fn a_last_line_of_totals_is_read_with_a_warning() {
    let job = Folder::with_job(
        "source.in = { type = 'file', path = 'in.csv', columns.sales = 'int64' }
         sink.out = { input = 'in', type = 'stdout' }",
    );
    for (rows, warns) in [("BP,3\nTOTAL:,3\n,\n", true), ("Total,3\n,\nBP,3\n", false)] {
        job.write("in.csv", format!("firm,sales\n{rows}"));
        let printed = job.call("run job.toml --fresh --quiet", 0);
        assert_eq!((printed.rows().len(), printed.stderr.contains("in.csv: the last row")), (3, warns));
    }
}
