//! What the binary gives editors and shells.

use std::fs;

use serde_json::{Map, Value, json};

use super::web;
use crate::support::{Folder, Process, checkout};

#[test]
fn the_schema_takes_every_job_in_the_checkout_and_catches_slips() {
    let (folder, mut documents) = (Folder::new(), Map::new());
    let mut add = |name: String, text: &str| documents.insert(name, toml::from_str::<Value>(text).unwrap());
    for folder in ["samples/jobs", "benches/core", "benches/nexmark", "deploy"] {
        let paths = fs::read_dir(checkout(folder)).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "toml")) {
            add(path.display().to_string(), &fs::read_to_string(path).unwrap());
        }
    }
    let reference = fs::read_to_string(checkout("docs/job-file.md")).unwrap();
    for example in reference.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
        add(example.into(), example);
    }
    add(
        "variables".into(),
        "parallelism = '${CORES:-2}'\ncheckpoints = { interval = 'off', mode = '${MODE}', store.secret = 'S' }",
    );
    let slips = [
        "paralelism = 2",
        "parallelism = 'two'",
        "checkpoints.interval = 'soon'",
        "source.a = { path = 'a.csv' }",
        "source.a = { type = 'stdout' }",
        "sink.a = { type = 'file', tumble = '1h' }",
        "window.a.hop = { size = '1h', step = '1m' }",
    ];
    slips.iter().for_each(|slip| drop(add((*slip).into(), slip)));
    assert!(documents.len() > 35);
    folder.write("documents.json", Value::Object(documents).to_string());
    folder.write("schema.json", folder.call("job-schema", 0).stdout);
    assert_eq!(
        Process::start(web(&folder, "schema").args(["schema.json", "documents.json"])).finish(0).json(),
        json!(slips)
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let folder = Folder::new();
    folder.write("completions", folder.call("completions bash", 0).stdout);
    let ask = "source completions; COMP_WORDS=(wasmill \"$@\"); COMP_CWORD=$#; _wasmill wasmill \"${!#}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[@]}\"";
    for (typed, completed) in [(&["sw"][..], "swap\n"), (&["run", "--fre"], "--fresh\n")] {
        assert_eq!(
            Process::start(folder.program("bash").args(["-c", ask, "bash"]).args(typed)).finish(0).stdout,
            completed
        );
    }
    assert!(folder.call("completions zsh", 0).stdout.starts_with("#compdef wasmill"));
}
