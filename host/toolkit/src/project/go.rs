//! Builds a Go module as a WASI preview 1 reactor, with stock Go.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::tools::{output_of, private_folder};
use super::{Built, Language, name_of, read};
use crate::refuse;

const SDK_FOLDER: &str = "wasmill-sdk";
/// The SDK's `go.mod` asks for this too.
const LEAST_VERSION: (u32, u32) = (1, 26);
/// The first Go that fetches the newer toolchain which a module asks for.
const SWITCHING_VERSION: (u32, u32) = (1, 21);

pub const GO: Language = Language {
    name: "go",
    sign: "go.mod",
    recognises: |project| project.join("go.mod").is_file(),
    template: carried!("go/template"),
    sdk: &[(SDK_FOLDER, carried!("go/sdk")), ("wasmill-sdk/internal/wit", carried!("go/bindings"))],
    build,
};

fn build(project: &Path) -> Result<Built> {
    let project = project.canonicalize().with_context(|| format!("cannot find {project:?}"))?;
    let program = find_go()?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    // Go compares the paths in a workspace as they are spelled.
    let scratch_path = scratch.path().canonicalize().context("cannot find the temporary folder")?;
    let has_sdk = project.join(SDK_FOLDER).join("go.mod").is_file();
    let go = || {
        let mut go = Command::new(&program);
        go.current_dir(&project).env("PWD", &project).env("GOOS", "wasip1").env("GOARCH", "wasm");
        if !has_sdk {
            go.env("GOWORK", scratch_path.join("go.work"));
        }
        go
    };
    if !has_sdk {
        GO.unpack_sdk(&scratch_path)?;
        output_of("go", go().args(["work", "init"]).arg(&project).arg(scratch_path.join(SDK_FOLDER)))?;
    }

    let module = scratch_path.join("module.wasm");
    // The SDK's allocator calls into Go's runtime, which the linker allows only when told to.
    let flags = ["-buildmode=c-shared", "-ldflags=-checklinkname=0", "-trimpath", "-buildvcs=false"];
    output_of("go", go().arg("build").args(flags).arg("-o").arg(&module).arg("."))?;
    let mut wasm = read(&module)?;
    if memchr::memmem::find(&wasm, b"wasmill:operator/setup@").is_none() {
        bail!(
            "the module exports no operator; call `Export` of \"wasmill/operator\" or \"wasmill/aggregate\" in `init`"
        );
    }
    super::jumps::straighten(&mut wasm).context("cannot understand the module that Go made")?;
    Ok(Built { name: name_of(&project)?, wasm })
}

/// The user's own, or else the one that `guest-sdk/go/tasks setup` installs, whichever is new enough.
fn find_go() -> Result<OsString> {
    let private = private_folder().map(|tools| tools.join("go/bin/go").into());
    let programs = [Some(OsString::from("go")), private].into_iter().flatten();
    let found: Vec<_> = programs.filter_map(|program| Some((version_of(&program)?, program))).collect();
    let at_least = |least| found.iter().find(|(version, _)| *version >= least);
    if let Some((_, program)) = at_least(LEAST_VERSION).or_else(|| at_least(SWITCHING_VERSION)) {
        return Ok(program.clone());
    }
    let problem = match found.first() {
        Some(((major, minor), _)) => format!("Go {major}.{minor} is too old"),
        None => "Go is missing".to_owned(),
    };
    let (major, minor) = LEAST_VERSION;
    Err(refuse(format!(
        "{problem}; install Go {major}.{minor} or later from https://go.dev/dl, \
         or with `brew install go` or `micromamba install -c conda-forge go-nocgo`"
    )))
}

fn version_of(program: &OsString) -> Option<(u32, u32)> {
    let output = Command::new(program).arg("version").env("GOTOOLCHAIN", "local").stdin(Stdio::null()).output().ok()?;
    // As in "go version go1.26.8 linux/amd64" and "go version devel go1.27-0123abc ...".
    let text = String::from_utf8_lossy(&output.stdout);
    let version = text.split_whitespace().skip(1).find_map(|word| word.strip_prefix("go"))?;
    let mut numbers = version.split(|character: char| !character.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
