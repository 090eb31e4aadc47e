//! The rules of docs/architecture.md that the compiler does not hold us to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::checkout;

/// The code under `path`, without its tests and comments.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return String::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn the_modules_of_the_engine_and_the_cluster_import_in_one_direction() {
    for name in ["engine", "cluster"] {
        let mut imports = BTreeMap::new();
        for path in fs::read_dir(checkout(&format!("host/{name}/src"))).unwrap().map(|entry| entry.unwrap().path()) {
            let (module, code) = (path.file_stem().unwrap().to_str().unwrap().to_owned(), code(&path));
            let named = code.split("crate::").skip(1).filter_map(|rest| rest.split([':', ';', '(']).next());
            imports.insert(module.clone(), BTreeSet::from_iter(named.filter(|it| *it != module).map(String::from)));
        }
        assert!(imports.values().flatten().filter(|it| imports.contains_key(*it)).count() > 10);
        while let Some((leaf, _)) = imports.iter().find(|(_, all)| !all.iter().any(|it| imports.contains_key(it))) {
            imports.remove(&leaf.clone());
        }
        assert!(imports.is_empty(), "a ring in `{name}`: {imports:#?}");
    }
}

/// The crates that a build of these arguments needs.
fn needs(arguments: &str) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.current_dir(checkout("")).args("tree --offline --edges normal --prefix none".split(' '));
    let output = tree.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().filter_map(|line| Some(line.split_once(' ')?.0.into())).collect()
}

#[test]
fn the_core_knows_no_connector_and_the_library_can_do_without_the_heavy_ones() {
    let all = needs("--package wasmill");
    for (arguments, absent) in [
        ("--package wasmill-engine", &["wasmill-connectors", "wasmill-formats", "wasmill-kafka", "wasmtime"][..]),
        ("--package wasmill-sandbox", &["wasmill-engine"]),
        ("--package wasmill-kafka --package wasmill-connectors", &["wasmill-engine", "wasmill-plan"]),
        ("--package wasmill --no-default-features", &["rdkafka", "reqwest", "openssl", "clap", "mimalloc"]),
    ] {
        let needed = needs(arguments);
        absent.iter().for_each(|name| assert!(all.contains(*name) && !needed.contains(*name), "{arguments}: {name}"));
    }
}
