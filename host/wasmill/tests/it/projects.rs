//! `new` and `build`.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Folder, Process, checkout, columns, samples};

fn guests_target() -> PathBuf {
    std::env::var_os("GUEST_TARGET_DIR").map_or_else(|| checkout("target/guests"), PathBuf::from)
}

#[test]
fn a_new_project_passes_its_test_builds_and_runs() {
    let folder = Folder::new();
    folder.call("new Big_Spenders --lang rust", 0);
    let mut test = folder.program(checkout("scripts/guest-cargo").to_str().unwrap());
    let tested = Process::start(test.args(["test", "--manifest-path", "Big_Spenders/Cargo.toml"])).finish(0);
    assert!(tested.stdout.contains("1 passed"), "{}", tested.stdout);

    folder.call("run Big_Spenders/job.toml", 2).says(&["wasmill build"]);
    let build = |status| {
        let mut command = folder.command("build");
        Process::start(command.current_dir(folder.path("Big_Spenders")).env("CARGO_TARGET_DIR", guests_target()))
            .finish(status)
    };
    assert_eq!(build(0).stdout, "");
    folder.call("test Big_Spenders", 0);
    let rows = folder.call("run Big_Spenders/job.toml", 0).rows();
    assert_eq!(rows.len(), 6);
    assert!(columns(&rows, &["customer", "spent", "over_budget"]).contains(&json!(["ada", 125, true])));

    let module = || fs::read(folder.path("Big_Spenders/big-spenders.wasm")).unwrap();
    let built = module();
    assert!(built.windows(11).any(|name| name == b".debug_line"), "a replay needs line tables");
    folder.write("Big_Spenders/src/lib.rs", "#[cfg(target_feature = \"simd128\")] compile_error!(\"SIMD is on\");");
    build(1).says(&["error: SIMD is on", "cargo failed"]);
    assert_eq!(module(), built);
}

#[test]
fn any_folder_gives_a_name_that_suits_a_crate_and_a_job() {
    let folder = Folder::new();
    let long = "x".repeat(200);
    for (given, name) in [
        ("My \"Operator\" (2)", "my-operator-2"),
        ("2fast", "operator-2fast"),
        ("serde", "operator-serde"),
        ("\u{65e5}\u{672c}", "operator"),
        ("deep/down/", "down"),
        (&long, &long[..48]),
    ] {
        Process::start(folder.command("new").arg(given)).finish(0);
        for file in ["Cargo.toml", "job.toml"] {
            let text = fs::read_to_string(folder.path(given).join(file)).unwrap();
            assert!(text.contains(&format!("name = \"{name}\"")), "{text}");
        }
    }
}

#[test]
fn new_takes_an_empty_folder_and_refuses_any_other() {
    let folder = Folder::new();
    folder.call("new .", 0);
    let before = folder.contents();
    folder.call("new .", 2).says(&["not empty"]);
    folder.call("new job.toml", 2).says(&["job.toml"]);
    folder.call("new other --lang cobol", 2).says(&["rust"]);
    assert_eq!(folder.contents(), before);
}

#[test]
fn build_makes_a_component_of_a_core_module() {
    let component = fs::read(samples().join("threshold.wasm")).unwrap();
    let folder = Folder::new();
    fs::copy(guests_target().join("wasm32-unknown-unknown/release/threshold.wasm"), folder.path("core.wasm")).unwrap();
    folder.call("build core.wasm", 0);
    folder.call("build core.component.wasm --out new/again.wasm", 0);
    assert!(fs::read(folder.path("new/again.wasm")).unwrap() == component);
    assert!(fs::read(folder.path("core.wasm")).unwrap() != component);
}

#[test]
fn build_refuses_what_is_neither_a_project_nor_a_module() {
    let folder = Folder::new();
    folder.write("notes.wasm", "notes");
    let before = folder.contents();
    folder.call("build", 2).says(&["Cargo.toml", "wasmill new"]);
    folder.call("build absent", 2).says(&["absent"]);
    folder.call("build notes.wasm", 2).says(&["not WebAssembly"]);
    assert_eq!(folder.contents(), before);
}

#[test]
fn build_without_a_toolchain_names_the_command_that_installs_one() {
    let folder = Folder::new();
    folder.call("new .", 0);
    let mut build = folder.command("build");
    build.env("PATH", folder.path("nothing")).env("XDG_CACHE_HOME", folder.path("nothing"));
    Process::start(&mut build).finish(2).says(&["rustup target add wasm32-unknown-unknown"]);
}
