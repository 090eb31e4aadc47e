//! Lists the SDKs and templates that the binary carries, and generates their bindings.
//!
//! `cargo package` leaves out whatever lies outside the crate, and every folder with a `Cargo.toml`,
//! but it follows links. So `carried/LANGUAGE/PART` links to each part of an SDK, and a final `.in`
//! hides a manifest's name.

mod c;
mod go;

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=carried");
    let c_bindings = out_folder().join("c-bindings");
    c::generate(Path::new("carried/rust/sdk/wit"), &c_bindings)?;
    write_list("c/bindings", &c_bindings)?;
    go::generate()?;
    for language in names_in(Path::new("carried"))? {
        for part in names_in(&Path::new("carried").join(&language))? {
            let name = format!("{language}/{part}");
            write_list(&name, &Path::new("carried").join(&name))?;
        }
    }
    Ok(())
}

fn out_folder() -> PathBuf {
    env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").into()
}

/// Makes the files under `folder` available as `carried!(name)`.
fn write_list(name: &str, folder: &Path) -> io::Result<()> {
    let mut entries = String::new();
    list(&std::path::absolute(folder)?, "", &mut entries)?;
    let list = out_folder().join(format!("{name}.rs"));
    fs::create_dir_all(list.parent().expect("it lies in OUT_DIR"))?;
    fs::write(list, format!("&[{entries}]"))
}

fn list(root: &Path, folder: &str, entries: &mut String) -> io::Result<()> {
    for name in names_in(&root.join(folder))? {
        let name = format!("{folder}{name}");
        let path = root.join(&name);
        if path.is_dir() {
            list(root, &format!("{name}/"), entries)?;
        } else {
            let written = name.strip_suffix(".in").unwrap_or(&name);
            // Relative to the crate where it can be, so that the list holds in another checkout.
            let source = match path.strip_prefix(env::current_dir()?) {
                Ok(inside) if inside.starts_with("carried") => {
                    format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {inside:?})")
                }
                _ => format!("{path:?}"),
            };
            entries.push_str(&format!("({written:?}, include_bytes!({source})),\n"));
        }
    }
    Ok(())
}

/// In order, and without what tools leave beside sources.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !["__pycache__", "node_modules", "target", ".wasmill"].contains(&name.as_str()));
    names.sort();
    Ok(names)
}
