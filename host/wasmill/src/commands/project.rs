//! `wasmill new` and `build`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wasmill_toolkit::project::{self, LANGUAGES, Language};

use super::Done;
use crate::terminal;

#[derive(clap::Args)]
pub struct New {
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

pub fn new(New { folder, lang }: New) -> Done {
    let name = project::create(&folder, lang)?;
    terminal::say(&format!(
        "Created the operator `{name}` in {folder:?}. In that folder:
  wasmill build          compiles it to {name}.wasm
  wasmill test           checks it against operator.test.toml
  wasmill run job.toml   runs it"
    ));
    Ok(())
}

#[derive(clap::Args)]
pub struct Build {
    /// A project in any language that `new` knows, or a core module (plain or WASI preview 1)
    #[arg(value_name = "DIR|FILE.wasm", default_value = ".")]
    input: PathBuf,
    /// Where to write the component [default: NAME.wasm in the project, or FILE.component.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn build(Build { input, out }: Build) -> Done {
    let (out, bytes) = project::build(&input, out)?;
    terminal::say(&format!("Wrote {out:?} ({})", terminal::size(bytes)));
    Ok(())
}
