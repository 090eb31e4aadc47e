//! Core modules that no bindings generator had a hand in.

use std::fs;

use wasmill_api::guest::Call;
use wasmill_plan::ModuleSpec;
use wasmill_sandbox::componentize;

use crate::guests::{self, NoMaps};
use crate::probe::{SANDBOX, assert_has, logged};

const EVERY_ROW: &str = include_str!("every_row.wat");

fn component_of(text: &str) -> Result<Vec<u8>, String> {
    componentize(&wat::parse_str(text).unwrap())
}

fn with(place: &str, items: &str) -> String {
    EVERY_ROW.replace(&format!(";; More {place}."), items)
}

/// Checks that the module keeps every row, and returns what it logged.
fn run(text: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, component_of(text).unwrap()).unwrap();
    let spec = ModuleSpec { path: file.path().into(), config: serde_json::json!({"n": 7}), ..ModuleSpec::default() };
    let mut guest = guests::module(&SANDBOX, spec, &["n:int64"]).guest(0, 1);
    logged(|| {
        for rows in [3, 500] {
            let effects = guest.process(&Call { rows, ..Call::default() }, &NoMaps).unwrap();
            assert_eq!(effects.outputs[0].count, rows);
        }
    })
}

#[test]
fn a_plain_module_gets_the_world_that_its_exports_fit() {
    assert_has(&run(EVERY_ROW), r#"{"n":7}"#);
    let migrate = r#"(func (export "wasmill:operator/migrate@1.0.0#migrate") (param i32 i32 i32 i32) (result i32)
        unreachable)"#;
    let names_migrate = |text: &str| {
        let component = component_of(text).unwrap();
        let wit_component::DecodedWasm::Component(wit, world) = wit_component::decode(&component).unwrap() else {
            panic!("not a component")
        };
        wit.worlds[world].exports.keys().any(|key| wit.name_world_key(key).contains("/migrate@"))
    };
    assert!(names_migrate(&with("exports", migrate)) && !names_migrate(EVERY_ROW));
}

#[test]
fn a_wasi_preview_1_reactor_is_initialised_and_may_print() {
    let import = r#"(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))"#;
    let initialise = r#"(data (i32.const 512) "\08\02\00\00\06\00\00\00" "?eady\n")
        (func (export "_initialize") (i32.store8 (i32.const 520) (i32.const 114)))"#;
    let print = "(drop (call $write (i32.const 1) (i32.const 512) (i32.const 1) (i32.const 540)))";
    let text = with("imports", import).replace(";; More exports.", initialise).replace(";; More work.", print);
    assert_has(&run(&text), "INFO ready");
}

#[test]
fn a_module_that_cannot_be_an_operator_is_told_why() {
    let add = r#"(func (export "wasmill:operator/aggregate@1.0.0#add"))"#;
    for (text, words) in [
        (with("exports", r#"(func (export "_start"))"#), "it is a command"),
        (with("imports", r#"(import "env" "sqrt" (func))"#), "imports `sqrt` from `env`"),
        (with("imports", r#"(import "wasi_snapshot_preview1" "teleport" (func))"#), "teleport"),
        (with("exports", add), "both an operator and an aggregate"),
        ("(module)".into(), "exports neither"),
        (EVERY_ROW.replace("#describe", "#explain"), "describe"),
        (EVERY_ROW.replace("(param $arguments i32)", "(param $arguments i32) (param i64)"), "process"),
        (EVERY_ROW.replace(r#"(export "cabi_realloc")"#, ""), "cabi_realloc"),
    ] {
        assert_has(&component_of(&text).unwrap_err(), words);
    }
    let whole = wat::parse_str(EVERY_ROW).unwrap();
    assert_has(&componentize(&whole[..whole.len() / 2]).unwrap_err(), "it is damaged");
}
