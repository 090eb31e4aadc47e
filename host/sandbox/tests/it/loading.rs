//! Which files load, and that what runs is what was described.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use wasmill_api::FaultKind;
use wasmill_api::guest::Call;
use wasmill_plan::{Describe, ModuleCall, ModuleSpec};
use wasmill_sandbox::{Cores, ModuleFile, Sandbox, SandboxOptions, componentize};

use crate::guests::{self, NoMaps, input};
use crate::probe::{SANDBOX, assert_has, logged};

fn sandbox_in(folder: &Path) -> Sandbox {
    Sandbox::new(SandboxOptions { folder: folder.into(), ..SandboxOptions::default() }).unwrap()
}

fn named(path: &str) -> ModuleSpec {
    ModuleSpec { path: path.into(), ..ModuleSpec::default() }
}

fn assert_echoes(sandbox: &Sandbox, call: &ModuleCall) {
    let mut guest = sandbox.module("step", call).unwrap().guest(0, 1);
    assert_eq!(guest.process(&Call { rows: 3, ..Call::default() }, &NoMaps).unwrap().outputs[0].count, 3);
}

#[test]
fn what_is_not_a_component_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let echo = fs::read(guests::spec("echo").path).unwrap();
    let empty = wat::parse_str("(component)").unwrap();
    let precompiled = wasmtime::Engine::default().precompile_component(&empty).unwrap();
    let refusal = |name: &str| sandbox_in(folder.path()).describe("step", &named(name), &[]).unwrap_err();
    for (bytes, words) in [
        (&b""[..], "is not a WebAssembly component"),
        (b"(component)", "is not a WebAssembly component"),
        (&wat::parse_str("(module)").unwrap(), "is a core Wasm module"),
        (&precompiled, "is precompiled or native code"),
        (&echo[..echo.len() / 2], "is not a valid component"),
        (&empty, "does not export wasmill:operator/setup@1.0.0"),
    ] {
        fs::write(folder.path().join("m.wasm"), bytes).unwrap();
        assert_has(&refusal("m.wasm"), &format!("the module \"m.wasm\" {words}"));
    }
    assert_has(&refusal("lost.wasm"), "does not exist");
    assert_has(&refusal("."), "is not a file");
    File::create(folder.path().join("huge.wasm")).unwrap().set_len((256 << 20) + 1).unwrap();
    assert_has(&refusal("huge.wasm"), "the limit is 256MiB");
}

#[test]
fn a_pinned_module_must_have_its_hash() {
    let describe = |sha256| SANDBOX.describe("step", &ModuleSpec { sha256, ..guests::spec("echo") }, &[input(&[])]);
    let sha256 = describe(None).unwrap().sha256;
    assert_eq!(describe(Some(sha256.clone())).unwrap().sha256, sha256);
    assert_has(
        &describe(Some("0".repeat(64))).unwrap_err(),
        &format!("has SHA-256 {sha256}, but the step's `sha256` is 000"),
    );
}

#[test]
fn what_runs_is_what_was_described_though_the_file_changes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.wasm");
    fs::copy(guests::spec("echo").path, &path).unwrap();
    let sandbox = sandbox_in(folder.path());
    let call = guests::plan(&sandbox, named("m.wasm"), vec![input(&[])]);
    assert_echoes(&sandbox_in(folder.path()), &call);

    fs::copy(guests::spec("sum").path, &path).unwrap();
    assert_echoes(&sandbox, &call);
    let fault = sandbox_in(folder.path()).module("step", &call).err().unwrap();
    assert_eq!(fault.kind, FaultKind::Refused);
    assert_has(&fault.message, "but the job was planned with");
}

#[test]
fn a_module_loaded_from_bytes_is_freed_with_its_last_user() {
    let sandbox = sandbox_in(Path::new("nowhere"));
    let file = ModuleFile::new(fs::read(guests::spec("echo").path).unwrap().into()).unwrap();
    let loaded = sandbox.load_file(file.clone(), Cores::Half).unwrap();
    let (module, inputs) = (named("upload.wasm"), vec![input(&[])]);
    let manifest = sandbox.describe_loaded("step", &loaded, &module, &inputs).unwrap();
    let call = ModuleCall { module, inputs, manifest, reads: vec![] };
    let bound = sandbox.module("step", &call).unwrap();
    drop(loaded);
    assert_echoes(&sandbox, &call);

    drop(bound);
    assert!(sandbox.loaded(&file.sha256).is_none());
    assert!(file.bytes.is_unique());
}

#[test]
fn the_cache_saves_a_compilation_and_its_troubles_only_warn() {
    let folder = tempfile::tempdir().unwrap();
    let run = |cache: &Path| {
        logged(|| {
            let sandbox =
                Sandbox::new(SandboxOptions { cache: Some(cache.into()), ..SandboxOptions::default() }).unwrap();
            assert_echoes(&sandbox, &guests::plan(&sandbox, guests::spec("echo"), vec![input(&[])]));
        })
    };
    assert_eq!(run(folder.path()), "");
    let entry = fs::read_dir(folder.path().join("compiled")).unwrap().next().unwrap().unwrap().path();
    let inode = || fs::metadata(&entry).unwrap().ino();
    let first = inode();
    assert_eq!((run(folder.path()).as_str(), inode()), ("", first));

    File::options().write(true).open(&entry).unwrap().set_len(1000).unwrap();
    assert_has(&run(folder.path()), "compiled again: it is damaged");
    assert_eq!(run(folder.path()), "");
    assert_has(&run(&entry), "cannot use the compile cache");
}

#[test]
fn componentize_keeps_a_component_and_refuses_what_cannot_be_one() {
    let echo = fs::read(guests::spec("echo").path).unwrap();
    assert_eq!(componentize(&echo).unwrap(), echo);
    assert_has(&componentize(b"text").unwrap_err(), "not WebAssembly");
    let stray = wat::parse_str(r#"(module (import "env" "now" (func)))"#).unwrap();
    assert_has(&componentize(&stray).unwrap_err(), "`now` from `env`");
}
