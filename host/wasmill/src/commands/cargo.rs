//! Builds a Rust project for Wasm, with whichever toolchain can.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::refuse;

const TARGET: &str = "wasm32-unknown-unknown";
const SIMD: &str = "-Ctarget-feature=+simd128";

/// What cargo made.
pub struct Built {
    pub package: String,
    /// A core module, in cargo's target folder.
    pub module: PathBuf,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
}

/// Cargo's `compiler-artifact` message.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    filenames: Vec<PathBuf>,
}

pub fn build(project: &Path) -> Result<Built> {
    let Ok(manifest) = project.join("Cargo.toml").canonicalize() else {
        return Err(refuse(format!("{project:?} has no Cargo.toml; `wasmill new DIR` makes a project")));
    };
    let toolchain = Toolchain::find(project)?;
    let metadata = output_of(toolchain.command("cargo").args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Metadata = serde_json::from_slice(&metadata).context("cannot understand `cargo metadata`")?;
    let is_ours = |package: &Package| package.manifest_path.canonicalize().is_ok_and(|path| path == manifest);
    let Some(package) = metadata.packages.into_iter().find(is_ours) else {
        return Err(refuse(format!("{project:?} is a workspace; name the folder of one operator")));
    };

    let mut cargo = toolchain.command("cargo");
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    cargo.args(["--package", &package.id]);
    enable_simd(&mut cargo);
    let messages = output_of(&mut cargo)?;
    let artifacts =
        messages.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files =
        artifacts.filter(|artifact| artifact.package_id == package.id).flat_map(|artifact| artifact.filenames);
    match files.find(|file| file.extension().is_some_and(|extension| extension == "wasm")) {
        Some(module) => Ok(Built { package: package.name, module }),
        None => bail!("cargo made no .wasm file; add `crate-type = [\"cdylib\"]` under `[lib]` in {manifest:?}"),
    }
}

/// Cargo takes flags from the first of these places that has any, so ours join the user's there.
fn enable_simd(cargo: &mut Command) {
    for (variable, separator) in [("CARGO_ENCODED_RUSTFLAGS", "\x1f"), ("RUSTFLAGS", " ")] {
        if let Some(theirs) = env::var_os(variable) {
            let flags = if theirs.is_empty() { vec![SIMD.into()] } else { vec![SIMD.into(), theirs] };
            cargo.env(variable, flags.join(separator.as_ref()));
            return;
        }
    }
    cargo.arg(format!("--config=target.{TARGET}.rustflags=[\"{SIMD}\"]"));
}

fn output_of(cargo: &mut Command) -> Result<Vec<u8>> {
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot start cargo")?;
    if !output.status.success() {
        bail!("cargo failed; its messages are above");
    }
    Ok(output.stdout)
}

struct Toolchain<'a> {
    /// Commands run here, so that the project's own toolchain file and cargo settings count.
    project: &'a Path,
    /// The `PATH` that finds it.
    path: OsString,
}

impl<'a> Toolchain<'a> {
    /// The user's own if it has the target, or else the one that `scripts/guest-cargo` installs.
    fn find(project: &'a Path) -> Result<Self> {
        let own = env::var_os("PATH").unwrap_or_default();
        let private =
            private_bin_folder().and_then(|bin| env::join_paths([bin].into_iter().chain(env::split_paths(&own))).ok());
        let mut toolchains = [Some(own), private].into_iter().flatten().map(|path| Self { project, path });
        toolchains.find(Self::has_target).ok_or_else(|| {
            refuse(format!(
                "no Rust toolchain here has the target {TARGET}; install rustup (https://rustup.rs) if you lack it, \
                 and run `rustup target add {TARGET}`"
            ))
        })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", &self.path).current_dir(self.project).stdin(Stdio::null());
        command
    }

    fn has_target(&self) -> bool {
        let Ok(output) = self.command("rustc").args(["--print", "target-libdir", "--target", TARGET]).output() else {
            return false;
        };
        let libraries = fs::read_dir(String::from_utf8_lossy(&output.stdout).trim_end());
        libraries.into_iter().flatten().flatten().any(|file| file.file_name().to_string_lossy().starts_with("libstd-"))
    }
}

fn private_bin_folder() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let tools = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("wasmill-tools");
    (tools.is_absolute() && !tools.join("rust-wasm.unfinished").exists()).then(|| tools.join("rust-wasm/bin"))
}
