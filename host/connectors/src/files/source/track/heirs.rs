//! Finds the text of a lost file in one with another id: its copy, its archive, or its replacement.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use wasmill_api::Fault;
use wasmill_formats::DataFile;

use super::content::Content;
use super::known::{Known, Shared};
use super::tracker::{Found, Tracker};
use crate::files::source::Named;
use crate::files::source::listing::Seen;
use crate::files::source::split::first_place;

/// Known files by the start of their names, which rotation and compression leave as it is.
#[derive(Default)]
pub struct Relatives(HashMap<String, Vec<Shared>>);

impl Relatives {
    pub fn add(&mut self, shared: &Shared) {
        let stem = file_name(&shared.lock().path).split('.').next().unwrap_or_default().to_owned();
        self.0.entry(stem).or_default().push(shared.clone());
    }

    /// Those that may have become `path`, the newest first. One whose name is a secret may have become any.
    pub fn of(&self, path: &Path) -> impl Iterator<Item = &Shared> {
        let name = file_name(path);
        let stem = name.split('.').next().unwrap_or_default();
        let ends = stem.match_indices(['-', '_']).map(|(end, _)| end).filter(|&end| end > 0).chain([stem.len()]);
        let stems: Vec<_> =
            ends.rev().chain((!stem.is_empty()).then_some(0)).filter_map(|end| self.0.get(&stem[..end])).collect();
        stems.into_iter().flat_map(|same| same.iter().rev())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heir {
    IsNot,
    /// It cannot be told yet.
    Perhaps,
    Is,
}

impl Tracker {
    /// Leaves the newcomers that are to be read: no heirs, nor likely to be, and outside `path` only if rotated out of it.
    pub fn find_heirs(&mut self, newcomers: &mut Vec<Found>) -> Result<(), Fault> {
        let (mut lost, mut places) = (Relatives::default(), HashMap::<_, Vec<_>>::new());
        for shared in self.known.iter().filter(|known| !newcomers.is_empty() && known.lock().lost.is_some()) {
            lost.add(shared);
            places.entry(shared.lock().identity.place.clone()).or_default().push(shared.clone());
        }
        if places.is_empty() {
            newcomers.retain(|found| !found.is_astray);
            return Ok(());
        }
        newcomers.sort_by_key(|found| (found.is_astray, Reverse(found.seen.facts.length)));
        // Little can be checked of a copy that ends before the position, so one is sought only where there is no other.
        for may_be_short in [false, true] {
            for found in std::mem::take(newcomers) {
                let (mut heir, mut content) = (Heir::IsNot, None);
                let in_place = places.get(&self.files.place_of(&found.seen.path)).into_iter().flatten();
                let related = lost.of(&found.seen.path).map(|known| (known, false));
                for (known, is_in_place) in in_place.map(|known| (known, true)).chain(related) {
                    if heir != Heir::Is {
                        heir = heir.max(self.inherit(known, &found, is_in_place, may_be_short, &mut content)?);
                    }
                }
                newcomers.extend((heir == Heir::IsNot || (heir == Heir::Perhaps && !may_be_short)).then_some(found));
            }
        }
        newcomers.retain(|Found { seen, is_astray }| {
            !is_astray || (self.watches() && lost.of(&seen.path).any(|log| is_rotation(seen, log)))
        });
        Ok(())
    }

    /// A CSV that had only its header looks the same after growing as after a truncation. A copy with other rows tells.
    pub fn has_header_again(&mut self, known: &Known, content: &Content) -> Result<bool, Fault> {
        let old = known.identity.facts;
        let header = content.start.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let had_only_header = known.identity.format.has_header
            && !known.identity.format.is_container()
            && header.len() as u64 == old.length;
        let listing = self.files.listing().filter(|_| had_only_header && self.watches());
        let Some((listing, folder)) = listing.zip(known.path.parent()) else { return Ok(false) };
        let rotated = self.rotated.entry(folder.to_owned()).or_insert_with(|| {
            let ids: HashSet<u64> = self.known.iter().map(|known| known.lock().identity.facts.id).collect();
            let is_numbered = |path: &Path| file_name(path).ends_with(|c: char| c.is_ascii_digit());
            let found = listing.files_in(folder, |path| is_numbered(path) || Named::new(path).looks_packed());
            found.into_iter().filter(|seen| !ids.contains(&seen.facts.id)).collect()
        });
        for seen in
            rotated.iter().filter(|it| it.facts.modified > old.modified && is_named_after(&it.path, &known.path))
        {
            let copy = Content::of(&self.files, seen)?;
            if copy.is_some_and(|copy| copy.start.starts_with(header) && !content.start.starts_with(&copy.start)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has `found` take a lost file's place, if it holds that one's text and did not get it by chance.
    fn inherit(
        &mut self,
        shared: &Shared,
        found: &Found,
        is_in_place: bool,
        may_be_short: bool,
        content: &mut Option<Content>,
    ) -> Result<Heir, Fault> {
        let (mut known, seen, watches) = (shared.lock(), &found.seen, self.watches());
        let (old, new) = (known.identity.facts, seen.facts);
        if watches && (known.is_placeholder() || new.length == 0) {
            return Ok(Heir::IsNot);
        }
        let is_elsewhere = known.path != seen.path;
        let Some(lost) = known.lost.as_mut().filter(|_| old.id != new.id && (is_in_place || is_elsewhere)) else {
            return Ok(Heir::IsNot);
        };
        lost.is_replaced |= is_in_place && lost.looks == 0;
        let (lost, is_packed) = (*lost, Named::new(&seen.path).looks_packed());
        let is_rotated = is_named_after(&seen.path, &known.path);
        // Two files may have the same text, so there must be a sign that this one came from the other.
        let has_sign = old.modified == new.modified
            || old.modified == 0
            || match is_in_place {
                // Replaced by a longer copy, moved with its whole folder, or mended before it was read to its end.
                true => {
                    !watches
                        || known.has_unread()
                        || (lost.is_replaced && (new.length > old.length || new.folder != old.folder))
                }
                false => is_rotated || lost.is_overwritten || is_packed != Named::new(&known.path).looks_packed(),
            };
        // Only the place says what a file is of which nothing has been read, or seen.
        let is_blank = !known.is_begun() && known.identity.head.is_unknown() && old.modified != new.modified;
        if !has_sign || (is_blank && !is_in_place) {
            return Ok(Heir::IsNot);
        }
        let mut before = known.clone();
        before.identity.format = self.format_of(&known, seen);
        drop(known);
        if content.is_none() {
            *content = Content::of(&self.files, seen)?;
        }
        let Some(content) = content else { return Ok(Heir::Perhaps) };
        // An archive of nothing agrees with any text.
        if watches && seen.object.is_none() && content.start.is_empty() {
            return Ok(Heir::IsNot);
        }
        let identity = &before.identity;
        let is_mended = self.is_starting && is_in_place && before.is_begun();
        let agrees = is_mended || identity.head.agrees_with(&content.start);
        let mismatch = if agrees && before.is_at_rest() { content.mismatch(&self.files, &before)? } else { None };
        let is_copy = identity.is_short || (is_rotated && lost.is_overwritten);
        let is_short =
            may_be_short && mismatch.is_some() && is_copy && content.is_shorter_than(&self.files, before.offset());
        let has_all = mismatch.is_none() && (is_mended || before.offset() > 0 || identity.head.starts(&content.start));
        // The listing that finds a log cut may have begun before its true copy was made.
        let is_early = watches && lost.looks == 0 && !identity.is_short;
        if agrees && before.is_at_rest() && (has_all || (is_short && !is_early)) {
            tracing::debug!("{place} holds the text of {}", identity.place, place = self.files.place_of(&seen.path));
            self.bind(shared, found, content, is_short);
            return Ok(Heir::Is);
        }
        if let Some(fault) = mismatch.filter(|_| is_in_place && !watches) {
            return Err(fault);
        }
        let has_heir = agrees && !before.is_at_rest();
        let is_awaited = has_heir
            || is_short
            || (watches && seen.object.is_none() && content.is_whole(identity.format) && !self.is_still(seen));
        if let Some(lost) = &mut shared.lock().lost {
            (lost.has_heir, lost.is_awaited) = (lost.has_heir || has_heir, lost.is_awaited || is_awaited);
        }
        Ok(if is_awaited { Heir::Perhaps } else { Heir::IsNot })
    }
}

/// Whether a file has been rotated out of a lost log's place since that was last seen. The log is then kept for it.
fn is_rotation(seen: &Seen, log: &Shared) -> bool {
    let (mut log, name) = (log.lock(), file_name(&seen.path));
    let packing = if Named::new(&seen.path).looks_packed() { name.rfind('.') } else { None };
    let base =
        name[..packing.unwrap_or(name.len())].trim_end_matches(|c: char| c.is_ascii_digit() || "._-".contains(c));
    let first_name = first_place(&log.splits[0].name).rsplit('/').next().unwrap_or_default();
    let is_named = base.len() < packing.unwrap_or(name.len()) && (base == first_name || base == file_name(&log.path));
    let is_newer = log.identity.facts.modified != 0
        && (seen.facts.modified > log.identity.facts.modified || seen.facts.id == log.identity.facts.id);
    let is_rotation = is_named && is_newer && (seen.facts.length > 0 || seen.facts.id == log.identity.facts.id);
    log.lost.iter_mut().for_each(|lost| lost.is_awaited |= is_rotation);
    is_rotation
}

fn is_named_after(path: &Path, log: &Path) -> bool {
    file_name(path).strip_prefix(&file_name(log)).is_some_and(|end| end.starts_with(['.', '-', '_']))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
