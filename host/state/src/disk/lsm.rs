//! The real disk: each shelf is a tree of `lsm-tree`, the storage engine of fjall.
//!
//! The database on top is left out. Its journal and write buffer would only repeat the work of
//! checkpoints and of the cache, and it does not say why a background write failed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::{fmt, mem};

use lsm_tree::compaction::Leveled;
use lsm_tree::config::{BlockSizePolicy, CompressionPolicy, PinningPolicy, RestartIntervalPolicy};
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo};

use super::{Blob, Disk, DiskError, DiskResult, Scan, Shelf, Tape};

/// Nothing reads an old version by its number: a scan holds on to the files that it began with.
const LATEST: SeqNo = SeqNo::MAX;
/// A read that misses the cache fetches and checks a whole block, so small ones are quicker.
const MIN_BLOCK_BYTES: usize = 1024;
/// The index repeats a name from each block, and its top stays in memory, so long names need large blocks.
const NAMES_IN_BLOCK: usize = 32;
const MAX_BLOCK_BYTES: usize = 1 << 20;
/// A write waits for compaction once reads must look in this many unmerged runs.
const MAX_UNMERGED_RUNS: usize = 8;
/// Well under the usual limit of 1,024 for a process.
const MAX_OPEN_FILES: usize = 256;

/// Scratch space in a local folder.
pub struct LocalDisk {
    folder: Arc<Path>,
    blocks: Arc<Cache>,
    files: Arc<DescriptorTable>,
    table_bytes: u64,
    named: AtomicU64,
}

impl LocalDisk {
    /// Uses `folder`, which must be empty and this disk's alone, and keeps up to `cache_bytes` of it in memory.
    pub fn new(folder: &Path, cache_bytes: u64) -> Self {
        Self {
            folder: folder.into(),
            blocks: Arc::new(Cache::with_capacity_bytes(cache_bytes)),
            files: Arc::new(DescriptorTable::new(MAX_OPEN_FILES)),
            // Writes come in batches that grow with the budget, and levels are best sized to match.
            table_bytes: (cache_bytes / 2).clamp(2 << 20, 64 << 20),
            named: AtomicU64::new(0),
        }
    }

    fn new_path(&self) -> Arc<Path> {
        self.folder.join(self.named.fetch_add(1, Relaxed).to_string()).into()
    }
}

impl fmt::Debug for LocalDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.fmt(f)
    }
}

impl Disk for LocalDisk {
    fn shelf(&self, name_bytes: usize) -> DiskResult<Box<dyn Shelf>> {
        let path = self.new_path();
        let block_bytes = (name_bytes * NAMES_IN_BLOCK).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        // Indexes and filters are read in pieces through the cache, so that they do not grow past it.
        let tree = Config::new(&path, Default::default(), Default::default())
            .use_cache(self.blocks.clone())
            .use_descriptor_table(Some(self.files.clone()))
            .data_block_size_policy(BlockSizePolicy::all(block_bytes as u32))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(8))
            .data_block_compression_policy(CompressionPolicy::disabled())
            .index_block_pinning_policy(PinningPolicy::all(false))
            .filter_block_pinning_policy(PinningPolicy::all(false))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .open()
            .map_err(|error| describe("write", &path, error))?;
        let (table_bytes, is_closing) = (self.table_bytes, Arc::default());
        Ok(Box::new(Tree {
            tree,
            table_bytes,
            compaction: None,
            is_closing,
            _folder: Removed(path.to_path_buf()),
            path,
        }))
    }

    fn tape(&self) -> DiskResult<Box<dyn Tape>> {
        let path = self.new_path();
        let file = File::options().read(true).write(true).create_new(true).open(&path);
        // Without a name it goes with the process, however that ends.
        let file = file.and_then(|file| fs::remove_file(&path).map(|()| file));
        let file = file.map_err(|error| describe("write", &self.folder, error))?;
        Ok(Box::new(Unnamed { file, folder: self.folder.clone() }))
    }
}

fn describe(verb: &str, path: &Path, error: impl Into<lsm_tree::Error>) -> DiskError {
    let (kind, cause) = match error.into() {
        lsm_tree::Error::Io(error) => (error.kind(), error.to_string()),
        other => (io::ErrorKind::Other, format!("a file is damaged ({other:?})")),
    };
    DiskError { kind, message: format!("cannot {verb} state in {path:?}: {cause}") }
}

struct Tree {
    tree: AnyTree,
    path: Arc<Path>,
    table_bytes: u64,
    compaction: Option<JoinHandle<lsm_tree::Result<()>>>,
    is_closing: Arc<AtomicBool>,
    /// After the tree, so that its files are closed first.
    _folder: Removed,
}

impl Tree {
    fn ingest(&self, changes: &mut dyn Iterator<Item = (Blob, Option<Blob>)>) -> lsm_tree::Result<()> {
        let (mut ingestion, mut last) = (self.tree.ingestion()?, Blob::empty());
        for (name, value) in changes {
            // The tree would panic. Only a forged checkpoint, with an entry twice, can bring this about.
            if mem::replace(&mut last, name.clone()) >= name {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "two entries have one name").into());
            }
            match value {
                Some(value) => ingestion.write(name, value)?,
                None => ingestion.write_tombstone(name)?,
            }
        }
        ingestion.finish()
    }

    /// Has a thread merge runs until none is due, unless one is at it and keeping up.
    fn compact(&mut self) -> lsm_tree::Result<()> {
        let must_wait = self.tree.l0_run_count() >= MAX_UNMERGED_RUNS;
        if let Some(thread) = self.compaction.take_if(|thread| must_wait || thread.is_finished()) {
            thread.join().map_err(|_| io::Error::other("merging its files failed"))??;
        }
        if self.compaction.is_none() {
            let (tree, is_closing) = (self.tree.clone(), self.is_closing.clone());
            let strategy = Arc::new(Leveled::default().with_table_target_size(self.table_bytes));
            let merge = move || {
                let mut version = None;
                while !is_closing.load(Relaxed) && version != Some(tree.current_version().id()) {
                    version = Some(tree.current_version().id());
                    tree.compact(strategy.clone(), LATEST)?;
                }
                Ok(())
            };
            self.compaction = Some(thread::Builder::new().name("state-merge".into()).spawn(merge)?);
        }
        Ok(())
    }
}

impl Shelf for Tree {
    fn get(&self, name: &[u8]) -> DiskResult<Option<Blob>> {
        self.tree.get(name, LATEST).map_err(|error| describe("read", &self.path, error))
    }

    fn scan(&self, start: &[u8], end: Option<&[u8]>) -> Scan {
        let (path, end) = (self.path.clone(), end.map_or(Bound::Unbounded, Bound::Excluded));
        let start = if start.is_empty() { Bound::Unbounded } else { Bound::Included(start) };
        let items = self.tree.range::<&[u8], _>((start, end), LATEST, None);
        Box::new(items.map(move |item| item.into_inner().map_err(|error| describe("read", &path, error))))
    }

    fn write(&mut self, changes: &mut dyn Iterator<Item = (Blob, Option<Blob>)>) -> DiskResult<()> {
        self.ingest(changes).and_then(|()| self.compact()).map_err(|error| describe("write", &self.path, error))
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.is_closing.store(true, Relaxed);
        // How it ends no longer matters.
        self.compaction.take().map(JoinHandle::join);
    }
}

/// A folder that goes with this value.
struct Removed(PathBuf);

impl Drop for Removed {
    fn drop(&mut self) {
        // What stays is cleared away at the next start.
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[derive(Debug)]
struct Unnamed {
    file: File,
    folder: Arc<Path>,
}

impl Tape for Unnamed {
    fn append(&mut self, bytes: &[u8]) -> DiskResult<()> {
        self.file.write_all(bytes).map_err(|error| describe("write", &self.folder, error))
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()> {
        self.file.read_exact_at(bytes, offset).map_err(|error| describe("read", &self.folder, error))
    }
}
