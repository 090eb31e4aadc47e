//! What is particular to C and C++.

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
    build(&folder, "checks");
    let mut test = folder.command("test");
    test.arg(checkout("guest-sdk/c/tests/checks.test.toml")).env("MODULE", folder.path("checks.wasm"));
    Process::start(&mut test).finish(0).says(&["1 test passed"]);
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
