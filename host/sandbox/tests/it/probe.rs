//! Drives the guest that does as it is told, and collects what is logged.

use std::cell::RefCell;
use std::io;
use std::sync::{Arc, LazyLock, Once};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use parking_lot::Mutex;
use wasmill_api::guest::{Call, CallError, Effects, Failure, Guest, Keyed, MapReader};
use wasmill_api::{RejectKind, Text};
use wasmill_plan::ModuleSpec;
use wasmill_sandbox::{Sandbox, SandboxOptions};

use crate::guests::{self, NoMaps};

/// The value of every secret.
pub const SECRET: &str = "hunter2-opens-doors";

/// Shared, so that each guest compiles once.
pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(options()).unwrap());

pub fn options() -> SandboxOptions {
    SandboxOptions { reveal: Arc::new(|_: &Text| Ok(SECRET.into())), ..SandboxOptions::default() }
}

pub fn spec(adjust: impl FnOnce(&mut ModuleSpec)) -> ModuleSpec {
    let mut spec = guests::spec("probe");
    adjust(&mut spec);
    spec
}

pub struct Probe(pub Box<dyn Guest>);

impl Probe {
    pub fn new(adjust: impl FnOnce(&mut ModuleSpec)) -> Self {
        Self::within(&SANDBOX, spec(adjust))
    }

    pub fn within(sandbox: &Sandbox, spec: ModuleSpec) -> Self {
        Self(guests::module(sandbox, spec, &["do:string"]).guest(2, 3))
    }

    /// A call on one row of `input`, which has one key.
    pub fn call(&mut self, input: usize, command: &str, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let keyed = Keyed { count: 1, slots: &[0], ..Keyed::default() };
        self.0.process(&Call { input, rows: 1, columns: &[text(command)], keyed, ..Call::default() }, maps)
    }

    #[track_caller]
    pub fn says(&mut self, command: &str) -> String {
        let mut effects = self.call(0, command, &NoMaps).unwrap();
        effects.counts.commit();
        said(&effects)
    }

    /// The command fails in this way, and the next call gets a fresh instance.
    #[track_caller]
    pub fn fails(&mut self, command: &str, kind: RejectKind, words: &str) -> Failure {
        let failure = failed(self.call(0, command, &NoMaps), kind, words);
        assert_eq!(self.says("calls"), "1");
        failure
    }
}

pub fn text(row: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![row]))
}

pub fn said(effects: &Effects) -> String {
    effects.outputs[0].columns[0].as_string::<i32>().value(0).into()
}

#[track_caller]
pub fn failed<T>(result: Result<T, CallError>, kind: RejectKind, words: &str) -> Failure {
    let Err(CallError::Failed(failure)) = result else { panic!("expected a failure, got {:?}", result.map(drop)) };
    assert_eq!(failure.kind, kind, "{}", failure.message);
    assert_has(&failure.message, words);
    failure
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

thread_local!(static LOGGED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

/// What was said of dropped lines once their second was over.
pub static NOTICES: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if std::thread::current().name() == Some("log-notice") {
            return NOTICES.lock().write(bytes);
        }
        LOGGED.with_borrow_mut(|logged| logged.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What this thread logs while it runs `action`.
pub fn logged<T>(action: impl FnOnce() -> T) -> String {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE
        .call_once(|| tracing_subscriber::fmt().without_time().with_target(false).with_writer(|| ThreadLog).init());
    LOGGED.take();
    action();
    String::from_utf8(LOGGED.take()).unwrap()
}
