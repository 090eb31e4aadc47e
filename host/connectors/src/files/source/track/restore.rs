//! Makes known files of a checkpoint's splits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use wasmill_api::{Fault, SplitState};
use wasmill_formats::text::TextReader;
use wasmill_formats::{Format, position};

use super::known::{Known, Lost, Progress, Split};
use super::tracker::Tracker;
use crate::files::source::Named;
use crate::files::source::identity::{Facts, Head, Identity};
use crate::files::source::listing::Seen;
use crate::files::source::split::{FileRange, first_place, unescape};

impl Tracker {
    /// Every split is left at rest, for the first listing.
    pub fn restore(&mut self, restored: &[SplitState], listed: &[Seen]) -> Result<(), Fault> {
        let mut files = BTreeMap::<&str, Vec<&SplitState>>::new();
        restored.iter().for_each(|split| files.entry(FileRange::in_name(&split.name).0).or_default().push(split));
        let mut all =
            files.into_iter().map(|(name, splits)| self.known_of(name, &splits)).collect::<Result<Vec<_>, _>>()?;
        // Under `watch` a file is new until some of it has been read.
        all.retain(|known| !self.watches() || known.is_begun() || known.is_placeholder());
        for placeholder in all.iter_mut().filter(|known| self.watches() && known.is_placeholder()) {
            placeholder.splits[0].progress = Progress::Finished(Vec::new());
        }
        if self.files.secret.is_some() {
            let paths: HashMap<_, _> =
                listed.iter().map(|seen| (self.files.place_of(&seen.path), &seen.path)).collect();
            all.iter_mut()
                .for_each(|known| known.path = paths.get(&known.identity.place).map_or_else(PathBuf::new, Into::into));
        }
        let mut ids = HashSet::new();
        let mut newest_first: Vec<&mut Known> = all.iter_mut().filter(|_| self.watches()).collect();
        newest_first.sort_by_key(|known| std::cmp::Reverse(known.identity.facts.changed));
        for known in newest_first.into_iter().filter(|known| known.identity.facts.modified != 0) {
            known.lost = (!ids.insert(known.identity.facts.id)).then(|| Lost::new(true));
        }
        all.into_iter().for_each(|known| drop(self.add(known)));
        Ok(())
    }

    fn known_of(&self, name: &str, stored: &[&SplitState]) -> Result<Known, Fault> {
        let (mut splits, mut newest) = (Vec::new(), None::<Identity>);
        for split in stored {
            let (identity, position) = Identity::in_position(split.position.as_deref().unwrap_or_default())?;
            newest = [newest, identity].into_iter().flatten().max_by_key(|identity| identity.facts.changed);
            let progress =
                if split.finished { Progress::Finished(position.into()) } else { Progress::Stalled(position.into()) };
            splits.push(Split { name: split.name.clone(), part: FileRange::in_name(&split.name).1, progress });
        }
        // A checkpoint may come before each part has reached its subtask.
        let present: HashSet<u64> = splits.iter().filter_map(|split| split.part).map(FileRange::index).collect();
        for part in
            splits[0].part.into_iter().flat_map(FileRange::siblings).filter(|part| !present.contains(&part.index()))
        {
            splits.push(Split {
                name: format!("{name}{part}"),
                part: Some(part),
                progress: Progress::Stalled(Vec::new()),
            });
        }
        splits.sort_by_key(|split| split.part.map(FileRange::index));
        let place = newest.as_ref().map_or(first_place(name), |identity| &identity.place);
        let path = if self.files.secret.is_some() { PathBuf::new() } else { unescape(place) };
        let mut identity = newest.unwrap_or_else(|| self.identity_at(first_place(name), &path, &splits));
        identity.format = self.files.declared.format.unwrap_or(identity.format);
        let (reach, still_at) = (identity.facts.length, Instant::now());
        Ok(Known { identity, path, object: None, splits, reach, still_at, is_live: false, lost: None })
    }

    /// For a file of which only the name is stored: it is whatever stands there now, once its positions are checked.
    fn identity_at(&self, place: &str, path: &std::path::Path, splits: &[Split]) -> Identity {
        let found = self.files.listing().and_then(|listing| listing.folder.join(path).metadata().ok());
        let facts = found.filter(|found| found.is_file()).map(|found| {
            let (facts, stamp) = (Facts::of_file(&found, 0), position::stamp(&found));
            let is_unchanged = |split: &Split| {
                split.progress.position().is_some_and(|saved| stamp != 0 && TextReader::stamp_in(saved) == Ok(stamp))
            };
            if splits.iter().all(is_unchanged) { facts } else { Facts { id: facts.id, ..Facts::default() } }
        });
        Identity {
            place: place.into(),
            facts: facts.unwrap_or_default(),
            head: Head::default(),
            // One that is a secret gets its format when it is found.
            format: Named::new(path).format(None).unwrap_or(Format::RAW),
            is_whole: true,
            is_short: false,
            is_astray: false,
        }
    }
}
