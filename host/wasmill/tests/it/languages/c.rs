//! What is particular to C and C++.

use std::fs;

use super::layouts::planned_layouts;
use super::{call_in, tools_path};
use crate::support::{Folder, Process, checkout};

fn build(folder: &Folder, name: &str) {
    let mut build = folder.command(&format!("build --out {name}.wasm"));
    build.arg(checkout(&format!("guest-sdk/c/tests/{name}"))).env("PATH", tools_path("c"));
    Process::start(&mut build).finish(0);
}

#[test]
fn the_runtime_passes_its_own_checks() {
    let folder = Folder::new();
    for name in ["checks", "parts"] {
        build(&folder, name);
        let mut test = folder.command("test");
        test.arg(checkout(&format!("guest-sdk/c/tests/{name}.test.toml")));
        Process::start(test.env("MODULE", folder.path(&format!("{name}.wasm")))).finish(0).says(&["1 test passed"]);
    }
}

/// A job whose module is `guest-sdk/c/tests/layouts`, built from a file of this name.
fn layouts_job(file: &str) -> Folder {
    let folder = Folder::with_job(
        r#"
        source.rows = { type = "stdin", format = "csv", columns = { key = "int64" } }
        operator.step = { input = "rows", key-by = "key", module = "project/layouts.wasm", config.case = "many" }
        sink.out = { input = "step", type = "stdout" }
    "#,
    );
    folder.write(&format!("project/{file}"), fs::read(checkout("guest-sdk/c/tests/layouts/layouts.c")).unwrap());
    call_in(&folder, "project", "c", "build --out layouts.wasm", 0);
    folder
}

#[test]
fn layouts_follow_the_compilers_types_and_offsets_in_c_and_cpp() {
    let everything = "struct<flag: bool, padding_at_1: opaque<3>, small: int32, seen: timestamp, \
        counts: array<uint16, 3>, name: array<int8, 2>, \"corner.x\": float32, \"corner.y\": float32, \
        path: array<struct<x: float32, y: float32>, 2>, either: opaque<8>, padding_at_56: opaque<8>, \
        price: decimal(18,2), last: uint8, padding_at_81: opaque<15>>";
    let expected = [
        &["array", "array<int64, 4>", ""][..],
        &["buffer", "list<string>", ""],
        &["everything", everything, ""],
        &["map", "struct<x: float32, y: float32>", "tuple<string, int64>", "2: array<float32, 2>"],
        &["number", "float64", ""],
        &["reordered", "struct<sum: int64, count: int64>", ""],
        &["totals", "struct<count: int64, sum: int64>", ""],
        &["undeclared", "opaque<16>", ""],
        &["unknown", "", ""],
    ];
    for file in ["layouts.c", "layouts.cpp"] {
        let states = planned_layouts(&layouts_job(file));
        assert_eq!(states.iter().map(|state| &state[1..]).collect::<Vec<_>>(), expected, "{file}");
    }
}

#[test]
fn a_layout_that_disagrees_with_its_type_is_refused() {
    let folder = layouts_job("layouts.c");
    for (case, reason) in [
        ("forgotten", "`totals` leaves out what is at byte 8"),
        ("bare", "`totals` leaves out what is at byte 0"),
        ("twice", "`count` and `count` share bytes"),
        ("retyped", "`x` holds `int32`, but it is 4 bytes of float32"),
        ("varying", "`string` is neither"),
        ("resized", "has 4 bytes, but its layout `timestamp` has 8"),
        ("keyless", "needs a map, which `state` is not"),
    ] {
        folder.call(&format!("check job.toml --set operator.step.config.case={case}"), 2).says(&[reason]);
    }
}

#[test]
fn a_cpp_operator_runs_and_its_failed_assert_has_a_backtrace() {
    let folder = Folder::with_job(
        r#"
        parallelism = 1
        source.lines = { type = "file", path = "lines.txt", format = "lines" }
        operator.words = { input = "lines", module = "words.wasm" }
        sink.out = { input = "words", type = "stdout" }
        sink.failed = { input = "words.errors", type = "file", path = "failed" }
    "#,
    );
    folder.write("lines.txt", "over the moon\ncrash\nagain\n");
    build(&folder, "words");
    let rows = folder.call("run job.toml", 0).rows();
    assert_eq!(rows.iter().map(|row| &row["word"]).collect::<Vec<_>>(), ["moon", "over", "again"]);
    let failed = folder.committed("failed");
    let error = failed[0]["error"].as_str().unwrap();
    let (message, backtrace) = error.split_once("Wasm backtrace").unwrap();
    assert!(message.contains("words.cpp:") && message.contains(r#"text != "crash""#), "{error}");
    assert!(backtrace.contains("split_words"), "{error}");
}

#[test]
fn a_project_that_does_not_build_is_told_why() {
    let folder = Folder::new();
    folder.write("project/compile_flags.txt", "-DWANTED=missing_name\n-std=c++17\n");
    folder.write("project/src/deep/operator.c", "int number = WANTED;\n");
    call_in(&folder, "project", "c", "build", 1).says(&["src/deep/operator.c:1", "missing_name"]);
    folder.write("project/src/deep/operator.c", "#include <wasmill.h>\n");
    call_in(&folder, "project", "c", "build", 2).says(&["WASMILL_OPERATOR", "this has 0"]);
    let mut build = folder.command("build project");
    Process::start(build.env("WASI_SDK_PATH", folder.path("nowhere"))).finish(2).says(&["nowhere", "bin/clang"]);
}

#[test]
fn a_module_whose_fields_have_changed_places_never_gets_the_state() {
    let folder = Folder::with_job(
        "checkpoints.interval = '30ms'
        source.bids = { type = 'bids', rate = 100 }
        operator.totals = { input = 'bids', key-by = 'bidder', module = 'first.wasm' }
        sink.out = { input = 'totals', type = 'file', path = 'out' }",
    );
    for (name, members) in [("first", "count, sum"), ("reordered", "sum, count")] {
        let source = format!(
            "#include <wasmill.h>
            typedef struct {{ int64_t {members}; }} totals;
            static wm_state *state;
            static wm_status setup(wm_setup *step) {{
                state = WM_STORES(step, \"state\", totals, count, sum);
                return WM_OK;
            }}
            static wm_status process(wm_context *cx) {{
                WM_VALUE(cx, state, totals)->count++;
                wm_emit(cx);
                return WM_OK;
            }}
            WASMILL_OPERATOR(setup, process);"
        );
        folder.write(&format!("{name}/operator.c"), source);
        call_in(&folder, name, "c", &format!("build --out ../{name}.wasm"), 0);
    }
    let difference = ["struct<sum: int64, count: int64>", "struct<count: int64, sum: int64>", "has moved"];
    let mut job = folder.start("run job.toml");
    job.wait_until("a commit", |_| !folder.committed("out").is_empty());
    for mode in ["", "--dry-run", "--shadow 1s"] {
        folder.call(&format!("swap job.toml totals reordered.wasm {mode}"), 2).says(&difference);
    }
    folder.call("stop job.toml", 0);
    job.finish(0);
    folder.call("run job.toml --set operator.totals.module=reordered.wasm", 2).says(&difference);
}
