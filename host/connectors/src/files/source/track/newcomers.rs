//! Makes splits of the files that are new, once they are whole enough and cannot be a copy under way.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use wasmill_api::{Fault, SplitChange};
use wasmill_formats::position::hash_words;
use wasmill_formats::{DataFile, Format};

use super::content::Content;
use super::heirs::Relatives;
use super::known::{Known, Progress, Shared, Split};
use super::tracker::{Found, Tracker};
use crate::files::source::identity::{Facts, Head, Identity};
use crate::files::source::listing::Seen;
use crate::files::source::split::{first_place, unique_name};

/// Of the known files with a related name, so many of the newest may be what a new one is a copy of.
const MAX_ORIGINALS: usize = 64;

/// A file that is not yet read, or not read again yet.
pub struct Waiting {
    facts: Facts,
    since: Instant,
    still_at: Instant,
    /// It has been asked about in this listing.
    is_present: bool,
    /// Where it is, if it is new and cannot be read in part.
    whole_at: Option<String>,
}

impl Tracker {
    pub fn welcome(&mut self, mut newcomers: Vec<Found>) -> Result<(), Fault> {
        self.find_heirs(&mut newcomers)?;
        self.files.sort(&mut newcomers, |found| &found.seen.path);
        newcomers
            .retain(|found| self.admits.as_ref().is_none_or(|admits| admits(&self.files.place_of(&found.seen.path))));
        let (held_from, mut present) = (self.first_to_wait(&newcomers)?, None);
        for found in &newcomers {
            if held_from.is_none_or(|from| self.waiting.get(&found.seen.facts.id).is_none_or(|it| it.since < from)) {
                self.admit(found, &mut present)?;
            }
        }
        self.waiting.retain(|_, waiting| {
            if let (false, Some(place)) = (waiting.is_present, &waiting.whole_at) {
                tracing::warn!(
                    "{place} has gone before it was still for `settle`, and was not read; where files appear whole, set \
                     `settle = \"0s\"`"
                );
            }
            std::mem::take(&mut waiting.is_present)
        });
        Ok(())
    }

    /// When the first of the files appeared that must wait to be whole. Those that have appeared since would take event
    /// time past its rows, so they wait with it, unless it is still being written long after.
    fn first_to_wait(&mut self, newcomers: &[Found]) -> Result<Option<Instant>, Fault> {
        let mut first = None::<Instant>;
        for Found { seen, .. } in
            newcomers.iter().filter(|_| self.watches() && self.files.has_event_time).collect::<Vec<_>>()
        {
            let since = (!self.is_still(seen) && seen.object.is_none()).then(|| self.waiting[&seen.facts.id].since);
            let Some(since) = since.filter(|since| since.elapsed() < 2 * self.files.declared.settle) else { continue };
            let format = self.files.named(seen).format(self.files.declared.format).unwrap_or(Format::LINES);
            if seen.facts.length > 0 && Content::of(&self.files, seen)?.is_some_and(|content| content.is_whole(format))
            {
                first = Some(first.map_or(since, |first| first.min(since)));
            }
        }
        Ok(first)
    }

    /// Whether a file has not changed for `settle`, also by this machine's clock where its own is ahead.
    pub fn is_still(&mut self, seen: &Seen) -> bool {
        let fresh = Waiting {
            facts: seen.facts,
            since: self.now,
            still_at: self.still_at(seen),
            is_present: true,
            whole_at: None,
        };
        let still_at = fresh.still_at;
        let waiting = self.waiting.entry(seen.facts.id).or_insert(fresh);
        if waiting.facts != seen.facts {
            (waiting.facts, waiting.still_at) = (seen.facts, still_at);
        }
        waiting.is_present = true;
        Instant::now() >= waiting.still_at
    }

    /// Makes splits of a new file, unless it must wait.
    fn admit(&mut self, &Found { ref seen, is_astray }: &Found, present: &mut Option<Relatives>) -> Result<(), Fault> {
        let place = self.files.place_of(&seen.path);
        // An empty archive is one that is yet to be written, or that has failed.
        let is_placeholder = self.watches() && seen.facts.length == 0 && !self.files.named(seen).looks_packed();
        let format = self.files.named(seen).format(self.files.declared.format);
        let (mut name, mut head, mut is_whole, mut beside) = (place.clone(), Head::default(), true, None);
        if self.watches() {
            let is_still = self.is_still(seen);
            let Some(content) = Content::of(&self.files, seen)? else {
                return Ok(());
            };
            (head, is_whole) = (Head::of(&content.start), content.is_whole(*format.as_ref().unwrap_or(&Format::LINES)));
            if is_placeholder && format.is_err() {
                return Ok(());
            }
            if !is_still && !is_placeholder {
                let present = present.get_or_insert_with(|| {
                    let mut present = Relatives::default();
                    self.known.iter().for_each(|known| present.add(known));
                    present
                });
                let is_unfinished = seen.object.is_none() && (is_whole || content.is_doubtful() || format.is_err());
                let related: Vec<_> = present.of(&seen.path).take(MAX_ORIGINALS).map(|it| it.lock().clone()).collect();
                // The file that follows another at the same place is no copy of it.
                let (earlier, others): (Vec<_>, Vec<_>) =
                    related.iter().partition(|it| first_place(&it.splits[0].name) == place);
                let others =
                    others.into_iter().filter(|original| original.lost.is_none() && !original.is_placeholder());
                if let Some(waiting) = self.waiting.get_mut(&seen.facts.id).filter(|_| is_unfinished && is_whole) {
                    waiting.whole_at = Some(place.clone());
                }
                if is_unfinished || others.into_iter().any(|original| self.may_be_copy(seen, &content, original)) {
                    return Ok(());
                }
                beside = earlier.first().map(|earlier| earlier.splits[0].name.clone());
            }
            self.waiting.remove(&seen.facts.id);
            let splits = self.splits.lock();
            let Facts { id, modified, changed, .. } = seen.facts;
            let mut names = (0..).map(|attempt| unique_name(&place, hash_words(&[id, modified, changed, attempt])));
            name = names.find(|name| !splits.contains_key(name)).unwrap_or_default();
        }
        let format = format.map_err(|fault| Fault::lasting(fault.message))?;
        let split = |part| Split {
            name: format!("{name}{}", Option::map_or(part, String::new(), |part| format!("{part}"))),
            part,
            progress: if is_placeholder { Progress::Finished(Vec::new()) } else { Progress::Reading },
        };
        let splits = match self.files.divide(seen, format) {
            Some(first) => first.siblings().map(|part| split(Some(part))).collect(),
            None => vec![split(None)],
        };
        let added = splits.iter().map(|split| SplitChange::Add { name: split.name.clone(), beside: beside.clone() });
        self.changes.extend(added);
        tracing::debug!("{place} is a new file");
        let identity = Identity { place, facts: seen.facts, head, format, is_whole, is_short: false, is_astray };
        let (path, object, reach, still_at) =
            (seen.path.clone(), seen.object.clone(), seen.facts.length, self.still_at(seen));
        let known = self.add(Known { identity, path, object, splits, reach, still_at, is_live: false, lost: None });
        present.iter_mut().for_each(|present| present.add(&known));
        Ok(())
    }

    /// A copy is made before its original is cut back or deleted, and only then shows as its heir.
    fn may_be_copy(&self, seen: &Seen, content: &Content, original: &Known) -> bool {
        if seen.object.is_some() {
            return seen.facts.modified == original.identity.facts.modified;
        }
        let is_recent =
            self.waiting.get(&seen.facts.id).is_some_and(|it| it.since.elapsed() < self.files.declared.settle);
        original.identity.head.agrees_with(&content.start)
            && (is_recent || content.may_copy(&self.files, seen.facts.length, original))
    }

    pub fn add(&mut self, known: Known) -> Shared {
        let names: Vec<String> = known.splits.iter().map(|split| split.name.clone()).collect();
        let shared = Arc::new(Mutex::new(known));
        self.splits.lock().extend(names.into_iter().enumerate().map(|(index, name)| (name, (shared.clone(), index))));
        self.known.push(shared.clone());
        shared
    }
}
