//! The files in one storage: finds manifests, publishes the next, and deletes what none needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use wasmill_api::{Fault, SPILL_FOLDER, Storage, is_spill_name, spilled_file};

use crate::manifest::{FORMAT, MAX_NUMBER, Manifest, is_data_name, is_hex, is_module_name, module_name};
use crate::{Trouble, pages};

/// The folders that every checkpoint uses.
pub const FOLDERS: [&str; 3] = [MANIFESTS, "data", "modules"];
const MANIFESTS: &str = "manifests";
const MARK: &str = ".published";

/// Whether a checkpoint's file could have this path, in a job's storage or in a folder of it. The storage may be a
/// folder in which the user keeps other things.
pub fn is_stored_name(path: &str) -> bool {
    let name = path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..]);
    // A cluster adds the writer's epoch to the name of a manifest.
    let manifest = name.rsplit_once('-').filter(|(_, epoch)| is_hex(epoch)).map_or(name, |(manifest, _)| manifest);
    is_data_name(name) || is_module_name(name) || is_spill_name(name) || number_in(manifest).is_some()
}

fn manifest_name(number: u64) -> String {
    format!("{MANIFESTS}/{number:012}")
}

/// A mark outlives the manifests that it witnesses, so that the loss of the newest is noticed.
fn mark_name(number: u64) -> String {
    manifest_name(number) + MARK
}

/// The number of a manifest or a mark. Absent for any other name.
fn number_in(name: &str) -> Option<u64> {
    let number = name.trim_end_matches(MARK).rsplit('/').next()?.parse().ok().filter(|&it| it <= MAX_NUMBER)?;
    (name == manifest_name(number) || name == mark_name(number)).then_some(number)
}

/// The numbers of the manifests and marks in a storage.
#[derive(Default)]
pub struct Listing {
    manifests: BTreeSet<u64>,
    marks: BTreeSet<u64>,
}

impl Listing {
    pub fn read(storage: &dyn Storage) -> Result<Self, Fault> {
        let mut listing = Self::default();
        for name in storage.list(MANIFESTS)? {
            let numbers = if name.ends_with(MARK) { &mut listing.marks } else { &mut listing.manifests };
            numbers.extend(number_in(&name));
        }
        Ok(listing)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = u64> {
        self.manifests.iter().rev().copied()
    }

    /// The number of the newest manifest that there is, or should be.
    pub fn newest(&self) -> Option<u64> {
        self.manifests.last().max(self.marks.last()).copied()
    }
}

pub fn read_manifest(storage: &dyn Storage, number: u64) -> Result<Manifest, Trouble> {
    read_manifest_at(storage, manifest_name(number), number)
}

fn read_manifest_at(storage: &dyn Storage, name: String, number: u64) -> Result<Manifest, Trouble> {
    let bytes = storage.read(&name, None)?.ok_or_else(|| Trouble::damaged(storage, &name, "is missing"))?;
    let mut manifest = Manifest::decode(&bytes, number).map_err(|problem| Trouble::damaged(storage, &name, problem))?;
    pages::load(storage, &mut manifest).map(|()| manifest)
}

/// What is remembered of a manifest.
pub struct Entry {
    pub number: u64,
    pub checkpoint: u64,
    pub run: String,
    pub needs: BTreeSet<String>,
}

impl Entry {
    fn of(manifest: &Manifest) -> Self {
        Self {
            number: manifest.number,
            checkpoint: manifest.checkpoint,
            run: manifest.run.clone(),
            needs: manifest.needs(),
        }
    }
}

/// Follows a catalog's work for a run.
pub trait Watcher: Send + Sync {
    fn wrote(&self, bytes: u64);

    /// Whether someone is reading a checkpoint, so that none may be deleted.
    fn is_pinned(&self) -> bool;
}

/// Decides which manifest is the newest, where its name in the storage does not: a cluster's task does so in a
/// transaction. No other manifest exists for the engine.
pub trait Committer: Send + Sync {
    /// Its number, and its file in the storage.
    fn newest(&self) -> Option<(u64, String)>;

    /// Stores a manifest, makes it the newest, and deletes those before it.
    fn commit(&self, number: u64, manifest: Vec<Bytes>) -> Result<(), Fault>;
}

/// The writer of one storage.
pub struct Catalog {
    storage: Arc<dyn Storage>,
    writer: String,
    watcher: Option<Arc<dyn Watcher>>,
    committer: Option<Arc<dyn Committer>>,
    listing: Listing,
    /// The readable manifests, newest first. After a publication, only those to keep.
    entries: Vec<Entry>,
    /// The data files, modules and spilled output that may exist.
    files: BTreeSet<String>,
    /// The pages of the newest manifest, and those written since.
    pages: pages::Held,
    /// That of the next manifest. Set it only in an empty storage.
    pub next_number: u64,
    named_files: u64,
    /// Since it was opened.
    pub written_bytes: u64,
}

impl Catalog {
    /// Reads what is there, and changes nothing.
    pub fn open(storage: Arc<dyn Storage>, writer: &str) -> Result<Self, Fault> {
        Self::for_run(storage, writer, None, None)
    }

    pub fn for_run(
        storage: Arc<dyn Storage>,
        writer: &str,
        watcher: Option<Arc<dyn Watcher>>,
        committer: Option<Arc<dyn Committer>>,
    ) -> Result<Self, Fault> {
        let (listing, entries, files, pages, named_files) = Default::default();
        let mut own = Self {
            storage,
            writer: writer.into(),
            watcher,
            committer,
            listing,
            entries,
            files,
            pages,
            next_number: 0,
            named_files,
            written_bytes: 0,
        };
        own.listing = own.list()?;
        for number in Vec::from_iter(own.listing.newest_first()) {
            match own.read(number) {
                Ok(manifest) => {
                    if own.entries.is_empty() {
                        own.pages = pages::held_by(&manifest);
                    }
                    own.entries.push(Entry::of(&manifest));
                }
                Err(Trouble::Damaged(_)) => {}
                Err(Trouble::Failed(fault) | Trouble::Fenced(fault)) => return Err(fault),
            }
        }
        for folder in ["data", "modules", SPILL_FOLDER] {
            own.files.extend(own.storage.list(folder)?);
        }
        // The storage may be a folder in which the user keeps other things.
        own.files.retain(|name| is_data_name(name) || is_module_name(name) || is_spill_name(name));
        own.next_number = own.newest().map_or(1, |newest| newest + 1);
        Ok(own)
    }

    /// The manifests as they are now.
    pub fn list(&self) -> Result<Listing, Fault> {
        let Some(committer) = &self.committer else { return Listing::read(&*self.storage) };
        Ok(Listing { manifests: committer.newest().map(|(number, _)| number).into_iter().collect(), marks: [].into() })
    }

    pub fn read(&self, number: u64) -> Result<Manifest, Trouble> {
        let committed = self.committer.as_ref().and_then(|it| it.newest()).filter(|newest| newest.0 == number);
        read_manifest_at(&*self.storage, committed.map_or_else(|| manifest_name(number), |newest| newest.1), number)
    }

    pub fn storage(&self) -> Arc<dyn Storage> {
        self.storage.clone()
    }

    pub fn newest(&self) -> Option<u64> {
        self.listing.newest()
    }

    /// The readable manifests that hold a checkpoint, newest first.
    pub fn checkpoints(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.checkpoint > 0)
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.files.contains(name)
    }

    /// For an older checkpoint, whose spilled files were deleted once their output was committed.
    pub fn forget_deleted(&self, mut manifest: Manifest) -> Manifest {
        for step in &mut manifest.steps {
            step.output.retain(|entry| spilled_file(entry).is_none_or(|name| self.has_file(name)));
        }
        manifest
    }

    /// A name that no leftover of a crash has.
    pub fn new_data_name(&mut self) -> String {
        loop {
            self.named_files += 1;
            let name = format!("data/{:012}-{}-{}", self.next_number, self.writer, self.named_files);
            if !self.files.contains(&name) {
                return name;
            }
        }
    }

    /// Writes a data file or a module.
    pub fn create_new(&mut self, name: &str, parts: Vec<Bytes>) -> Result<(), Fault> {
        self.files.insert(name.into());
        if self.create(name, parts)? { Ok(()) } else { Err(self.fenced()) }
    }

    /// Stores a module, unless it is there and whole.
    pub fn keep_module(&mut self, hash: &str, module: &Bytes) -> Result<(), Fault> {
        let name = module_name(hash);
        match self.storage.read(&name, None)? {
            Some(stored) if stored == module => return Ok(()),
            Some(_) => self.storage.delete(&name)?,
            None => {}
        }
        self.create_new(&name, vec![module.clone()])
    }

    /// Makes `manifest` the newest. With `is_new` it is a checkpoint of its own, and otherwise says
    /// something more about the one that it names. After a failure it may or may not be the newest.
    pub fn publish(&mut self, manifest: &mut Manifest, is_new: bool) -> Result<(), Trouble> {
        (manifest.format, manifest.writer) = (FORMAT, self.writer.clone());
        let mut held = std::mem::take(&mut self.pages);
        let stored = pages::store(manifest, self, &mut held);
        self.pages = if stored.is_ok() { pages::held_by(manifest) } else { held };
        stored?;
        self.files.extend(manifest.spilled_files().map(Into::into));
        loop {
            manifest.number = self.next_number;
            if is_new {
                manifest.checkpoint = manifest.number;
            }
            let (name, number, parts) = (manifest_name(manifest.number), manifest.number, manifest.encode());
            let created = match self.committer.clone() {
                Some(committer) => self.counted(parts, |parts| committer.commit(number, parts).map(|()| true))?,
                None => self.create(&name, parts)?,
            };
            // A write of ours that reported an error may have happened all the same.
            if !created && !self.wrote(manifest.number)? {
                return Err(Trouble::Fenced(self.fenced()));
            }
            self.next_number += 1;
            if created {
                break;
            }
        }
        // The name was also free if another writer had used it and gone on so far as to delete it.
        self.listing = self.list()?;
        if self.listing.newest() > Some(manifest.number) {
            return Err(Trouble::Fenced(self.fenced()));
        }
        if is_new && self.committer.is_none() {
            self.create(&mark_name(manifest.number), Vec::new())?;
            self.listing.marks.insert(manifest.number);
        }
        // Each checkpoint is kept once, and none that was left behind by going back or starting anew.
        let mut bound = manifest.checkpoint;
        self.entries.retain(|entry| {
            let is_earlier = entry.run == manifest.run && (1..bound).contains(&entry.checkpoint);
            bound = if is_earlier { entry.checkpoint } else { bound };
            is_earlier
        });
        self.entries.insert(0, Entry::of(manifest));
        Ok(())
    }

    /// Deletes all but the newest `retain` checkpoints, right after a publication. A failure only
    /// leaves files for the next time.
    pub fn collect(&mut self, retain: usize) {
        if self.watcher.as_ref().is_some_and(|watcher| watcher.is_pinned()) {
            return;
        }
        self.entries.truncate(retain.max(1));
        // The output of all but the newest has been committed.
        self.entries.iter_mut().skip(1).for_each(|entry| entry.needs.retain(|name| !is_spill_name(name)));
        if let Err(fault) = self.delete_unneeded() {
            tracing::warn!("cannot delete an old checkpoint, which stays for now: {fault}");
        }
    }

    /// Manifests go first, so that none outlives a file that it needs.
    fn delete_unneeded(&mut self) -> Result<(), Fault> {
        let kept: BTreeSet<u64> = self.entries.iter().map(|entry| entry.number).collect();
        let manifests = self.listing.manifests.difference(&kept).map(|&number| manifest_name(number));
        let marks = self.listing.marks.iter().rev().skip(1).map(|&number| mark_name(number));
        manifests.chain(marks).try_for_each(|name| self.storage.delete(&name))?;
        let needed: BTreeSet<&String> = self.entries.iter().flat_map(|entry| &entry.needs).collect();
        for name in self.files.iter().filter(|name| !needed.contains(name)).cloned().collect::<Vec<_>>() {
            self.storage.delete(&name)?;
            self.files.remove(&name);
        }
        Ok(())
    }

    /// Deletes every data file and module, in a storage that has no manifest.
    pub fn abandon(&mut self) -> Result<(), Fault> {
        std::mem::take(&mut self.files).iter().try_for_each(|name| self.storage.delete(name))
    }

    pub fn fenced(&self) -> Fault {
        Fault::lasting(format!(
            "another process has written to {}, so this one stops. Run a job only once at a time, and give each \
             job its own `checkpoints.store`",
            self.storage.locate(MANIFESTS)
        ))
    }

    fn wrote(&self, number: u64) -> Result<bool, Trouble> {
        match self.read(number) {
            Ok(manifest) => Ok(manifest.writer == self.writer),
            Err(Trouble::Damaged(_)) => Ok(false),
            Err(trouble) => Err(trouble),
        }
    }

    fn create(&mut self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        let storage = self.storage();
        self.counted(parts, |parts| storage.create(name, parts))
    }

    fn counted(
        &mut self,
        parts: Vec<Bytes>,
        create: impl FnOnce(Vec<Bytes>) -> Result<bool, Fault>,
    ) -> Result<bool, Fault> {
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        let created = create(parts)?;
        if created {
            self.written_bytes += bytes;
            self.watcher.iter().for_each(|watcher| watcher.wrote(bytes));
        }
        Ok(created)
    }
}
