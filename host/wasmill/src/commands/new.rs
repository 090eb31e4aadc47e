//! `wasmill new`: an operator project that builds anywhere, since the SDK is copied into it.

use std::fs;
use std::io;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Done, refuse};
use crate::project::{self, LANGUAGES, Language};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder; its name becomes the operator's
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The operator's language
    #[arg(long, default_value = "rust", value_parser = languages())]
    lang: &'static Language,
}

fn languages() -> impl TypedValueParser<Value = &'static Language> {
    PossibleValuesParser::new(LANGUAGES.iter().map(|language| language.name))
        .try_map(|name| LANGUAGES.iter().find(|language| language.name == name).ok_or("unknown language"))
}

pub fn execute(Args { folder, lang }: Args) -> Done {
    match fs::read_dir(&folder).map(|mut entries| entries.next()) {
        Ok(None) => {}
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Ok(Some(_)) => return Err(refuse(format!("{folder:?} is not empty; name a new or empty folder"))),
        Err(error) => return Err(refuse(format!("cannot make a project in {folder:?}: {error}"))),
    }
    fs::create_dir_all(&folder).map_err(|error| refuse(format!("cannot create {folder:?}: {error}")))?;
    let name = project::name_of(&folder)?;

    for (path, contents) in lang.template {
        project::write(&folder.join(path), String::from_utf8_lossy(contents).replace("{{name}}", &name).as_bytes())?;
    }
    for (subfolder, files) in lang.sdk {
        project::unpack(files, &folder.join(subfolder))?;
    }
    terminal::say(&format!(
        "Created the operator `{name}` in {folder:?}. In that folder:
  wasmill build          compiles it to {name}.wasm
  wasmill test           checks it against operator.test.toml
  wasmill run job.toml   runs it"
    ));
    Ok(())
}
