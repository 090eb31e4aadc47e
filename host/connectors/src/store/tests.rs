use std::fs;

use wasmill_api::FaultKind;

use super::*;

fn storage_in(folder: &Path) -> Result<Arc<dyn Storage>, Fault> {
    local_storage(folder, None, |name| !name.contains("invoice"))
}

fn parts(texts: &[&'static str]) -> Vec<Bytes> {
    texts.iter().map(|&text| Bytes::from(text)).collect()
}

#[test]
fn the_folder_appears_only_with_the_first_write() {
    let scratch = tempfile::tempdir().unwrap();
    let storage = storage_in(&scratch.path().join("state/a b%20#é")).unwrap();
    assert_eq!(storage.read("data/1", None), Ok(None));
    assert_eq!(storage.list("data"), Ok(vec![]));
    assert_eq!(storage.delete("data/1"), Ok(()));
    assert!(!scratch.path().join("state").exists());
    assert_eq!(storage.create("data/1", parts(&["x"])), Ok(true));
    assert_eq!(fs::read(storage.locate("data/1")).unwrap(), b"x");
    assert_eq!(storage.list("data").unwrap(), ["data/1"]);
}

#[test]
fn of_many_writers_to_one_name_exactly_one_wins() {
    let scratch = tempfile::tempdir().unwrap();
    let write = |text| storage_in(scratch.path()).unwrap().create("m/1", parts(&[text, text])).unwrap().then_some(text);
    let winners: Vec<_> = std::thread::scope(|scope| {
        let writers = ["a", "b", "c", "d"].map(|text| scope.spawn(move || write(text)));
        writers.into_iter().filter_map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(winners.len(), 1);
    assert_eq!(fs::read_to_string(scratch.path().join("m/1")).unwrap(), winners[0].repeat(2));
}

#[test]
fn a_range_gives_what_there_is() {
    let scratch = tempfile::tempdir().unwrap();
    let storage = storage_in(scratch.path()).unwrap();
    storage.create("one", parts(&["abc", "", "de"])).unwrap();
    for (range, expected) in [(1..3, "bc"), (3..u64::MAX, "de"), (5..9, ""), (7..9, ""), (2..2, "")] {
        assert_eq!(storage.read("one", Some(range)).unwrap().unwrap(), expected);
    }
    assert_eq!(storage.read("one", None).unwrap().unwrap(), "abcde");
    assert_eq!(storage.read("two", Some(0..1)), Ok(None));
}

#[test]
fn a_listing_has_only_what_is_in_the_folder_now() {
    let scratch = tempfile::tempdir().unwrap();
    let storage = storage_in(scratch.path()).unwrap();
    for name in ["a/1", "a/2", "ab/3"] {
        storage.create(name, Vec::new()).unwrap();
    }
    storage.delete("a/1").unwrap();
    storage.delete("a/1").unwrap();
    assert_eq!(storage.list("a/").unwrap(), ["a/2"]);
}

#[test]
fn staging_files_of_a_crash_are_swept_unless_a_write_is_under_way() {
    let scratch = tempfile::tempdir().unwrap();
    let [leftover, users] = ["data/000000000007-a1-1#1", "data/invoice#12"].map(|name| scratch.path().join(name));
    for path in [&leftover, &users] {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "half").unwrap();
    }
    let storage = storage_in(scratch.path()).unwrap();
    assert_eq!(storage.list("data"), Ok(vec![]));
    let other_writer = File::open(scratch.path()).unwrap();
    other_writer.lock_shared().unwrap();
    storage.create("data/8", parts(&["x"])).unwrap();
    assert!(leftover.exists());
    other_writer.unlock().unwrap();
    storage.create("data/9", parts(&["x"])).unwrap();
    assert!(!leftover.exists() && users.exists());
}

#[test]
fn errors_keep_their_cause() {
    let scratch = tempfile::tempdir().unwrap();
    let storage = storage_in(&scratch.path().join("store")).unwrap();
    storage.create("file", parts(&["x"])).unwrap();
    let fault = storage.read("file/under", None).unwrap_err();
    assert_eq!(fault.kind, FaultKind::Lasting);
    assert!(fault.message.ends_with("file/under: Not a directory (os error 20)"), "{fault}");
    assert_eq!(storage.create("../outside", parts(&["x"])).unwrap_err().kind, FaultKind::Lasting);
    assert_eq!(storage_in(&scratch.path().join("store/file")).err().unwrap().kind, FaultKind::Refused);
}

#[test]
fn no_name_leads_out_of_the_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let [inside, outside] = ["state", "elsewhere"].map(|name| scratch.path().join(name));
    [&inside, &outside].into_iter().try_for_each(fs::create_dir).unwrap();
    fs::write(outside.join("kept"), "theirs").unwrap();
    std::os::unix::fs::symlink(&outside, inside.join("data")).unwrap();
    let storage = storage_in(&inside).unwrap();
    for folder in ["../elsewhere", "data", outside.to_str().unwrap()] {
        assert!(storage.create(&format!("{folder}/new"), parts(&["ours"])).is_err(), "{folder}");
        assert!(storage.read(&format!("{folder}/kept"), None).is_err(), "{folder}");
        assert!(storage.delete(&format!("{folder}/kept")).is_err(), "{folder}");
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
}
