//! A failed call is saved, and runs again offline.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::languages::built;
use crate::support::{Folder, Printed, Process, checkout, samples};

const JOB: &str = r#"
parallelism = 1
source.rows = { type = "file", path = "rows.csv", columns = { id = "string", n = "int64", other = "int64" } }
sink.out = { input = "totals", type = "discard" }

[operator.totals]
input = "rows"
key-by = ["id"]
module = "${SAMPLES}/misbehave.wasm"
config = { column = "n", on = 13, how = "trap" }
"#;
const REJECTED: &str = "--set sink.rejected={input='totals.errors',type='file',path='rejected'}";
const SAVED: &str = ".wasmill/job/failed-calls";

/// The fourth row fails, when its key has a count of 2 and a total of 3.
fn job() -> Folder {
    let job = Folder::with_job(JOB);
    job.write("rows.csv", "id,n,other\na,1,0\nb,5,0\na,2,0\na,13,0\nb,6,0\n");
    job
}

fn saved_files(job: &Folder) -> Vec<PathBuf> {
    fs::read_dir(job.path(SAVED)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// Runs a job that fails, and copies the one call that it saves to `saved.call` in a new folder.
#[track_caller]
fn sent_from(job: &Folder, more: &str) -> Folder {
    let printed = job.call(&format!("run job.toml {more}"), 1);
    let [file] = saved_files(job).try_into().unwrap();
    printed.says(&[&format!("{SAVED}/{}", file.file_name().unwrap().display())]);
    let author = Folder::new();
    author.write("saved.call", fs::read(file).unwrap());
    author
}

/// Writes `edited.call`, which is `saved.call` with other values at some JSON pointers of its record.
fn edit(author: &Folder, changes: &[(&str, Value)]) {
    let bytes = fs::read(author.path("saved.call")).unwrap();
    let parts: Vec<_> = bytes.splitn(3, |&byte| byte == b'\n').collect();
    let mut record: Value = serde_json::from_slice(parts[1]).unwrap();
    for (pointer, value) in changes {
        *record.pointer_mut(pointer).expect(pointer) = value.clone();
    }
    author.write("edited.call", [parts[0], record.to_string().as_bytes(), parts[2]].join(&b'\n'));
}

fn with_sample(author: &Folder, name: &str) {
    fs::copy(samples().join(format!("{name}.wasm")), author.path("fixed.wasm")).unwrap();
}

fn hex(numbers: &[i64]) -> String {
    numbers.iter().flat_map(|number| number.to_le_bytes()).map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn a_trap_is_replayed_elsewhere_with_its_row_its_state_and_source_lines() {
    let job = job();
    let author = sent_from(&job, "");
    let mode = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&job.path(SAVED)), mode(&saved_files(&job)[0])), (0o700, 0o600));

    let Printed { stdout, .. } = author.call("replay saved.call", 1);
    let source = fs::read_to_string(checkout("samples/rust/misbehave/src/lib.rs")).unwrap();
    // The panic's message has its own line, so only DWARF can give that of the caller.
    let caller = source.lines().position(|line| line.contains("self.misbehave()")).unwrap() + 1;
    for part in [r#"{"n":13}"#, &hex(&[2, 3]), "told to trap on 13", &format!("misbehave/src/lib.rs:{caller}:")] {
        assert!(stdout.contains(part), "{part} is not in:\n{stdout}");
    }
}

#[test]
fn dates_lists_and_structs_are_saved_and_replayed() {
    let case = fs::read_to_string(checkout("tests/conformance/cases/nested.test.toml")).unwrap();
    let steps =
        case.split("[[turn]]").next().unwrap().replace("${MODULES}", built("conformance", "rust").to_str().unwrap());
    let job = Folder::with_job(&format!(
        "parallelism = 1
        sink.out = {{ input = 'nested', type = 'discard' }}
        [source.rows]
        type = 'file'
        path = 'rows.jsonl'
        {steps}"
    ));
    let (grid, strict) = (json!([[1, null], null, []]), json!([{"unread": "é", "n": 1}, {"unread": null, "n": null}]));
    let rows =
        [json!({"day": "2024-02-28", "grid": [[7]]}), json!({"day": "2024-02-29", "grid": grid, "strict": strict})];
    job.write("rows.jsonl", format!("{}\n{}\n", rows[0], rows[1]));

    let report = sent_from(&job, "").call("replay saved.call --json", 1).json();
    let [row] = &report["rows"]["items"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&report["key"]["day"], &row["columns"]["grid"]), (&json!("2024-02-29"), &grid));
    assert!(report["failure"]["message"].as_str().unwrap().contains(r#""strict[1].n" is null"#), "{report}");
}

#[test]
fn each_kind_of_failure_is_saved_once_and_happens_again() {
    let limits = "--set operator.totals.limits={memory='64MiB',call-time='1s',output='1MiB'}";
    for (how, kind) in [("error", "error"), ("spin", "timeout"), ("hog", "memory"), ("flood", "output")] {
        let author = sent_from(&job(), &format!("{limits} --set operator.totals.config.how={how}"));
        let report = author.call("replay saved.call --json", 1).json();
        assert_eq!([&report["saved_failure"]["kind"], &report["failure"]["kind"]], [kind; 2]);
    }
}

#[test]
fn a_fixed_module_shows_its_output_and_writes() {
    let author = sent_from(&job(), "");
    with_sample(&author, "running-total");
    author.call("replay saved.call --module fixed.wasm", 2).says(&["fixed.wasm", "`on`"]);
    let report = author.call(r#"replay saved.call --module fixed.wasm --config {"column":"n"} --json"#, 0).json();
    assert_eq!(report["failure"], Value::Null);
    assert_eq!(report["output"]["items"], json!([{ "row": 1, "columns": { "count": 3, "total": 16, "version": 1 } }]));
    assert_eq!(report["writes"]["items"][0]["value"], hex(&[3, 16]));
}

#[test]
fn a_module_that_needs_what_was_not_saved_is_refused() {
    let author = sent_from(&job(), "");
    with_sample(&author, "running-total");
    let other = r#"replay saved.call --module fixed.wasm --config {"column":"other"}"#;
    author.call(other, 2).says(&["reads the column \"other\""]);
    edit(&author, &[("/given/states/0/version", json!(9))]);
    author.call("replay edited.call", 2).says(&["neither reads nor migrates version 9"]);
    author.call("replay saved.call --module absent.wasm", 2).says(&["absent.wasm", "does not exist"]);
}

#[test]
fn a_small_map_is_saved_whole() {
    let text = fs::read_to_string(checkout("samples/jobs/rule-check.toml")).unwrap();
    let job = Folder::with_job(&text.replace("../data/", "").replace("../../target/samples/rust", "${SAMPLES}"));
    job.write("limits.csv", "category,limit\nfood,50\nfuel,70\n");
    job.write("payments.csv", "account,category,amount\nann,food,60\nbob,food,1\nann,fuel,\n");
    let author = sent_from(&job, "--set parallelism=1");
    assert_eq!(author.call("replay saved.call --json", 1).json()["rows"]["count"], 2);

    // Given the amount that it lacked, the row reads a limit that the failed call never did.
    edit(&author, &[("/given/columns/1/cells/1", json!(hex(&[71])))]);
    let alert = json!({ "category": "fuel", "amount": 71, "limit": 70, "strikes": 2 });
    assert_eq!(author.call("replay edited.call --json", 0).json()["output"]["items"][1]["columns"], alert);
}

#[test]
fn of_a_large_map_a_replay_has_what_the_call_read_and_refuses_the_rest() {
    let job = Folder::with_job(
        r#"
        sink.out = { input = "joined", type = "discard" }
        [source.flights]
        type = "file"
        path = "flights.csv"
        columns = { origin = "string", carrier = "string", flight = "int64", dep_delay = "int64", at = "timestamp" }
        event-time = { column = "at", max-out-of-order = "1d" }
        [source.weather]
        type = "file"
        path = "weather.csv"
        columns = { origin = "string", temp = "float64", wind_speed = "float64", at = "timestamp" }
        event-time = { column = "at", max-out-of-order = "1d" }
        [operator.joined]
        inputs.flights = { from = "flights", key-by = ["origin"] }
        inputs.weather = { from = "weather", key-by = ["origin"], bootstrap = true }
        module = "${SAMPLES}/interval-join.wasm"
        config = { before = "50s", after = "49s" }
        limits.output = "1MiB"
        "#,
    );
    let report = |second: u32| {
        format!("EWR,{second},1,2013-01-01T{:02}:{:02}:{:02}Z\n", second / 3600, second / 60 % 60, second % 60)
    };
    job.write("weather.csv", format!("origin,temp,wind_speed,at\n{}", (0..8000).map(report).collect::<String>()));
    // A hundred pairs with this carrier pass the output limit.
    let carrier = "x".repeat(20_000);
    job.write("flights.csv", format!("origin,carrier,flight,dep_delay,at\nEWR,{carrier},1,0,2013-01-01T01:00:00Z\n"));
    let author = sent_from(&job, "");
    let report = author.call("replay saved.call --json", 1).json();
    assert_eq!((&report["failure"]["kind"], &report["state"]["count"]), (&json!("output"), &json!(100)));

    let report = author.call(r#"replay saved.call --config {"before":"1s","after":"0s"} --json"#, 0).json();
    let temperatures = report["output"]["items"].as_array().unwrap().iter().map(|row| row["columns"]["temp"].as_f64());
    assert_eq!(temperatures.collect::<Vec<_>>(), [Some(3599.0), Some(3600.0)]);
    author.call(r#"replay saved.call --config {"before":"51s","after":"0s"}"#, 2).says(&["of state \"weather\""]);
}

#[test]
fn a_flood_saves_ten_calls_and_their_error_rows_name_them() {
    let job = job();
    // Every row after the first overflows the total, and no two are alike.
    let rows: String = (0..200).map(|index| format!("a,{},0\n", i64::MAX - index)).collect();
    job.write("rows.csv", format!("id,n,other\n{rows}"));
    job.call(&format!("run job.toml {REJECTED}"), 0);
    let (files, rejected) = (saved_files(&job), job.committed("rejected"));
    let naming = |name: &str| rejected.iter().filter(|row| row["error"].as_str().unwrap().contains(name)).count();
    assert_eq!((rejected.len(), naming(SAVED), files.len()), (199, 10, 10));
    assert!(files.iter().all(|file| naming(file.file_name().unwrap().to_str().unwrap()) == 1));
}

#[test]
fn a_save_that_fails_only_warns() {
    let job = job();
    job.write(SAVED, "in the way");
    job.call(&format!("run job.toml {REJECTED}"), 0).says(&["a failed call of step `totals` is not saved"]);
    assert!(!job.committed("rejected")[0]["error"].as_str().unwrap().contains("replay"));
}

#[test]
fn a_sensitive_job_and_a_benchmark_save_nothing() {
    let job = job();
    job.call(&format!("run job.toml --set sensitive=true {REJECTED}"), 0);
    assert_eq!((job.committed("rejected").len(), job.path(SAVED).exists()), (1, false));
    let Printed { stderr, .. } = job.call("bench job.toml", 1);
    assert!(stderr.contains("told to trap") && !stderr.contains("replay"), "{stderr}");
}

#[test]
fn a_secret_is_neither_saved_nor_revealed_unless_the_user_supplies_it() {
    let job = job();
    job.write("token", "told to trap");
    let author = sent_from(&job, "--set operator.totals.variables.TOKEN.secret-file=token");
    let bytes = fs::read(author.path("saved.call")).unwrap();
    let record = String::from_utf8_lossy(bytes.split(|&byte| byte == b'\n').nth(1).unwrap());
    assert!(record.contains("*** on 13") && !record.contains("told to trap"), "{record}");

    // The guest opens only if it is given the secret, which says how to misbehave.
    author.write("HOW", "error");
    let replay = |flags: &str, status| {
        Process::start(author.command(&format!("replay edited.call {flags}")).env("HOW", "error")).finish(status)
    };
    for reference in ["secret", "secret-file"] {
        edit(&author, &[("/setting/config/how", json!({ reference: "HOW" }))]);
        replay("", 2).says(&["the secret \"HOW\"", "--secret"]);
        assert!(replay("--secret HOW", 1).stdout.contains("told to fail on 13"));
    }
}

#[test]
fn a_file_gets_no_folder_and_no_limit_just_by_asking() {
    let author = sent_from(&job(), "");
    let endless = json!({ "secs": u64::MAX, "nanos": 0 });
    edit(&author, &[("/setting/folders", json!(["absent"])), ("/setting/limits/call-time", endless)]);
    author.call("replay edited.call", 1).says(&["the replay has none", "`limits.call-time` is lowered to 1m"]);
    author.call("replay edited.call --folder absent=absent", 2).says(&["cannot open the folder"]);
}

#[test]
fn a_bad_file_is_refused() {
    let author = sent_from(&job(), "");
    let bytes = fs::read(author.path("saved.call")).unwrap();
    let files: [(&[u8], &str); 5] = [
        (b"", "not a saved call"),
        (b"wasmill failed call 2\n{}\n", "not in version 1"),
        (b"wasmill failed call 1\n{}\n", "damaged"),
        (&bytes[..100], "cut short"),
        (&bytes[..bytes.len() - 1], "its module is damaged"),
    ];
    for (contents, reason) in files {
        author.write("bad.call", contents);
        author.call("replay bad.call", 2).says(&["bad.call", reason]);
    }
    fs::File::create(author.path("bad.call")).unwrap().set_len(1 << 30).unwrap();
    author.call("replay bad.call", 2).says(&["limit of 64MiB"]);
    author.call("replay .", 2).says(&["not a file"]);

    for (pointer, value, reason) in [
        ("/given/rows", json!(u64::MAX), "rows"),
        ("/given/rows", json!(2), "does not hold 2 values"),
        ("/given/columns/0/cells/0", json!("0d"), "of type int64"),
        ("/given/columns/0/cells/0", json!("é"), "hex digits"),
        ("/given/columns/0/field/type", json!("timestamp"), "reads the column"),
        ("/given/changes", json!([4]), "change kind"),
        ("/given/times", json!([1, 2]), "event times"),
        ("/given/function", json!("finish"), "do not suit"),
        ("/given/function", json!("add"), "is an operator"),
        ("/given/function/process/input", json!(1), "input"),
        ("/setting/parallelism", json!(0), "subtask"),
    ] {
        edit(&author, &[(pointer, value)]);
        author.call("replay edited.call", 2).says(&[reason]);
    }
}
