//! Secrets and sensitive rows stay off the terminal, and users' text cannot steer it.

use serde_json::json;

use crate::support::{Folder, Printed, Process, columns};

const SECRET: &str = "hunter2hunter2";

const TRAPPING: &str = r#"
source.in = { type = "file", path = "in.csv", columns = { name = "string", n = "int64" } }
sink.out = { input = "totals", type = "discard" }

[operator.totals]
input = "in"
key-by = ["name"]
module = "${SAMPLES}/misbehave.wasm"
config = { column = "n", on = 424242, how = "trap" }
"#;

const WITH_SECRETS: &str = r#"
checkpoints.store = { secret = "STORE" }
source.in = { type = "file", path = { secret = "INPUT" }, columns.n = "int64" }
sink.out = { input = "big", type = "file", path = { secret-file = "../output" } }

[operator.big]
input = "in"
module = "${SAMPLES}/threshold.wasm"
config = { column = "n", above = 1 }
variables = { TOKEN = { secret = "STORE" } }
"#;

#[track_caller]
fn lacks(printed: &Printed, text: &str) {
    assert!(!printed.stdout.contains(text) && !printed.stderr.contains(text), "{text:?} is in {printed:?}");
}

#[test]
fn a_sensitive_job_shows_neither_rows_nor_the_guests_text() {
    let job = Folder::with_job(TRAPPING);
    for (csv, private) in [
        ("name,n\nAda Lovelace,424242\n", &["Lovelace", "told to trap"][..]),
        ("name,n\nAda,Lovelace\n", &["Lovelace"][..]),
    ] {
        job.write("in.csv", csv);
        job.call("run job.toml --fresh", 1).says(private);
        let withheld = job.call("run job.toml --fresh --json --verbose --set sensitive=true", 1);
        private.iter().chain(&["424242"]).for_each(|text| lacks(&withheld, text));
    }
}

/// A folder whose `job/job.toml` has secret paths.
fn with_secrets() -> Folder {
    let folder = Folder::with_job(WITH_SECRETS);
    folder.write("job/job.toml", WITH_SECRETS);
    folder.write("output", format!("out-{SECRET}\n"));
    folder.write(&format!("job/in-{SECRET}.csv"), "n\n1\n2\n");
    folder
}

#[track_caller]
fn call_with_secrets(folder: &Folder, command: &str, status: i32) -> Printed {
    let mut command = folder.command(command);
    command.arg("job/job.toml").env("STORE", format!("store-{SECRET}")).env("INPUT", format!("in-{SECRET}.csv"));
    let printed = Process::start(&mut command).finish(status);
    lacks(&printed, SECRET);
    printed
}

#[test]
fn secrets_are_used_but_never_printed_or_stored() {
    let folder = with_secrets();
    for command in ["check --json", "plan", "plan --json", "plan --format dot", "bench", "run --verbose", "run --json"]
    {
        call_with_secrets(&folder, command, 0);
    }
    assert_eq!(columns(&folder.committed(&format!("job/out-{SECRET}")), &["n"]), [json!([2])]);

    let store = folder.path(&format!("job/store-{SECRET}"));
    let stored: Vec<_> = folder.contents().into_iter().filter(|(path, _)| path.starts_with(&store)).collect();
    assert!(stored.iter().any(|(_, bytes)| !bytes.is_empty()));
    for (path, bytes) in stored {
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{path:?} holds the secret");
    }
}

#[test]
fn an_error_names_a_secret_by_its_reference() {
    let folder = with_secrets();
    folder.call("check job/job.toml", 2).says(&["STORE", "not set"]);
    call_with_secrets(&folder, "check --set operator.big.config.column={secret='INPUT'}", 2).says(&["big"]);
    call_with_secrets(&folder, "check --set source.in.path={secret='STORE'}", 2).says(&["<secret STORE>"]);
    call_with_secrets(&folder, "check --set checkpoints.store={secret='INPUT'}", 2).says(&["<secret INPUT>"]);
    call_with_secrets(&folder, "run", 0);
    call_with_secrets(&folder, "run --fresh", 2).says(&["<secret ../output>"]);

    let store = folder.path(&format!("job/store-{SECRET}"));
    for (path, _) in folder.contents().iter().filter(|(path, _)| path.starts_with(&store) && path.is_file()) {
        std::fs::write(path, "damaged").unwrap();
    }
    call_with_secrets(&folder, "run", 2).says(&["<secret STORE>"]);
}

#[test]
fn control_characters_in_arguments_and_data_are_escaped() {
    let job = Folder::with_job(TRAPPING);
    let steering = "\x1b[2J\u{9b}\u{202e}";
    job.write("in.csv", format!("name,n\n{steering},424242\n"));
    job.write("odd.csv", format!("a{steering},b\n1,2\n"));
    for (arguments, status) in [
        (format!("--{steering}"), 2),
        (format!("run {steering}.toml"), 2),
        (format!("check job.toml --json --set {steering}=1"), 2),
        (format!("new job.toml/{steering}"), 2),
        ("run job.toml --json".into(), 1),
        ("schema odd.csv".into(), 0),
    ] {
        let printed = job.call(&arguments, status);
        ["\x1b", "\u{9b}", "\u{202e}"].iter().for_each(|character| lacks(&printed, character));
        if arguments.contains("--json") {
            assert!(printed.json()["error"].is_string());
        }
    }
}
