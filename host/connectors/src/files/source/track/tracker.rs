//! Matches each listing with the files that are known: which have grown, moved, been overwritten or gone.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmill_api::{Admits, Fault, SplitChange};
use wasmill_formats::Format;
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::known::{Known, Lost, Progress, Shared, Splits};
use super::newcomers::Waiting;
use crate::files::source::Files;
use crate::files::source::identity::{self, Head};
use crate::files::source::listing::Seen;

/// A listing may miss a file that is being moved, so one is forgotten only after so many and so long.
const LOST_LOOKS: u32 = 2;
const LOST_TIME: Duration = Duration::from_secs(1);

pub struct Tracker {
    pub files: Arc<Files>,
    pub splits: Arc<Splits>,
    pub known: Vec<Shared>,
    /// By id, the new files that are not yet read.
    pub waiting: HashMap<u64, Waiting>,
    pub admits: Option<Admits>,
    /// Until the first listing has been matched, a file may have changed in any way while the job was down.
    pub is_starting: bool,
    /// When the listing in hand was begun on.
    pub now: Instant,
    pub changes: Vec<SplitChange>,
    /// By folder, the files with rotated names that are not known, found at most once for each listing.
    pub rotated: HashMap<PathBuf, Vec<Seen>>,
}

/// A file in a listing, or beside one that is missing.
pub struct Found {
    pub seen: Seen,
    /// `path` does not match it, so it is read only if it holds a known file's text, or has been rotated out of `path`.
    pub is_astray: bool,
}

impl Tracker {
    pub fn watches(&self) -> bool {
        self.files.declared.watch.is_some()
    }

    pub fn look(&mut self, listed: Vec<Seen>) -> Result<(), Fault> {
        self.now = Instant::now();
        self.rotated.clear();
        let key = |id: u64, path: &Path| (id, xxh3_64(path.as_os_str().as_encoded_bytes()));
        let (mut expected, mut missing) = (HashMap::with_capacity(self.known.len()), Vec::new());
        for shared in &self.known {
            let known = shared.lock();
            match known.lost {
                Some(Lost { is_overwritten: true, .. }) => {}
                _ => missing.extend(expected.insert(key(known.identity.facts.id, &known.path), shared.clone())),
            }
        }
        let (mut others, mut newcomers, mut present) = (Vec::new(), Vec::new(), Vec::with_capacity(listed.len()));
        for seen in &listed {
            match expected.remove(&key(seen.facts.id, &seen.path)) {
                Some(known) if self.revisit(&known, seen, false)? => present.push(seen.facts.id),
                Some(_) => newcomers.push(Found { seen: seen.clone(), is_astray: false }),
                None => others.push(Found { seen: seen.clone(), is_astray: false }),
            }
        }
        missing.extend(expected.into_values());
        others.sort_by(|a, b| a.seen.path.cmp(&b.seen.path));
        others.extend(self.beside_lost(&missing, &listed));
        let mut by_id = HashMap::<u64, Vec<Shared>>::new();
        missing.into_iter().for_each(|known| by_id.entry(id_of(&known)).or_default().push(known));
        // Under `watch`, two names of one file are a link or a rename under way.
        let mut present: HashSet<u64> =
            if self.watches() && !others.is_empty() { present.into_iter().collect() } else { HashSet::new() };
        present.extend(newcomers.iter().map(|found: &Found| found.seen.facts.id));
        for found in others {
            let Found { seen, is_astray } = &found;
            if self.watches() && !present.insert(seen.facts.id) {
                continue;
            }
            // A file that is where it was and does not match has been taken out of `path`.
            let is_sought = |known: &mut Shared| {
                let known = known.lock();
                !is_astray || known.identity.is_astray || known.identity.place != self.files.place_of(&seen.path)
            };
            match by_id.get_mut(&seen.facts.id).and_then(|same| same.pop_if(is_sought)) {
                Some(known) if self.revisit(&known, seen, *is_astray)? => {}
                _ => newcomers.push(found),
            }
        }
        by_id.values().flatten().for_each(|known| _ = known.lock().lost.get_or_insert_with(|| Lost::new(false)));
        if self.known.iter().any(|known| known.lock().lost.is_some_and(|lost| lost.is_overwritten && lost.looks == 0)) {
            let seen: HashSet<PathBuf> = newcomers.iter().map(|found| found.seen.path.clone()).collect();
            let beside = self.beside_lost(&[], &listed).into_iter().filter(|found| !seen.contains(&found.seen.path));
            newcomers.extend(beside.filter(|found| present.insert(found.seen.facts.id)));
        }
        self.welcome(newcomers)?;
        self.is_starting = false;
        if self.watches() { self.forget_lost(listed.is_empty()) } else { Ok(()) }
    }

    /// The files that `path` does not match, in the folders of those that are missing or lost.
    fn beside_lost(&self, missing: &[Shared], listed: &[Seen]) -> Vec<Found> {
        let Some(listing) = self.files.listing() else { return Vec::new() };
        let lost = self.known.iter().filter(|known| known.lock().lost.is_some());
        let folder = |known: &Shared| Some(known.lock().path.parent().or(listing.last_folder())?.to_owned());
        let folders: HashSet<PathBuf> = missing.iter().chain(lost).filter_map(folder).collect();
        let near = listed.iter().filter(|_| !folders.is_empty()).map(|seen| &*seen.path);
        let near: HashSet<&Path> = near.filter(|path| path.parent().is_some_and(|it| folders.contains(it))).collect();
        // An editor moves a file to its backup, and writes it anew in its place.
        let is_wanted = |path: &Path| !near.contains(path) && !path.as_os_str().as_encoded_bytes().ends_with(b"~");
        let found = folders.iter().flat_map(|folder| listing.files_in(folder, is_wanted));
        found.map(|seen| Found { seen, is_astray: true }).collect()
    }

    /// Catches up with a file that has a known one's id. False if it holds other text.
    fn revisit(&mut self, shared: &Shared, seen: &Seen, is_astray: bool) -> Result<bool, Fault> {
        let mut known = shared.lock();
        let (old, new, is_short) = (known.identity.facts, seen.facts, known.identity.is_short);
        let has_moved = known.path.as_os_str() != seen.path.as_os_str() || known.identity.is_astray != is_astray;
        // A rename changes nothing in a file, but one that is written in place may be given its old time.
        let has_changed = (old.length, old.modified) != (new.length, new.modified)
            || (old.changed != new.changed && !has_moved && !is_short);
        let is_placeholder = self.watches() && known.is_placeholder();
        if is_placeholder && has_changed {
            known.lost = Some(Lost::new(true));
            return Ok(false);
        }
        let lacks_head = self.watches() && seen.object.is_none() && known.identity.head.is_unknown() && !is_placeholder;
        let is_stuck = known.is_stalled() && !self.is_starting;
        known.lost = None;
        known.object.clone_from(&seen.object);
        if !(has_changed || lacks_head || is_stuck || (known.has_unread() && !known.is_stalled())) {
            if has_moved {
                known.identity.facts = new;
                self.note_place(&mut known, seen, is_astray);
                self.reopen(&mut known, false);
            }
            return Ok(true);
        }
        let before = known.clone();
        // Its readers must not wait while a large file is checked.
        drop(known);
        let Some(content) = Content::of(&self.files, seen)? else { return Ok(true) };
        let is_whole = before.identity.is_whole && content.is_whole(self.format_of(&before, seen));
        if has_changed && is_whole && self.watches() && !self.is_still(seen) {
            return Ok(true);
        }
        // While the job was down, the user may have mended a row that has not been read.
        let is_alike = (self.is_starting && (new.length > 0 || !self.watches()))
            || (before.identity.head.starts(&content.start) && (before.identity.is_whole || new.length >= old.length));
        if is_alike && !before.is_at_rest() {
            let mut known = shared.lock();
            self.note_place(&mut known, seen, is_astray);
            if !known.identity.is_whole && new.length > old.length {
                (known.identity.facts, known.identity.head) = (new, Head::of(&content.start));
                self.note_growth(&mut known, seen);
            }
            return Ok(true);
        }
        let is_alike = is_alike && !(has_changed && self.has_header_again(&before, &content)?);
        let mismatch =
            if is_alike && (has_changed || is_stuck) { content.mismatch(&self.files, &before)? } else { None };
        match mismatch {
            Some(fault) if !self.watches() => Err(fault),
            None if is_alike => {
                self.bind(shared, &Found { seen: seen.clone(), is_astray }, &content, is_short);
                Ok(true)
            }
            _ => {
                shared.lock().lost = Some(Lost::new(true));
                Ok(false)
            }
        }
    }

    fn note_place(&self, known: &mut Known, seen: &Seen, is_astray: bool) {
        (known.identity.place, known.identity.is_astray) = (self.files.place_of(&seen.path), is_astray);
        (known.path, known.object) = (seen.path.clone(), seen.object.clone());
    }

    fn note_growth(&self, known: &mut Known, seen: &Seen) {
        known.is_live |= seen.facts.length > known.reach && known.reach > 0;
        known.reach = known.reach.max(seen.facts.length);
        known.still_at = known.still_at.max(self.still_at(seen));
    }

    /// Makes `found` the file that holds a known one's text, and has its splits go on there.
    pub fn bind(&mut self, shared: &Shared, found: &Found, content: &Content, is_short: bool) {
        let (mut known, seen) = (shared.lock(), &found.seen);
        self.note_place(&mut known, seen, found.is_astray);
        known.identity.format = self.format_of(&known, seen);
        let identity = &mut known.identity;
        (identity.facts, identity.head, identity.is_short) = (seen.facts, Head::of(&content.start), is_short);
        identity.is_whole = content.is_whole(identity.format);
        (known.lost, known.is_live) = (None, false);
        self.waiting.remove(&seen.facts.id);
        self.note_growth(&mut known, seen);
        known.reach = seen.facts.length;
        self.reopen(&mut known, !is_short && seen.object.is_none());
    }

    /// Only the name of a file whose path is a secret was stored by the first release, and that tells no format.
    pub fn format_of(&self, known: &Known, seen: &Seen) -> Format {
        let own = Some(known.identity.format).filter(|format| *format != Format::RAW);
        self.files.named(seen).format(own).unwrap_or(Format::LINES)
    }

    /// Finished splits are read again too, if only to store where the file is.
    fn reopen(&mut self, known: &mut Known, may_have_more: bool) {
        let (last, is_short) = (known.splits.len() - 1, known.identity.is_short);
        for (index, split) in known.splits.iter_mut().enumerate() {
            let is_finished = matches!(split.progress, Progress::Finished(_));
            self.changes.extend(is_finished.then(|| SplitChange::Reopen(split.name.clone())));
            split.progress = match std::mem::replace(&mut split.progress, Progress::Reading) {
                Progress::Stalled(position) if is_short => Progress::Finished(position),
                Progress::Finished(position) if !(may_have_more && index == last) => Progress::Finished(position),
                _ => Progress::Reading,
            };
        }
    }

    /// Forgets the files that are gone for good, and fails if one of them was not read to its end.
    fn forget_lost(&mut self, is_empty: bool) -> Result<(), Fault> {
        let mut fault = None;
        let (files, mut splits) = (&self.files, self.splits.lock());
        // A volume may be unmounted for a while, and then all its files would come back as new.
        let is_away = |known: &Known| {
            let folder = files.listing().zip(known.path.parent()).map(|(listing, folder)| listing.folder.join(folder));
            is_empty
                && folder.is_some_and(|it| {
                    !it.metadata().is_ok_and(|it| identity::id_of(&it) == known.identity.facts.folder)
                })
        };
        self.known.retain(|known| {
            let mut known = known.lock();
            let Some(lost) = &mut known.lost else { return true };
            lost.looks = lost.looks.saturating_add(1);
            let (is_awaited, gone_for) = (std::mem::take(&mut lost.is_awaited), lost.since.elapsed());
            if is_awaited || lost.looks < LOST_LOOKS || gone_for < LOST_TIME || !known.is_at_rest() {
                return true;
            }
            if known.has_unread() {
                fault = fault.take().or_else(|| (gone_for >= files.declared.settle).then(|| super::gone(&known)));
                return true;
            }
            if is_away(&known) {
                return true;
            }
            for split in &known.splits {
                splits.remove(&split.name);
                self.changes.push(SplitChange::Forget(split.name.clone()));
            }
            false
        });
        fault.map_or(Ok(()), Err)
    }

    /// When a file will have been still for long enough, going by its own time.
    pub fn still_at(&self, seen: &Seen) -> Instant {
        let age = if seen.object.is_none() || self.is_starting { seen.facts.age() } else { Duration::ZERO };
        Instant::now() + self.files.declared.settle.saturating_sub(age)
    }
}

fn id_of(known: &Shared) -> u64 {
    known.lock().identity.facts.id
}
