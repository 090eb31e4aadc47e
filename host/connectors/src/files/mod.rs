//! Files, on this machine or in an object store. docs/sources.md and docs/sinks.md state the rules.

pub(crate) mod sink;
pub(crate) mod source;

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use wasmill_api::config::Checked;
use wasmill_api::{Connectors, Endpoints, Factory, Footprint, Text};
use wasmill_formats::{ENCODING, options};

pub use self::sink::config::{FileSink, Partition, Roll};
pub use self::source::config::FileSource;
#[cfg(fuzzing)]
pub use self::source::fuzzing;
pub use self::source::infer_columns;

const NAME: &str = "file";

pub(crate) fn register(connectors: &mut Connectors) {
    connectors.sources.push(Factory::new(NAME, &[source::config::KEYS, &options::file_keys()], source::config::read));
    connectors.sinks.push(Factory::new(NAME, &[ENCODING, sink::config::KEYS], sink::config::read));
    connectors.checks.push(check_folders);
}

fn footprint(path: &Text) -> Footprint {
    let place = path.shown().trim_start_matches("./").trim_end_matches('/').to_owned();
    Footprint { places: [place].into(), layout: Vec::new(), path: Some(path.clone()) }
}

/// Each sink needs a folder of its own that no source reads: that would take its files for new input.
fn check_folders(job: &Endpoints<'_>) -> Checked<()> {
    let sources = job.sources_of::<FileSource>().map(|(step, source)| (folder_identity(&source.path), step.name()));
    let (readers, mut owners) = (HashMap::<_, _>::from_iter(sources), HashMap::new());
    for (step, sink) in job.sinks_of::<FileSink>() {
        let ((kind, mut folder), name, place) = (folder_identity(&sink.path), step.name(), step.need("path")?.place);
        if let Some(owner) = owners.insert((kind, folder.clone()), name.clone()) {
            let flaw = place.flaw(format!("sinks {owner} and {name} write to the same folder"));
            return Err(flaw.hint("give each its own `path`, or give one sink a list of inputs"));
        }
        loop {
            if let Some(source) = readers.get(&(kind, folder.clone())) {
                let flaw = place.flaw(format!("source {source} would read what sink {name} writes"));
                return Err(flaw.hint("write outside the folder that it reads, or into one whose name starts with `_`"));
            }
            let is_listed = folder.file_name().is_some_and(|name| !name.to_string_lossy().starts_with(['.', '_']));
            if !(is_listed && folder.pop()) {
                break;
            }
        }
    }
    Ok(())
}

/// The same for two spellings of one path, as far as the text can tell.
fn folder_identity(path: &Text) -> (&'static str, PathBuf) {
    let (kind, text) = match path {
        Text::Plain(text) => ("plain", text),
        Text::Secret { secret } => ("secret", secret),
        Text::SecretFile { secret_file } => ("secret-file", secret_file),
    };
    let mut folder = PathBuf::new();
    for component in Path::new(text).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if folder.file_name().is_some() => _ = folder.pop(),
            other => folder.push(other),
        }
    }
    (kind, folder)
}
