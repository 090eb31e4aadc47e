//! An object store in memory, whose calls meet the world's faults.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::{Fault, Storage};

use super::{Site, World};

const STATE_FOLDER: &str = "data/";

pub struct FakeStorage {
    world: Arc<World>,
    objects: Mutex<BTreeMap<String, Bytes>>,
    /// Only a compaction writes state straight after reading some.
    has_just_read_state: AtomicBool,
    bytes_read: AtomicU64,
}

impl FakeStorage {
    pub fn new(world: &Arc<World>) -> Arc<Self> {
        let (objects, has_just_read_state, bytes_read) = Default::default();
        Arc::new(Self { world: world.clone(), objects, has_just_read_state, bytes_read })
    }

    /// Read past the world, so it meets no fault.
    pub fn newest_manifest(&self) -> serde_json::Value {
        let objects = self.objects.lock();
        let is_manifest = |name: &str| name.strip_prefix("manifests/").is_some_and(|it| it.parse::<u64>().is_ok());
        let (_, file) = objects.iter().rfind(|(name, _)| is_manifest(name)).expect("a job has started");
        let body = file.split(|&byte| byte == b'\n').nth(1).expect("a checksum's line comes first");
        serde_json::from_slice(body).expect("a manifest is JSON")
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }
}

impl Storage for FakeStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        if self.has_just_read_state.swap(false, Relaxed) && name.starts_with(STATE_FOLDER) {
            self.world.count("compactions");
        }
        self.world.delay_write();
        self.world.call(Site::Storage, name, || {
            let mut objects = self.objects.lock();
            let is_new = !objects.contains_key(name);
            if is_new {
                objects.insert(name.to_owned(), parts.concat().into());
                self.world.record(objects[name].len());
            }
            Ok(is_new)
        })
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        self.has_just_read_state.store(name.starts_with(STATE_FOLDER), Relaxed);
        self.world.call(Site::Storage, name, || {
            let Range { start, end } = range.unwrap_or(0..u64::MAX);
            let cut = |object: &Bytes| object.slice(object.len().min(start as usize)..object.len().min(end as usize));
            let bytes = self.objects.lock().get(name).map(cut);
            self.bytes_read.fetch_add(bytes.as_ref().map_or(0, Bytes::len) as u64, Relaxed);
            Ok(bytes)
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        self.world.call(Site::Storage, folder, || {
            let is_inside = |name: &&String| name.rsplit_once('/').map_or("", |(parent, _)| parent) == folder;
            let mut names: Vec<String> = self.objects.lock().keys().filter(is_inside).cloned().collect();
            self.world.draw(|rng| rng.shuffle(&mut names));
            Ok(names)
        })
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.world.call(Site::Storage, name, || {
            self.objects.lock().remove(name);
            Ok(())
        })
    }

    fn locate(&self, name: &str) -> String {
        format!("fake://{name}")
    }
}
