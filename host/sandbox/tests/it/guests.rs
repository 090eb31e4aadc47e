//! Builds the guests of `tests/guests`, on demand, for the tests and the benchmark.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::{env, fs};

use wasmill_api::Field;
use wasmill_api::guest::Module;
pub use wasmill_api::guest::NoMaps;
use wasmill_plan::{Describe, InputDescription, ModuleCall, ModuleSpec};
use wasmill_sandbox::{Sandbox, componentize};

const TARGET: &str = "wasm32-unknown-unknown";

static COMPONENTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let built = env::var_os("GUEST_TARGET_DIR").map_or_else(|| root.join("target/guests"), PathBuf::from);
    let mut cargo = Command::new(root.join("scripts/guest-cargo"));
    cargo.args(["build", "--release", "--locked", "--target", TARGET]).current_dir(root.join("tests/guests"));
    let output = cargo.output().expect("scripts/guest-cargo runs");
    assert!(output.status.success(), "the test guests do not build:\n{}", String::from_utf8_lossy(&output.stderr));

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sandbox-guests");
    fs::create_dir_all(&folder).unwrap();
    for name in ["echo.wasm", "probe.wasm", "sum.wasm"] {
        // Another test process may be reading the old file.
        let file = tempfile::NamedTempFile::new_in(&folder).unwrap();
        let core = fs::read(built.join(TARGET).join("release").join(name)).unwrap();
        fs::write(&file, componentize(&core).unwrap()).unwrap();
        file.persist(folder.join(name)).unwrap();
    }
    folder
});

/// One of the guests, with no config and the default limits.
pub fn spec(name: &str) -> ModuleSpec {
    ModuleSpec { path: COMPONENTS.join(name).with_extension("wasm"), ..ModuleSpec::default() }
}

/// An input with event time, whose columns are written `name:type`.
pub fn input(columns: &[&str]) -> InputDescription {
    let field = |column: &&str| column.split_once(':').map(|(name, kind)| Field::new(name, kind.parse().unwrap()));
    let fields = columns.iter().map(field).collect::<Option<_>>().unwrap();
    InputDescription { name: "input".into(), fields, key: vec![], timed: true, changelog: false, broadcast: false }
}

/// What the planner would make of a module.
pub fn plan(sandbox: &Sandbox, module: ModuleSpec, inputs: Vec<InputDescription>) -> ModuleCall {
    let manifest = sandbox.describe("step", &module, &inputs).unwrap();
    ModuleCall { module, inputs, manifest, reads: vec![] }
}

/// A module, described and bound to a step with one input.
pub fn module(sandbox: &Sandbox, spec: ModuleSpec, columns: &[&str]) -> Arc<dyn Module> {
    sandbox.module("step", &plan(sandbox, spec, vec![input(columns)])).unwrap()
}
