//! The file in the state folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn endpoint() -> Endpoint {
    Endpoint { url: "http://127.0.0.1:9".into(), token: Token::random().unwrap() }
}

#[test]
fn the_file_is_private_and_counts_only_while_its_writer_holds_it() {
    let (folder, endpoint) = (tempfile::tempdir().unwrap(), endpoint());
    let path = folder.path().join("control.json");
    let published = endpoint.publish(folder.path()).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let found = Endpoint::find(folder.path()).unwrap().unwrap();
    assert_eq!((&found.url, found.token.reveal()), (&endpoint.url, endpoint.token.reveal()));
    assert!(!format!("{found:?}").contains(endpoint.token.reveal()));

    let left_by_a_crash = fs::read(&path).unwrap();
    drop(published);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    assert!(Endpoint::find(folder.path()).unwrap().is_none());
    fs::write(&path, left_by_a_crash).unwrap();
    assert!(Endpoint::find(folder.path()).unwrap().is_none());
}

#[test]
fn the_token_is_never_written_into_a_file_that_was_there_before() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other");
    fs::write(&other, "mine").unwrap();
    for name in ["control.json", ".control.json"] {
        symlink(&other, folder.path().join(name)).unwrap();
    }
    let _published = endpoint().publish(folder.path()).unwrap();
    assert!(Endpoint::find(folder.path()).unwrap().is_some());
    assert_eq!(fs::read_to_string(other).unwrap(), "mine");
}

#[test]
fn a_token_is_read_alone_or_from_a_copy_of_the_file() {
    let endpoint = endpoint();
    let token = endpoint.token.reveal();
    for text in [format!("{token}\n"), serde_json::to_string(&endpoint).unwrap()] {
        assert_eq!(Token::parse(&text).unwrap().reveal(), token);
    }
    assert!(!Token::parse(&token[1..]).unwrap_err().contains(&token[1..]));
}
