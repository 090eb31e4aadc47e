//! Makes an operator project that builds anywhere, since the SDK is copied into it.

use std::path::Path;
use std::{fs, io};

use super::{Language, name_of, unpack, write};
use crate::refuse;

/// Returns the operator's name.
pub fn create(folder: &Path, lang: &Language) -> anyhow::Result<String> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(None) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok(Some(_)) => return Err(refuse(format!("{folder:?} is not empty; name a new or empty folder"))),
        Err(error) => return Err(refuse(format!("cannot make a project in {folder:?}: {error}"))),
    }
    fs::create_dir_all(folder).map_err(|error| refuse(format!("cannot create {folder:?}: {error}")))?;
    let name = name_of(folder)?;

    for (path, contents) in lang.template {
        write(&folder.join(path), String::from_utf8_lossy(contents).replace("{{name}}", &name).as_bytes())?;
    }
    for (subfolder, files) in lang.sdk {
        unpack(files, &folder.join(subfolder))?;
    }
    Ok(name)
}
