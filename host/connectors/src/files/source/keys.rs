//! Finds the objects that a key, prefix or glob stands for, by the rules for files.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use glob::Pattern;
use wasmill_api::printable;

use super::listing::{is_left_out, is_taken, table_refusal};
use crate::objects::{Bucket, Object, Trouble, is_odd, wait};

/// The objects that are there now, in name order.
pub fn objects(bucket: &Bucket) -> io::Result<Vec<Object>> {
    let whole = bucket.key("");
    let parts: Vec<&str> = whole.split('/').filter(|part| !part.is_empty()).collect();
    let (fixed, patterns) = parts.split_at(parts.iter().take_while(|part| !part.contains(['*', '?', '['])).count());
    let (exact, mut found) = wait(async {
        let exact = match whole.is_empty() {
            true => Ok(None),
            false => match bucket.head(&whole).await {
                // Credentials that are limited to `team/*` may not ask about `team`.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
                answered => Ok(answered?),
            },
        };
        let is_object = matches!(&exact, Ok(Some(entry)) if entry.bytes > 0);
        Ok((exact, if is_object { Vec::new() } else { bucket.list_with_odd(&fixed.join("/")).await? }))
    })?;
    let tables: HashMap<String, &str> = found.iter().filter_map(|entry| table_of(&entry.key, fixed.len())).collect();
    let steps: Vec<_> = patterns.iter().map(|&text| (text, Pattern::new(text).ok())).collect();
    // An empty object has no rows, and is how consoles and some servers mark a folder.
    found.retain(|entry| entry.bytes > 0 && matches(&steps, entry.key.split('/').skip(fixed.len())));
    found.sort_by(|one, other| one.key.split('/').cmp(other.key.split('/')));
    found.iter().try_for_each(|entry| check(bucket, &entry.key, &tables))?;
    let has_file_name = parts.last().is_some_and(|name| name.contains('.'));
    match exact {
        Ok(exact) if found.is_empty() => found.extend(exact.filter(|entry| entry.bytes > 0 || has_file_name)),
        Err(denial)
            if found.is_empty() && patterns.is_empty() && wait(bucket.is_listed(&whole))?.unwrap_or(has_file_name) =>
        {
            return Err(denial);
        }
        _ => {}
    }
    Ok(found.into_iter().map(|entry| Object::new(bucket.clone(), entry)).collect())
}

/// The folder, with its last `/`, and the kind of the table that this key gives away below its first parts.
fn table_of(key: &str, fixed_parts: usize) -> Option<(String, &'static str)> {
    let mut start = 0;
    for (index, part) in key.split('/').enumerate() {
        let (folder, rest) = key.split_at(start);
        match part {
            _ if index < fixed_parts => {}
            "_delta_log" => return Some((folder.to_owned(), "a Delta")),
            "metadata" if rest.ends_with(".metadata.json") => return Some((folder.to_owned(), "an Iceberg")),
            _ => {}
        }
        start += part.len() + 1;
    }
    None
}

/// Refuses an object that belongs to a table, or that cannot be fetched.
fn check(bucket: &Bucket, key: &str, tables: &HashMap<String, &str>) -> io::Result<()> {
    let mut folders = key.match_indices('/').map(|(at, _)| &key[..=at]).chain([""]);
    let (culprit, why) = match folders.find_map(|folder| tables.get_key_value(folder)) {
        Some((folder, kind)) => (folder.as_str(), table_refusal(kind)),
        None if is_odd(key) => {
            let why = "wasmill cannot fetch a key with `//`, `.`, `..` or a control character; rename it, or choose \
                       a `path` that leaves it out";
            (key, why.to_owned())
        }
        None => return Ok(()),
    };
    let is_named = !bucket.is_secret() && !culprit.is_empty();
    let reason = if is_named { format!("{}: {why}", printable(culprit).replace('\n', " ")) } else { why };
    Err(Trouble::lasting(reason).into())
}

/// Whether the steps lead to the key with these parts, or to a folder above it.
fn matches<'a>(steps: &[(&str, Option<Pattern>)], parts: impl Iterator<Item = &'a str>) -> bool {
    // Each count of steps that the parts so far may have used up.
    let mut reached = vec![false; steps.len() + 1];
    let skip_any_folders = |reached: &mut [bool]| {
        (0..steps.len()).for_each(|step| reached[step + 1] |= reached[step] && steps[step].0 == "**");
    };
    reached[0] = true;
    for part in parts {
        skip_any_folders(&mut reached);
        let mut next = vec![false; reached.len()];
        for step in (0..reached.len()).filter(|&step| reached[step]) {
            match steps.get(step) {
                None => next[step] |= is_taken(part.as_bytes(), ""),
                Some(("**", _)) => next[step] |= !is_left_out(part.as_bytes(), ""),
                Some((text, pattern)) => {
                    let matches = pattern.as_ref().is_some_and(|it| it.matches(part));
                    next[step + 1] |= *text == part || (matches && is_taken(part.as_bytes(), text));
                }
            }
        }
        reached = next;
    }
    skip_any_folders(&mut reached);
    reached[steps.len()]
}
