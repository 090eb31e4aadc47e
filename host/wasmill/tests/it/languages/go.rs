//! What is particular to Go.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{call_in, tools_path};
use crate::support::{Folder, Process, checkout};

#[test]
fn panics_bad_values_and_garbage_cost_no_other_row() {
    let folder = Folder::new();
    let mut build = folder.command("build --out probe.wasm");
    Process::start(build.arg(checkout("guest-sdk/go/tests/probe")).env("PATH", tools_path("go"))).finish(0);
    let mut test = folder.command("test");
    test.arg(checkout("guest-sdk/go/tests/probe.test.toml")).env("MODULE", folder.path("probe.wasm"));
    Process::start(&mut test).finish(0).says(&["1 test passed"]);
}

#[test]
fn a_project_that_does_not_build_is_told_why() {
    let folder = Folder::new();
    folder.write("project/go.mod", "module project\n\ngo 1.26\n");
    folder.write("project/main.go", "package main\n\nfunc main() { missingName() }\n");
    call_in(&folder, "project", "go", "build", 1).says(&["main.go:3", "missingName"]);
    folder.write("project/main.go", "package main\n\nfunc main() {}\n");
    call_in(&folder, "project", "go", "build", 1).says(&["exports no operator", "wasmill/operator"]);
}

#[test]
fn a_missing_or_old_go_is_refused_with_the_way_to_get_one() {
    let folder = Folder::new();
    folder.call("new project --lang go", 0);
    let build = || {
        let mut build = folder.command("build project");
        Process::start(build.env("PATH", folder.path("bin")).env("XDG_CACHE_HOME", folder.path("cache"))).finish(2)
    };
    build().says(&["Go is missing", "https://go.dev/dl"]);
    folder.write("bin/go", "#!/bin/sh\necho go version go1.19.8 linux/amd64\n");
    fs::set_permissions(folder.path("bin/go"), Permissions::from_mode(0o755)).unwrap();
    build().says(&["Go 1.19 is too old", "Go 1.26 or later"]);
}
