//! A committed file never changes, and is never withdrawn.

use std::fmt::Debug;

/// Remembers what one sink had committed when it was last looked at.
pub struct Permanence<T> {
    seen: Vec<(String, T)>,
}

impl<T> Default for Permanence<T> {
    fn default() -> Self {
        Self { seen: Vec::new() }
    }
}

impl<T: Clone + PartialEq + Debug> Permanence<T> {
    /// `files` are in the order of their commits.
    pub fn check(&mut self, files: &[(String, T)]) -> Result<(), String> {
        for (index, seen @ (name, _)) in self.seen.iter().enumerate() {
            match files.get(index) {
                Some(file) if file == seen => {}
                Some((same, _)) if same == name => return Err(format!("the committed file {name} has changed")),
                _ => return Err(format!("the committed file {name} is gone")),
            }
        }
        self.seen.extend_from_slice(&files[self.seen.len()..]);
        Ok(())
    }
}

#[test]
fn a_changed_or_withdrawn_file_is_reported() {
    let file = |name: &str, contents: u8| (name.to_owned(), contents);
    let mut permanence = Permanence::default();
    assert_eq!(permanence.check(&[file("a", 1)]), Ok(()));
    assert_eq!(permanence.check(&[file("a", 1), file("b", 2)]), Ok(()));
    assert!(permanence.check(&[file("a", 1), file("b", 3)]).is_err_and(|error| error.contains("b has changed")));
    assert!(permanence.check(&[file("b", 2)]).is_err_and(|error| error.contains("a is gone")));
}
