use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use tempfile::TempDir;

use super::*;

fn cache_with(entries: &[&str]) -> (TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), &Engine::default()).unwrap();
    entries.iter().for_each(|sha256| cache.write(sha256, b"code"));
    (folder, cache)
}

fn entry(cache: &Cache, sha256: &str) -> PathBuf {
    cache.path.join(cache.name(sha256))
}

#[test]
fn any_flipped_bit_or_cut_is_noticed() {
    let (_folder, cache) = cache_with(&["a"]);
    assert_eq!(cache.read("a").unwrap(), b"code");
    let whole = fs::read(entry(&cache, "a")).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(entry(&cache, "a"), damaged).unwrap();
            assert_eq!(cache.read("a"), None);
        }
    }
}

#[test]
fn an_entry_serves_only_its_own_module_and_engine() {
    let (folder, cache) = cache_with(&["a"]);
    let other_engine = Engine::new(wasmtime::Config::new().epoch_interruption(true)).unwrap();
    assert_eq!(Cache::open(folder.path(), &other_engine).unwrap().read("a"), None);
    fs::rename(entry(&cache, "a"), entry(&cache, "b")).unwrap();
    assert_eq!(cache.read("b"), None);
}

#[test]
fn what_others_could_have_written_is_not_used() {
    let (folder, cache) = cache_with(&["open", "linked"]);
    assert_eq!(fs::metadata(&cache.path).unwrap().mode() & 0o777, 0o700);
    fs::set_permissions(entry(&cache, "open"), Permissions::from_mode(0o666)).unwrap();
    fs::rename(entry(&cache, "linked"), folder.path().join("elsewhere")).unwrap();
    symlink(folder.path().join("elsewhere"), entry(&cache, "linked")).unwrap();
    assert_eq!((cache.read("open"), cache.read("linked")), (None, None));
    fs::set_permissions(&cache.path, Permissions::from_mode(0o770)).unwrap();
    assert!(Cache::open(folder.path(), &Engine::default()).is_none());
}

#[test]
fn the_entry_used_longest_ago_makes_room() {
    let (_folder, mut cache) = cache_with(&["older", "newer"]);
    cache.limit_bytes = 2 * (4 + CHECKSUM_BYTES as u64);
    for (sha256, seconds) in [("older", 1), ("newer", 2)] {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(entry(&cache, sha256)).unwrap().set_modified(time).unwrap();
    }
    cache.read("older").unwrap();
    cache.write("newest", b"code");
    assert_eq!(["older", "newer", "newest"].map(|sha256| cache.read(sha256).is_some()), [true, false, true]);
}
