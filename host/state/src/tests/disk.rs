//! What only a store with a disk can meet.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::whole_scope;
use crate::*;

fn maps_on(disk: impl Disk + 'static) -> Maps {
    let mut maps = Maps::new("m", whole_scope());
    maps.store_mut().use_disk(&Overflow { disk: Arc::new(disk), buffer_bytes: 100, index_bytes: 300 }, Order::ByKey);
    maps
}

fn fill(maps: &mut Maps, count: u32) {
    (0..count).for_each(|number| maps.put(b"k", &number.to_be_bytes(), Value::plain(b"value")).unwrap());
}

#[test]
fn a_missing_folder_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut maps = maps_on(LocalDisk::new(&folder.path().join("gone")));
    fill(&mut maps, 100);
    let error = maps.evict().unwrap_err();
    assert_eq!(error.kind, ErrorKind::NotFound);
    assert!(error.message.contains("gone") && error.message.contains("No such file"), "{error}");
}

#[test]
fn damaged_files_are_an_error_and_never_a_wrong_answer() {
    /// Reads give one bit wrong, at a place that moves along.
    #[derive(Debug)]
    struct Flipping<T>(T, Arc<AtomicUsize>);
    impl Disk for Flipping<SimulatedDisk> {
        fn tape(&self) -> DiskResult<Box<dyn Tape>> {
            Ok(Box::new(Flipping(self.0.tape()?, self.1.clone())))
        }
    }
    impl Tape for Flipping<Box<dyn Tape>> {
        fn write(&self, offset: u64, bytes: &[u8]) -> DiskResult<()> {
            self.0.write(offset, bytes)
        }

        fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()> {
            self.0.read(offset, bytes).map(|()| bytes[self.1.fetch_add(1, Relaxed) % bytes.len()] ^= 1)
        }
    }
    let mut maps = maps_on(Flipping(SimulatedDisk::new(|| Ok(())), Arc::default()));
    fill(&mut maps, 100);
    maps.evict().unwrap();
    // A block that lies on two pages has two bits wrong.
    for number in 0..100u32 {
        assert!(maps.get(b"k", &number.to_be_bytes()).unwrap_err().message.contains("damaged"));
        assert!(maps.scan(b"k", &number.to_be_bytes(), None, false, |_| true).is_err());
    }
}

#[test]
fn emptying_a_queue_or_a_stack_on_disk_takes_reads_in_proportion() {
    let reads = |count: u32, reverse: bool| {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let mut maps = maps_on(SimulatedDisk::new(move || Ok(_ = counted.fetch_add(1, Relaxed))));
        fill(&mut maps, count);
        for turn in 0..count {
            (turn % 50 == 0).then(|| maps.evict().unwrap());
            let mut next = Vec::new();
            maps.scan(b"k", &[], None, reverse, |entry| {
                std::mem::replace(&mut next, entry.subkey().to_vec()).len() > 4
            })
            .unwrap();
            assert_eq!(next, if reverse { count - 1 - turn } else { turn }.to_be_bytes());
            maps.remove(b"k", &next).unwrap();
        }
        calls.load(Relaxed)
    };
    for reverse in [false, true] {
        let (few, many) = (reads(500, reverse), reads(5000, reverse));
        assert!(many < few * 20, "{few} and {many}");
    }
}

#[test]
fn a_snapshot_that_met_a_failing_disk_cannot_be_read() {
    let is_full = Arc::new(AtomicBool::new(false));
    let (flag, error) = (is_full.clone(), DiskError { kind: ErrorKind::StorageFull, message: "full".into() });
    let given = error.clone();
    let mut maps = maps_on(SimulatedDisk::new(move || if flag.load(Relaxed) { Err(given.clone()) } else { Ok(()) }));
    fill(&mut maps, 100);
    maps.evict().unwrap();
    is_full.store(true, Relaxed);
    maps.store_mut().seal(true);
    let delta = maps.store_mut().take_snapshot(usize::MAX).unwrap();
    is_full.store(false, Relaxed);
    assert!((0..delta.runs.len()).all(|index| delta.run(index) == Err(error.clone())));
    assert_eq!(maps.store_mut().tidy(), Err(error));
}

#[test]
fn a_key_too_long_for_the_disk_is_refused_and_the_longest_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (mut maps, long) = (maps_on(LocalDisk::new(folder.path())), vec![7; 70_000]);
    maps.put(b"k", &long, Value::plain(b"")).unwrap();
    let error = maps.evict().unwrap_err();
    assert!(error.message.contains("70001 bytes") && error.message.contains("allows 65000"), "{error}");
    maps.remove(b"k", &long).unwrap();
    maps.put(b"k", &long[..64_999], Value::plain(b"")).unwrap();
    maps.evict().unwrap();
    assert!(maps.get(b"k", &long).unwrap().is_none());
    for ((start, end), expected) in [((&[][..], Some(&long[..])), 1), ((&long[..], None), 0)] {
        let mut count = 0;
        let visit = |_: &Entry| {
            count += 1;
            true
        };
        maps.scan(b"k", start, end, false, visit).unwrap();
        assert_eq!(count, expected);
    }
}

#[test]
fn a_large_map_is_cleared_without_coming_into_memory() {
    let mut maps = maps_on(SimulatedDisk::new(|| Ok(())));
    fill(&mut maps, 3_000);
    maps.evict().unwrap();
    maps.clear(b"k").unwrap();
    assert!(maps.store().is_empty() && maps.memory_bytes() < 20_000);
}

#[test]
fn changes_that_outgrow_the_state_give_way_to_a_complete_snapshot() {
    for (rewrites, complete) in [(1, false), (10, true)] {
        let mut maps = maps_on(SimulatedDisk::new(|| Ok(())));
        for _ in 0..rewrites {
            fill(&mut maps, 100);
            maps.evict().unwrap();
        }
        maps.store_mut().seal(false);
        let delta = maps.store_mut().take_snapshot(usize::MAX).unwrap();
        let count: usize = (0..delta.runs.len()).map(|index| records(&delta.run(index).unwrap()).count()).sum();
        assert_eq!((delta.complete, count), (complete, 100));
    }
}

#[test]
fn ranked_rows_of_the_longest_key_fall_due_in_order_from_disk_and_memory() {
    let (mut rows, key) = (Ranked::timed("r", whole_scope()), vec![7; MAX_KEY_BYTES]);
    rows.use_disk(&Overflow { disk: Arc::new(SimulatedDisk::new(|| Ok(()))), buffer_bytes: 100, index_bytes: 300 });
    for (arrival, time) in (0..).zip([5, -3, 5, 9, 5, -4, 7]) {
        rows.push(rows.hashed(&key), time, &[arrival]).unwrap();
        if arrival % 2 == 1 && arrival < 4 {
            rows.evict().unwrap();
        }
    }
    let (mut ids, mut due) = (Vec::new(), Vec::new());
    while rows.has_due(7) {
        rows.take_due(7, 2, &mut ids).unwrap();
        due.extend(ids.iter().map(|&id| rows.store().get(id).value().bytes[0]));
        rows.remove_all(&ids);
    }
    assert_eq!((due, rows.store().len()), (vec![5, 1, 0, 2, 4, 6], 1));
}
