//! `wasmill new`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wasmill_toolkit::project::{self, LANGUAGES, Language};

use super::Done;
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
    let name = project::create(&folder, lang)?;
    terminal::say(&format!(
        "Created the operator `{name}` in {folder:?}. In that folder:
  wasmill build          compiles it to {name}.wasm
  wasmill test           checks it against operator.test.toml
  wasmill run job.toml   runs it"
    ));
    Ok(())
}
