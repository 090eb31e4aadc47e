//! A storage in memory that fails when it is told to.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    /// Asked once the object exists, so that a failure leaves it there.
    Confirm,
    Read,
    Delete,
}

type Hook = Box<dyn FnMut(Verb, &str) -> Result<(), Fault> + Send>;

#[derive(Default)]
pub struct Memory {
    pub files: Mutex<BTreeMap<String, Bytes>>,
    hook: Mutex<Option<Hook>>,
}

impl Memory {
    pub fn holding(files: BTreeMap<String, Bytes>) -> Self {
        Self { files: Mutex::new(files), hook: Mutex::default() }
    }

    pub fn contents(&self) -> BTreeMap<String, Bytes> {
        self.files.lock().clone()
    }

    pub fn before(&self, hook: impl FnMut(Verb, &str) -> Result<(), Fault> + Send + 'static) {
        *self.hook.lock() = Some(Box::new(hook));
    }

    /// Fails the next `times` calls of one kind on names with this start.
    pub fn fail(&self, verb: Verb, start: &'static str, mut times: usize) {
        self.before(move |called, name| {
            if called != verb || !name.starts_with(start) || times == 0 {
                return Ok(());
            }
            times -= 1;
            Err(Fault::passing(format!("cannot reach {name}")))
        });
    }

    /// Fails for good after `changes` changes.
    pub fn die_after(&self, mut changes: usize) {
        self.before(move |verb, _| {
            changes = changes.checked_sub(usize::from(verb != Verb::Read)).ok_or(Fault::lasting("the power is cut"))?;
            Ok(())
        });
    }

    pub fn heal(&self) {
        *self.hook.lock() = None;
    }

    fn ask(&self, verb: Verb, name: &str) -> Result<(), Fault> {
        self.hook.lock().as_mut().map_or(Ok(()), |hook| hook(verb, name))
    }
}

impl Storage for Memory {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.ask(Verb::Create, name)?;
        if self.files.lock().contains_key(name) {
            return Ok(false);
        }
        self.files.lock().insert(name.into(), parts.concat().into());
        self.ask(Verb::Confirm, name).map(|()| true)
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        self.ask(Verb::Read, name)?;
        let Range { start, end } = range.unwrap_or(0..u64::MAX);
        let within = |bytes: &Bytes, offset: u64| offset.min(bytes.len() as u64) as usize;
        Ok(self.files.lock().get(name).map(|bytes| bytes.slice(within(bytes, start)..within(bytes, end))))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        Ok(self.files.lock().keys().filter(|name| name.starts_with(folder)).cloned().collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.ask(Verb::Delete, name)?;
        self.files.lock().remove(name);
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("store/{name}")
    }
}
