//! Builds a Rust project for Wasm, with whichever toolchain can.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::tools::{output_of, private_folder};
use super::{Built, Language, read};
use crate::refuse;

const TARGET: &str = "wasm32-unknown-unknown";
/// Not `wide-arithmetic` too: with it LLVM 22 gets `checked_mul` wrong.
const SIMD: &str = "-Ctarget-feature=+simd128";

pub const RUST: Language = Language {
    name: "rust",
    sign: "Cargo.toml",
    recognises: |project| project.join("Cargo.toml").is_file(),
    template: carried!("rust/template"),
    sdk: &[("wasmill-sdk", carried!("rust/sdk"))],
    build,
};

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

fn build(project: &Path) -> Result<Built> {
    let manifest = project.join("Cargo.toml").canonicalize().context("cannot find Cargo.toml")?;
    let toolchain = Toolchain::find(project)?;
    let metadata =
        output_of("cargo", toolchain.command("cargo").args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Metadata = serde_json::from_slice(&metadata).context("cannot understand `cargo metadata`")?;
    let is_ours = |package: &Package| package.manifest_path.canonicalize().is_ok_and(|path| path == manifest);
    let Some(package) = metadata.packages.into_iter().find(is_ours) else {
        return Err(refuse(format!("{project:?} is a workspace; name the folder of one operator")));
    };

    let mut cargo = toolchain.command("cargo");
    cargo.args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    cargo.args(["--package", &package.id]);
    enable_simd(&mut cargo);
    let messages = output_of("cargo", &mut cargo)?;
    let artifacts =
        messages.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files =
        artifacts.filter(|artifact| artifact.package_id == package.id).flat_map(|artifact| artifact.filenames);
    match files.find(|file| file.extension().is_some_and(|extension| extension == "wasm")) {
        Some(module) => Ok(Built { name: package.name, wasm: read(&module)? }),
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
    private_folder()
        .filter(|tools| !tools.join("rust-wasm.unfinished").exists())
        .map(|tools| tools.join("rust-wasm/bin"))
}
