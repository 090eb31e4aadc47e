//! Returns what it is given: every column but those named `private…`, and times, change kinds and state.
//!
//! With `discard` in its config it returns nothing. It imports nothing of WASI.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use exports::wasmill::operator::{processor, setup};
use wasmill::operator::types::{Effects, Failure, Rows, ValueWrites};

wit_bindgen::generate!({ path: "../../../wit", world: "operator" });
export!(Echo);

struct Echo;

static DISCARDS: AtomicBool = AtomicBool::new(false);

impl setup::Guest for Echo {
    fn describe(_: String, mut inputs: Vec<setup::Input>) -> Result<setup::Manifest, String> {
        let mut fields = inputs.remove(0).fields;
        fields.retain(|field| !field.name.starts_with("private"));
        let reads = vec![fields.iter().map(|field| field.name.clone()).collect()];
        let traits = vec!["changelog".into()];
        let output = setup::Output { name: "main".into(), fields, keeps: "row".into(), primary_key: vec![], traits };
        let state = setup::State {
            name: "last".into(),
            kind: "value".into(),
            version: 2,
            reads_versions: vec![1],
            migrates_versions: vec![],
            ttl_micros: Some(60_000_000),
            traits: vec![],
        };
        Ok(setup::Manifest { reads, outputs: vec![output], states: vec![state], traits: vec!["reads-time".into()] })
    }

    fn open(config: String, _: setup::Context) -> Result<(), String> {
        DISCARDS.store(config.contains("discard"), Relaxed);
        Ok(())
    }
}

impl processor::Guest for Echo {
    fn process(_: u32, batch: processor::Batch) -> Result<Effects, Failure> {
        let mut effects = Effects { outputs: vec![], values: vec![], maps: vec![], timers: None };
        if DISCARDS.load(Relaxed) {
            return Ok(effects);
        }
        let processor::Batch { count, columns, times, changes, keyed, .. } = batch;
        effects.outputs.push(Rows { output: 0, count, parents: vec![], columns, times, changes });
        for values in keyed.values {
            let slots = (0..keyed.count).map(u32::to_le_bytes).collect::<Vec<_>>().into_flattened();
            effects.values.push(ValueWrites { state: 0, slots, values });
        }
        Ok(effects)
    }
}
