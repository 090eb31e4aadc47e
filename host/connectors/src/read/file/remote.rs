//! The file source on an object store. Only a start waits for the network: tasks never do.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_engine::control::SplitState;
use wasmill_engine::fault::{Fault, FaultKind};
use wasmill_engine::source::{Read, Source, SplitReader};

use super::background::Background;
use super::{Files, Named};
use crate::objects::Errand;
use crate::read::position;

type Listed = Vec<(String, Named)>;

pub struct Objects {
    files: Arc<Files>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    listed: Option<Listed>,
    /// With `watch`, the listing that the next look will use.
    next: Option<Errand<Result<Listed, Fault>>>,
}

impl Objects {
    pub fn new(files: Files) -> Self {
        Self { files: Arc::new(files), latest: Mutex::default() }
    }
}

impl Source for Objects {
    fn begin(&self, restored: Vec<SplitState>) -> Result<Vec<SplitState>, Fault> {
        *self.latest.lock() = Latest { listed: Some(self.files.list()?), next: None };
        Ok(restored)
    }

    fn splits(&self, _parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault> {
        let Latest { listed, next } = &mut *self.latest.lock();
        if let Some(done) = next.take_if(|errand| errand.is_done()) {
            match done.wait().unwrap_or_else(|error| Err(Fault::io("cannot list objects", &error))) {
                Ok(found) => *listed = Some(found),
                // The outage has been logged, and what is known can still be read.
                Err(fault) if fault.kind == FaultKind::Passing => {}
                Err(fault) => return Err(fault),
            }
        }
        let listed = match listed {
            Some(listed) => listed,
            none => none.insert(self.files.list()?),
        };
        if self.files.declared.watch.is_some() && next.is_none() {
            let files = self.files.clone();
            *next = Some(Errand::on_thread(move || files.list()));
        }
        Ok(self.files.splits_of(listed, known))
    }

    fn open(&self, split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let position = position.unwrap_or_default();
        let (files, split, saved) = (self.files.clone(), split.to_owned(), position.to_vec());
        Ok(Box::new(Background::new(position, waker, move || {
            let (file, part) = files.need(&split)?;
            let inner = if saved.is_empty() { None } else { Some(without_version(&file, &saved)?) };
            Ok(Box::new(Versioned(files.reader(&file, part, inner)?, version(&file))))
        })))
    }

    fn check_finished(&self, split: &str, position: &[u8]) -> Result<(), Fault> {
        self.files.find(split).map_or(Ok(()), |(file, _)| without_version(&file, position).map(drop))
    }

    fn home(&self, split: &str) -> u64 {
        self.files.home(split)
    }

    fn watch_interval(&self) -> Option<Duration> {
        self.files.watch_interval()
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.files.size(split)
    }
}

fn version(file: &Named) -> [u8; 8] {
    file.object.as_ref().map_or(0, |object| object.entry.version).to_le_bytes()
}

fn without_version<'a>(file: &Named, position: &'a [u8]) -> Result<&'a [u8], Fault> {
    position.strip_suffix(&version(file)).ok_or_else(|| position::changed(&file.name, "its ETag or size is different"))
}

/// Adds the object's version to each position.
struct Versioned(Box<dyn SplitReader>, [u8; 8]);

impl SplitReader for Versioned {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        self.0.read(max_rows)
    }

    fn position(&self) -> Vec<u8> {
        [&self.0.position()[..], &self.1].concat()
    }

    fn locate(&self, row: usize) -> String {
        self.0.locate(row)
    }

    fn progress(&self) -> u64 {
        self.0.progress()
    }
}
