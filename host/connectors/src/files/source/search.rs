//! Looks among a source's files for one that has a column which another lacks.

use std::sync::Arc;

use wasmill_api::{Fault, FaultKind, Read, SourceColumn};
use wasmill_formats::siblings::Siblings;

use super::{Files, Named};

/// Bounds the wait before a misspelled column is refused.
const MAX_SEARCHED_FILES: usize = 1000;

impl Files {
    /// Lets a file lack a column that another has.
    pub(super) fn with_siblings(mut self) -> Self {
        let strict = self.clone();
        let search = Box::new(move |columns| strict.any_has(columns));
        self.decoding.siblings = Arc::new(Siblings::new(&self.decoding.columns, search));
        self
    }

    fn any_has(&self, columns: Vec<SourceColumn>) -> Result<bool, Fault> {
        let mut probe = self.clone();
        probe.decoding.columns = columns;
        let mut found = self.list()?;
        // Columns are added more often than dropped, and names tend to grow with time.
        found.sort_by(|a, b| b.path.cmp(&a.path));
        for seen in found.iter().step_by(found.len().div_ceil(MAX_SEARCHED_FILES).max(1)) {
            match self.open(seen, None).and_then(|file| file.map_or(Ok(false), |file| probe.gives_columns(&file))) {
                Ok(true) => return Ok(true),
                Err(fault) if fault.kind == FaultKind::Passing => return Err(fault),
                _ => {}
            }
        }
        Ok(false)
    }

    fn gives_columns(&self, file: &Named) -> Result<bool, Fault> {
        match file.format(self.declared.format)? {
            format if format.is_container() => self.reader(file, format, None, None).map(|_| true),
            // An empty file passes for any header.
            format => {
                Ok(format.has_header && matches!(self.reader(file, format, None, None)?.read(1)?, Read::Rows(..)))
            }
        }
    }
}
