//! The commands that act on a running job, and how they find it.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Folder, Process};

const CONTROL_FILE: &str = ".wasmill/job/control.json";

const ENDLESS: &str = r#"
    parallelism = 1
    source.bids = { type = "bids", rate = 2000 }
    sink.out = { input = "bids", type = "discard" }
"#;

const FILTERED: &str = r#"
    parallelism = 1
    checkpoints.interval = "50ms"
    source.bids = { type = "bids", rate = 2000 }
    operator.dear = { input = "bids", module = "${SAMPLES}/threshold.wasm", config = { column = "price", above = -1 } }
    sink.out = { input = "dear", type = "file", path = "out", format = "jsonl" }
"#;

/// Starts the job, and waits until it has read a row.
fn start(folder: &Folder, options: &str) -> Process {
    let mut run = folder.start(&format!("run job.toml {options}"));
    run.wait_until("a first row", |_| {
        let status = folder.command("status job.toml --json").output().unwrap();
        serde_json::from_slice::<Value>(&status.stdout).is_ok_and(|status| status["steps"][0]["rows_out"] != 0)
    });
    run
}

fn status(folder: &Folder) -> Value {
    folder.call("status job.toml --json", 0).json()
}

fn swap_config(folder: &Folder, table: &str, options: &str) -> Process {
    Process::start(folder.command(&format!("swap job.toml dear {options} --config")).arg(table))
}

#[test]
fn stop_returns_when_the_job_can_be_run_again() {
    let folder = Folder::with_job(ENDLESS);
    let run = start(&folder, "");
    assert_eq!(fs::metadata(folder.path(CONTROL_FILE)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::metadata(folder.path(".wasmill/job")).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(folder.call("status job.toml", 0).stdout.contains("The job `job` is running."));

    let stopped = folder.call("stop job.toml --json", 0).json();
    assert!(!folder.path(CONTROL_FILE).exists() && !folder.path(".wasmill/job/wasmill.lock").exists());
    assert_eq!(stopped["finished"], false);
    run.finish(0).says(&["stopped at a checkpoint"]);

    let run = start(&folder, "--json");
    assert!(folder.call("stop job.toml --drain", 0).stdout.contains("finished at checkpoint"));
    let summary = run.finish(0).json();
    assert_eq!(
        (&summary["outcome"], &summary["checkpoints"]["restored"]),
        (&json!("finished"), &stopped["checkpoint"])
    );
}

#[test]
fn after_a_crash_nothing_is_sent_to_the_ports_next_owner() {
    let folder = Folder::with_job(ENDLESS);
    drop(start(&folder, ""));
    let next_owner = TcpListener::bind("127.0.0.1:0").unwrap();
    next_owner.set_nonblocking(true).unwrap();
    let mut left: Value = serde_json::from_slice(&fs::read(folder.path(CONTROL_FILE)).unwrap()).unwrap();
    left["url"] = format!("http://{}", next_owner.local_addr().unwrap()).into();
    folder.write(CONTROL_FILE, left.to_string());

    for command in
        ["status job.toml", "stop job.toml", "swap job.toml a", "rollback job.toml a", "rescale job.toml a 2"]
    {
        folder.call(command, 2).says(&["not running", ".wasmill/job"]);
    }
    assert_eq!(next_owner.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let _run = start(&folder, "");
    assert!(!fs::read_to_string(folder.path(CONTROL_FILE)).unwrap().contains(left["token"].as_str().unwrap()));
}

#[test]
fn a_url_needs_the_token_from_a_file_or_the_environment() {
    let folder = Folder::with_job(ENDLESS);
    let run = start(&folder, "--listen 127.0.0.1:0 --verbose");
    let endpoint: Value = serde_json::from_slice(&fs::read(folder.path(CONTROL_FILE)).unwrap()).unwrap();
    let (url, token) = (endpoint["url"].as_str().unwrap(), endpoint["token"].as_str().unwrap());
    let status = format!("status elsewhere.toml --json --url {url}");
    let with_token = |token: &str| Process::start(folder.command(&status).env("WASMILL_TOKEN", token));

    Process::start(folder.command(&status).env_remove("WASMILL_TOKEN")).finish(2).says(&["WASMILL_TOKEN"]);
    with_token(&"0".repeat(64)).finish(2).says(&["token is missing or wrong"]);
    assert_eq!(with_token(token).finish(0).json()["job"], "job");
    folder.call(&format!("stop elsewhere.toml --url {url} --token-file {CONTROL_FILE}"), 0);
    let log = run.finish(0).stderr;
    assert!(log.contains(url) && !log.contains(token) && !log.contains("not encrypted"), "{log}");
}

#[test]
fn an_address_that_cannot_be_had_refuses_the_run_and_leaves_nothing() {
    let folder = Folder::with_job(ENDLESS);
    let (before, taken) = (folder.contents(), TcpListener::bind("127.0.0.1:0").unwrap());
    for address in [taken.local_addr().unwrap().to_string(), "8080".into()] {
        folder.call(&format!("run job.toml --listen {address}"), 2).says(&[&address, "HOST:PORT"]);
    }
    assert_eq!(folder.contents(), before);
}

#[test]
fn a_job_whose_file_is_broken_is_reached_through_its_state_folder() {
    let folder = Folder::with_job(ENDLESS);
    let run = start(&folder, "");
    folder.write("job.toml", "not [ toml");
    folder.call("stop job.toml --state-dir .wasmill/job", 0);
    run.finish(0);
}

#[test]
fn a_savepoint_of_a_running_job_takes_a_new_checkpoint() {
    let folder = Folder::with_job(ENDLESS);
    let run = start(&folder, "--set checkpoints.interval=off");
    assert_eq!(status(&folder)["checkpoint"], Value::Null);
    let saved = folder.call("savepoint job.toml saved --json", 0).json();
    assert_eq!(saved["checkpoint"], status(&folder)["checkpoint"]);
    folder.call("savepoint job.toml saved", 2).says(&["empty"]);
    drop(run);

    let run = start(&folder, "--from saved --json");
    folder.call("stop job.toml", 0);
    assert_eq!(run.finish(0).json()["checkpoints"]["restored"], saved["checkpoint"]);
}

#[test]
fn a_swap_with_bad_arguments_is_refused_before_the_job_is_looked_for() {
    let folder = Folder::with_job(ENDLESS);
    fs::File::create(folder.path("huge.wasm")).unwrap().set_len(1 << 30).unwrap();
    folder.call("swap job.toml dear missing.wasm", 2).says(&["cannot read the module", "missing.wasm"]);
    folder.call("swap job.toml dear .", 2).says(&["cannot read the module"]);
    folder.call("swap job.toml dear huge.wasm", 2).says(&["256MiB"]);
    folder.call("swap job.toml dear --shadow 0s", 2).says(&["longer than zero"]);
    folder.call("swap job.toml dear --wait", 2).says(&["--probation"]);
    for options in ["--dry-run --shadow 1s", "--dry-run --wait"] {
        folder.call(&format!("swap job.toml dear {options}"), 2).says(&["cannot be used with"]);
    }
    for (table, problem) in [
        ("{ above = ", "not valid TOML"),
        ("5", "a table"),
        ("{ a = nan }", "out of range"),
        ("{}\nb = 1", "more than one"),
    ] {
        swap_config(&folder, table, "").finish(2).says(&["--config", problem]);
    }
}

#[test]
fn swaps_rollbacks_and_rescales_are_printed_and_listed() {
    let folder = Folder::with_job(FILTERED);
    let _run = start(&folder, "");
    folder.write("bad\u{1b}[2J.wasm", "no module");
    assert!(!folder.call("swap job.toml dear bad\u{1b}[2J.wasm", 2).says(&["bad?[2J.wasm"]).stderr.contains('\u{1b}'));
    assert!(swap_config(&folder, "{ column = 'price', above = 5 }", "--dry-run --json").finish(0).json().is_object());
    assert_eq!(status(&folder)["swaps"], json!([]));

    let swapped = swap_config(&folder, "{ column = 'price', above = 5 }", "").finish(0).stdout;
    assert!(swapped.contains("Swapped `dear`") && swapped.contains("with a pause of"), "{swapped}");
    assert!(folder.call("rollback job.toml dear", 0).stdout.contains("Rolled back `dear`"));
    assert!(folder.call("rescale job.toml dear 2", 0).stdout.contains("from 1 to 2 subtasks"));
    folder.call("rescale job.toml dear 0", 2).says(&["parallelism"]);

    let status = status(&folder);
    assert_eq!(
        (&status["swaps"][0]["outcome"], &status["steps"][1]["parallelism"]),
        (&json!("rolled-back"), &json!(2))
    );
    assert!(folder.call("status job.toml", 0).stdout.contains(": rolled back"));
}

#[test]
fn wait_gives_the_verdict_of_a_probation() {
    let folder = Folder::with_job(
        r#"
        source.rows = { type = "file", path = "rows.csv", columns = { key = "string", n = "int64" }, rate = 200 }
        sink.out = { input = "dear", type = "discard" }
        [operator.dear]
        input = "rows"
        key-by = ["key"]
        module = "${SAMPLES}/misbehave.wasm"
        config = { column = "n", on = 2, how = "error" }
        "#,
    );
    folder.write("rows.csv", format!("key,n\n{}", "a,1\n".repeat(200_000)));
    let _run = start(&folder, "");
    let fails_on = |n: u8| format!("{{ column = 'n', on = {n}, how = 'error' }}");
    let passed = swap_config(&folder, &fails_on(3), "--probation 200ms --wait --json").finish(0).json();
    assert_eq!(passed["outcome"], "passed");
    swap_config(&folder, &fails_on(1), "--probation 1h --wait").finish(1).says(&["failed its probation"]);
    assert_eq!(status(&folder)["swaps"][1]["outcome"], "rewound");
}
