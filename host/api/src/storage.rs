//! Where checkpoints are kept.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::Fault;

/// Immutable named objects. Names are relative, with `/` between their parts. Calls block, and are
/// made only off the data path.
pub trait Storage: Send + Sync {
    /// Writes the concatenation of `parts` whole and durably, unless the name is taken. Returns
    /// whether it wrote. After an error the object may or may not exist.
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault>;

    /// Reads an object, or a range of it. Absent if there is no such object. A range past the end
    /// gives what there is.
    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault>;

    /// The full names of the objects in a folder, in any order.
    fn list(&self, folder: &str) -> Result<Vec<String>, Fault>;

    /// Removes an object, if it exists.
    fn delete(&self, name: &str) -> Result<(), Fault>;

    /// Where an object is, for messages.
    fn locate(&self, name: &str) -> String;
}

/// One folder of a storage, as a storage.
pub struct Subfolder {
    whole: Arc<dyn Storage>,
    /// Ends with `/`.
    prefix: String,
}

impl Subfolder {
    /// `folder` may have several parts.
    pub fn new(whole: Arc<dyn Storage>, folder: &str) -> Self {
        Self { whole, prefix: format!("{folder}/") }
    }

    fn full(&self, name: &str) -> String {
        format!("{}{name}", self.prefix).trim_end_matches('/').to_owned()
    }
}

impl Storage for Subfolder {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.whole.create(&self.full(name), parts)
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        self.whole.read(&self.full(name), range)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let names = self.whole.list(&self.full(folder))?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(&self.prefix)).map(str::to_owned).collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.whole.delete(&self.full(name))
    }

    fn locate(&self, name: &str) -> String {
        self.whole.locate(&self.full(name))
    }
}
