//! Each index against a plain model, on each back end, through evictions, snapshots and restores.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::whole_scope;
use crate::*;

/// By key and subkey: the bytes, version and expiry.
type Model = BTreeMap<(Vec<u8>, Vec<u8>), (Vec<u8>, u32, i64)>;

trait Subject {
    fn new(overflow: Option<&Overflow>) -> Self;
    fn store(&mut self) -> &mut Store;
    fn evict(&mut self);
    fn reindex(&mut self);
    /// Makes one random call, on it and on the model, and compares the answers.
    fn act(&mut self, rng: &mut Rng, model: &mut Model);
}

fn any_key(rng: &mut Rng, count: u8) -> Vec<u8> {
    // Long keys differ only at their end, where a sort by their first bytes cannot see it.
    let number = rng.u8(..count);
    let len = 1 + number % 3 * 15;
    [vec![len], vec![0xff; len.into()], vec![!number]].concat()
}

fn any_subkey(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..3)).map(|_| [0, 1, 7, 0xff][rng.usize(..4)]).collect()
}

fn any_value(rng: &mut Rng) -> (Vec<u8>, u32, i64) {
    (
        (0..rng.usize(..40)).map(|_| rng.u8(..)).collect(),
        rng.u32(..3),
        if rng.bool() { NEVER } else { rng.i64(..100).max(-5) },
    )
}

fn borrowed((bytes, version, expires): &(Vec<u8>, u32, i64)) -> Value<'_> {
    Value { bytes, version: *version, expires: *expires }
}

/// Sweeps until as many entries are left as have not expired.
fn expire<S: Subject>(subject: &mut S, model: &mut Model, mut sweep: impl FnMut(&mut S, i64)) {
    model.retain(|_, (.., expires)| *expires > -5);
    for _ in 0..100 {
        if subject.store().len() > model.len() {
            sweep(subject, -5);
        }
    }
}

impl Subject for Table {
    fn new(overflow: Option<&Overflow>) -> Self {
        let mut table = Self::new("t", whole_scope());
        overflow.into_iter().for_each(|overflow| table.store_mut().use_disk(overflow, Order::ByKey));
        table
    }

    fn store(&mut self) -> &mut Store {
        self.store_mut()
    }

    fn evict(&mut self) {
        self.evict().unwrap();
    }

    fn reindex(&mut self) {
        self.reindex();
    }

    fn act(&mut self, rng: &mut Rng, model: &mut Model) {
        if rng.u8(..) == 0 {
            return expire(self, model, |table, now| table.expire(now, 20).unwrap());
        }
        let (key, mut keys, value) = (any_key(rng, 250), Keys::new(self.store().scope().hasher()), any_value(rng));
        keys.push(&key, self.hash(&key, &[]));
        self.fetch_all(&keys).unwrap();
        let (found, name) = (self.find(self.hash(&key, &[]), &key, &[]), (key, Vec::new()));
        assert_eq!(found.map(|id| self.store_mut().get(id).value()), model.get(&name).map(borrowed));
        match (found, rng.u8(..4)) {
            (_, 0) => return,
            (Some(id), 1) => {
                self.remove(id);
                model.remove(&name);
                return;
            }
            (Some(id), _) => self.store_mut().update(id, borrowed(&value)),
            (None, _) => drop(self.insert(self.hash(&name.0, &[]), &name.0, &[], borrowed(&value))),
        }
        model.insert(name, value);
    }
}

impl Subject for Maps {
    fn new(overflow: Option<&Overflow>) -> Self {
        let mut maps = Self::new("m", whole_scope());
        overflow.into_iter().for_each(|overflow| maps.store_mut().use_disk(overflow, Order::ByKey));
        maps
    }

    fn store(&mut self) -> &mut Store {
        self.store_mut()
    }

    fn evict(&mut self) {
        self.evict().unwrap();
    }

    fn reindex(&mut self) {
        self.reindex();
    }

    fn act(&mut self, rng: &mut Rng, model: &mut Model) {
        let (name, value) = ((any_key(rng, 20), any_subkey(rng)), any_value(rng));
        let (key, subkey) = &name;
        let found = self.get(key, subkey).unwrap();
        assert_eq!(found.as_ref().map(|entry| entry.value()), model.get(&name).map(borrowed));
        match rng.u8(..) {
            0 => expire(self, model, |maps, now| maps.expire(now, 20).unwrap()),
            1..5 => {
                self.clear(key).unwrap();
                model.retain(|(other, _), _| other != key);
            }
            5..10 => self.fetch_first(key, 3).unwrap(),
            10..50 => assert_eq!(self.remove(key, subkey).unwrap().is_some(), model.remove(&name).is_some()),
            50..100 => {
                let (end, reverse, limit) = (rng.bool().then(|| any_subkey(rng)), rng.bool(), rng.usize(1..20));
                let is_within = |at: &Vec<u8>| at >= subkey && end.as_ref().is_none_or(|end| at < end);
                let within = model.iter().filter(|((other, at), _)| other == key && is_within(at));
                let mut expected: Vec<_> = within.map(|((_, at), (bytes, ..))| (at.clone(), bytes.clone())).collect();
                if reverse {
                    expected.reverse();
                }
                let mut seen = Vec::new();
                let visit = |entry: &Entry| {
                    seen.push((entry.subkey().to_vec(), entry.value().bytes.to_vec()));
                    seen.len() < limit
                };
                self.scan(key, subkey, end.as_deref(), reverse, visit).unwrap();
                assert_eq!(seen, expected[..limit.min(expected.len())]);
            }
            _ => {
                self.put(key, subkey, borrowed(&value)).unwrap();
                model.insert(name, value);
            }
        }
    }
}

impl Subject for Timers {
    fn new(overflow: Option<&Overflow>) -> Self {
        let mut timers = Self::new("t", whole_scope());
        overflow.into_iter().for_each(|overflow| timers.use_disk(overflow));
        timers
    }

    fn store(&mut self) -> &mut Store {
        self.store_mut()
    }

    fn evict(&mut self) {
        self.evict().unwrap();
    }

    fn reindex(&mut self) {
        self.reindex().unwrap();
    }

    fn act(&mut self, rng: &mut Rng, model: &mut Model) {
        let (time, key, tag) = (rng.i64(-4..4) * 100, any_key(rng, 6), any_subkey(rng));
        let (timer, name) =
            (Timer { time, key: &key, tag: &tag }, (key.clone(), [&time.to_le_bytes(), &tag[..]].concat()));
        match rng.u8(..20) {
            0 => {
                let (count, owned) =
                    (rng.usize(1..9), |timer: Timer<'_>| (timer.time, timer.key.to_vec(), timer.tag.to_vec()));
                let mut all: Vec<_> =
                    model.keys().map(|(key, subkey)| owned(Timer::stored(key, subkey).unwrap())).collect();
                all.sort();
                assert!(all.first().is_none_or(|first| self.earliest().unwrap() <= first.0));
                all.retain(|timer| timer.0 <= time);
                self.fetch_due(time, count).unwrap();
                let due = Vec::from_iter(self.due(time).map(owned));
                assert!(all.starts_with(&due) && due.is_empty() == all.is_empty(), "{due:?} of {all:?}");
                assert!(due == all || self.store_mut().has_shelved());
                assert_eq!(self.earliest().is_some_and(|earliest| earliest <= time), !all.is_empty());
            }
            1..9 => {
                self.delete(timer).unwrap();
                model.remove(&name);
            }
            _ => {
                self.set(timer).unwrap();
                model.insert(name, (Vec::new(), 0, NEVER));
            }
        }
    }
}

/// Adds a delta to each group's runs, compacts some, and returns what they hold.
fn replay(chains: &mut [Vec<Vec<u8>>], delta: &Delta, rng: &mut Rng) -> Model {
    let mut model = Model::new();
    for (group, chain) in chains.iter_mut().enumerate() {
        let run = delta.run(group).unwrap();
        let mut valued = Vec::new();
        for record in records(&run).map(Result::unwrap) {
            assert!(!valued.contains(&(record.key, record.subkey)), "nothing follows an entry's value in a run");
            valued.extend(record.value.map(|_| (record.key, record.subkey)));
        }
        chain.retain(|_| !delta.complete);
        chain.push(run);
        let from = rng.usize(..chain.len());
        let merged = merge(&chain[from..].iter().map(Vec::as_slice).collect::<Vec<_>>(), from > 0).unwrap();
        chain.splice(from.., [merged]);
        latest(&chain.iter().map(Vec::as_slice).collect::<Vec<_>>(), |Record { key, subkey, value }| {
            model
                .extend(value.map(|it| ((key.to_vec(), subkey.to_vec()), (it.bytes.to_vec(), it.version, it.expires))));
        })
        .unwrap();
    }
    model
}

/// Returns how many snapshots were incremental, and how many were taken with entries on disk.
fn check_seed<S: Subject>(seed: u64, disk: Option<Arc<dyn Disk>>) -> (usize, usize) {
    let rng = &mut Rng::with_seed(seed);
    let overflow =
        disk.map(|disk| Overflow { disk, buffer_bytes: [0, 300, 100_000][seed as usize % 3], index_bytes: 300 });
    let (mut subject, mut model) = (S::new(overflow.as_ref()), Model::new());
    let (mut chains, mut counts) = (vec![Vec::new(); 5], (0, 0));
    let act = |subject: &mut S, model: &mut Model, rng: &mut Rng, most: usize| {
        for _ in 0..rng.usize(..most) {
            subject.act(rng, model);
            assert_eq!(subject.store().len(), model.len(), "seed {seed}");
            if rng.u8(..60) == 0 {
                subject.evict();
            }
            subject.store().tidy().unwrap();
        }
    };
    for round in 0..25 {
        act(&mut subject, &mut model, rng, if round % 10 == 0 { 900 } else { 60 });
        counts.1 += usize::from(subject.store().has_shelved());
        subject.store().seal(rng.u8(..8) == 0);
        let sealed = model.clone();
        let delta = loop {
            act(&mut subject, &mut model, rng, 6);
            if let Some(delta) = subject.store().take_snapshot(20) {
                break delta;
            }
        };
        counts.0 += usize::from(!delta.complete);
        assert_eq!(replay(&mut chains, &delta, rng), sealed, "seed {seed}");
        let mut versions = BTreeMap::new();
        sealed.values().for_each(|(_, version, _)| *versions.entry(*version).or_default() += 1);
        let bytes: usize =
            sealed.iter().map(|((key, subkey), (bytes, ..))| key.len() + subkey.len() + bytes.len()).sum();
        assert_eq!((delta.versions, delta.live_bytes), (versions, bytes as u64), "seed {seed}");
        if rng.u8(..8) == 0 {
            (subject, model) = (S::new(overflow.as_ref()), sealed);
            for ((key, subkey), value) in &model {
                subject.store().load(key, subkey, borrowed(value));
                if rng.u8(..80) == 0 {
                    subject.store().evict().unwrap();
                }
            }
            subject.reindex();
        }
    }
    counts
}

fn check<S: Subject>() {
    let folder = tempfile::tempdir().unwrap();
    let simulated: Arc<dyn Disk> = Arc::new(SimulatedDisk::new(|| Ok(())));
    let local: Arc<dyn Disk> = Arc::new(LocalDisk::new(folder.path()));
    for (disk, seeds) in [(None, 6), (Some(simulated), 12), (Some(local), 2)] {
        let counts = (0..seeds).map(|seed| check_seed::<S>(seed, disk.clone()));
        let (partial, shelved) = counts.fold((0, 0), |sum, counts| (sum.0 + counts.0, sum.1 + counts.1));
        assert!(partial as u64 > 5 * seeds, "too few snapshots were incremental: {partial}");
        assert_eq!(shelved as u64 > 10 * seeds, disk.is_some());
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0, "a dropped store leaves no file");
}

#[test]
fn a_table_and_its_snapshots_match_the_model_on_every_back_end() {
    check::<Table>();
}

#[test]
fn maps_and_their_snapshots_match_the_model_on_every_back_end() {
    check::<Maps>();
}

#[test]
fn timers_and_their_snapshots_match_the_model_on_every_back_end() {
    check::<Timers>();
}
