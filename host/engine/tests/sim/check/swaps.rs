//! Each edition of a module did its work at the times that the answers to the swaps promise.

use std::collections::BTreeMap;
use std::time::Duration;

/// What is known of one edition. Their numbers rise in the order of their requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// When it was first known to be in force.
    pub since: Option<Duration>,
    /// Its swap was refused, failed, lost or rolled back.
    pub is_barred: bool,
    /// It has failed on probation, and would again.
    pub has_failed: bool,
    /// It was on probation, which there was some reason to end.
    pub may_rewind: bool,
}

impl Standing {
    /// The time from which no earlier edition may run.
    pub fn binding_since(&self) -> Option<Duration> {
        self.since.filter(|_| !self.may_rewind && !self.has_failed)
    }
}

/// A committed row that names the edition which made it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub edition: usize,
    /// The first barrier that follows it.
    pub barrier: u64,
    /// Its split, and its place in that, if they are known.
    pub origin: Option<(i64, i64)>,
    pub written_at: Duration,
}

/// The storage names the edition `stored`.
pub fn check_stored(standings: &[Standing], stored: usize, is_on_probation: bool) -> Result<(), String> {
    let standing = standings[stored];
    if standing.is_barred || (standing.has_failed && !is_on_probation) {
        return Err(format!("edition {stored} is stored, but it is {standing:?}"));
    }
    match (stored + 1..standings.len()).find(|&later| standings[later].binding_since().is_some()) {
        Some(lost) => Err(format!("edition {lost} was in force, but edition {stored} is stored")),
        None => Ok(()),
    }
}

pub fn check_stamps(standings: &[Standing], stamps: &[Stamp]) -> Result<(), String> {
    for stamp in stamps {
        let standing = standings[stamp.edition];
        if standing.is_barred || standing.has_failed || standing.since.is_none() {
            return Err(format!("{stamp:?} is committed, but its edition is {standing:?}"));
        }
        let is_in_force = |later: &Standing| later.binding_since().is_some_and(|since| since < stamp.written_at);
        if standings[stamp.edition + 1..].iter().any(is_in_force) {
            return Err(format!("{stamp:?} was written while a later edition was in force"));
        }
    }
    check_cuts(stamps.iter().map(|stamp| ((0, stamp.barrier as i64), stamp.edition)), "barrier")?;
    check_cuts(stamps.iter().filter_map(|stamp| Some((stamp.origin?, stamp.edition))), "row")
}

/// Each place in a line has one edition, and none has an older one than the place before.
fn check_cuts(stamps: impl Iterator<Item = ((i64, i64), usize)>, what: &str) -> Result<(), String> {
    let mut sorted: Vec<_> = stamps.collect();
    sorted.sort_unstable();
    let mut latest = BTreeMap::new();
    for ((line, place), edition) in sorted {
        if let Some((last_place, last)) = latest.insert(line, (place, edition))
            && (edition < last || (edition != last && place == last_place))
        {
            return Err(format!("{what} {last_place} has edition {last}, but {what} {place} has {edition}"));
        }
    }
    Ok(())
}

#[test]
fn a_mixed_barred_or_forgotten_edition_is_reported() {
    let since = |seconds| Standing { since: Some(Duration::from_secs(seconds)), ..Standing::default() };
    let stamp = |edition, barrier, row| Stamp { edition, barrier, origin: Some((0, row)), ..Stamp::default() };
    let (old, new) = (stamp(0, 1, 1), stamp(1, 2, 2));
    assert_eq!(check_stamps(&[since(0), since(1)], &[new, old]), Ok(()));
    for wrong in [stamp(1, 1, 2), stamp(1, 0, 2), stamp(1, 2, 0), Stamp { written_at: Duration::MAX, ..old }] {
        assert!(check_stamps(&[since(0), since(1)], &[old, wrong]).is_err(), "{wrong:?}");
    }
    for wrong in [Standing { is_barred: true, ..since(1) }, Standing { has_failed: true, ..since(1) }] {
        assert!(check_stamps(&[since(0), wrong], &[old, new]).is_err(), "{wrong:?}");
        assert!(check_stored(&[since(0), wrong], 1, false).is_err(), "{wrong:?}");
    }
    assert!(check_stored(&[since(0), since(1)], 0, false).is_err());
    assert_eq!(check_stored(&[since(0), Standing { may_rewind: true, ..since(1) }], 0, false), Ok(()));
}
