//! Guests in Wasm's text format, for what no compiler would produce.

use std::fs;
use std::time::Duration;

use sha2::{Digest, Sha256};
use wasmill_api::RejectKind;
use wasmill_api::guest::{Call, CallError, Effects};
use wasmill_plan::{Describe, Limits, Manifest, ModuleCall, ModuleSpec};
use wasmill_sandbox::componentize;
use wit_component::StringEncoding;

use crate::guests::NoMaps;
use crate::probe::{SANDBOX, assert_has, failed};

/// Memory is zero, which reads as success with no effects.
const SUCCEED: &str = "i32.const 0";

/// Calls an operator that has these extra `items`, and this body for `process`.
fn process(items: &str, body: &str) -> Result<Effects, CallError> {
    let mut core = wat::parse_str(format!(
        r#"(module
            (memory $first (export "memory") 1)
            {items}
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
            (func (export "wasmill:operator/setup@1.0.0#describe") (param i32 i32 i32 i32) (result i32) i32.const 0)
            (func (export "wasmill:operator/setup@1.0.0#open")
                (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32) i32.const 0)
            (func (export "wasmill:operator/processor@1.0.0#process") (param i32) (result i32) {body}))"#
    ))
    .unwrap();
    let mut wit = wit_parser::Resolve::default();
    let (package, _) = wit.push_path(concat!(env!("CARGO_MANIFEST_DIR"), "/wit")).unwrap();
    let world = wit.select_world(&[package], Some("operator")).unwrap();
    wit_component::embed_component_metadata(&mut core, &wit, world, StringEncoding::UTF8).unwrap();
    let component = componentize(&core).unwrap();

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &component).unwrap();
    let limits = Limits { memory_bytes: 1 << 20, open_time: Duration::from_millis(500), ..Limits::default() };
    let call = ModuleCall {
        module: ModuleSpec { path: file.path().into(), limits, ..ModuleSpec::default() },
        manifest: Manifest { sha256: format!("{:x}", Sha256::digest(&component)), ..Manifest::default() },
        ..ModuleCall::default()
    };
    SANDBOX.module("step", &call).unwrap().guest(0, 1).process(&Call::default(), &NoMaps)
}

#[track_caller]
fn assert_does_not_open(items: &str, words: &str) {
    let Err(CallError::Fatal(fault)) = process(items, SUCCEED) else { panic!("it opened") };
    assert_has(&fault.message, words);
}

#[test]
fn all_memories_and_tables_share_one_limit() {
    let must = |grow: &str| format!("(if (i32.lt_s {grow} (i32.const 0)) (then unreachable)) {SUCCEED}");
    let grow_memory =
        |pages: u32| process("(memory $second 8)", &must(&format!("(memory.grow $first (i32.const {pages}))")));
    grow_memory(6).unwrap();
    failed(grow_memory(8), RejectKind::Memory, "1MiB");
    let grow_table = must("(table.grow $table (ref.null func) (i32.const 131072))");
    failed(process("(table $table 0 funcref)", &grow_table), RejectKind::Memory, "1MiB");
    assert_does_not_open("(memory 8) (memory 8)", "1MiB");
    assert_does_not_open(&"(memory 0)".repeat(16), "memory count too high");
}

#[test]
fn a_start_function_is_under_the_time_limit() {
    assert_does_not_open("(func $spin (loop br 0)) (start $spin)", "`limits.open-time`");
}

#[test]
fn a_result_that_points_outside_memory_is_invalid() {
    failed(process("", "i32.const 65532"), RejectKind::Invalid, "out of bounds");
    let endless_outputs = format!("(i32.store (i32.const 8) (i32.const -1)) {SUCCEED}");
    failed(process("", &endless_outputs), RejectKind::Invalid, "out of bounds");
    failed(process("", "(i32.load (i32.const -4))"), RejectKind::Trap, "out of bounds memory access");
}

#[test]
fn a_component_of_another_world_is_refused_with_what_differs() {
    let refusal = |import: &str, interfaces: &[&str]| {
        let export = |name| format!(r#"(export "wasmill:operator/{name}@1.0.0" (instance $all))"#);
        let functions = ["describe", "open", "process", "add", "merge", "finish"];
        let component = format!(
            r#"(component {import}
                (core module $module (func (export "f")))
                (core instance $core (instantiate $module))
                (func $f (canon lift (core func $core "f")))
                (instance $all {}) {})"#,
            functions.map(|name| format!(r#"(export "{name}" (func $f))"#)).concat(),
            interfaces.iter().map(export).collect::<String>(),
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, wat::parse_str(component).unwrap()).unwrap();
        SANDBOX.describe("step", &ModuleSpec { path: file.path().into(), ..ModuleSpec::default() }, &[]).unwrap_err()
    };
    assert_has(&refusal("", &["setup"]), "does not export wasmill:operator/processor@1.0.0 or");
    assert_has(&refusal("", &["setup", "processor", "timers"]), "does not export `fire`");
    assert_has(&refusal("", &["setup", "processor", "aggregate"]), "exports both");
    assert_has(&refusal("", &["setup", "processor"]), "do not have the types of wasmill:operator@1.0.0");
    let import = r#"(import "acme:mail/send" (instance (export "send" (func))))"#;
    assert_has(&refusal(import, &["setup", "processor"]), "`acme:mail/send`");
}

#[test]
fn wide_arithmetic_runs() {
    let high = "(i64.mul_wide_u (i64.const -1) (i64.const 4)) (local.set $high) drop";
    let check = "(if (i64.ne (local.get $high) (i64.const 3)) (then unreachable))";
    process("", &format!("(local $high i64) {high} {check} {SUCCEED}")).unwrap();
}
