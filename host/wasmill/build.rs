//! Lists the files that `wasmill new` writes, so that the binary carries them.
//!
//! `cargo package` leaves out whatever lies outside the crate, and every folder with a `Cargo.toml`,
//! but it follows links. So `carried/` links to each part of the SDK, and names its manifests `Cargo.toml.in`.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=carried");
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    for part in ["sdk", "template"] {
        let mut entries = Vec::new();
        list(&format!("carried/{part}"), "", &mut entries)?;
        entries.sort();
        fs::write(Path::new(&out).join(format!("{part}.rs")), format!("&[{}]", entries.concat()))?;
    }
    Ok(())
}

fn list(root: &str, folder: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(Path::new(root).join(folder))? {
        let entry = entry?;
        let name = format!("{folder}{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            list(root, &format!("{name}/"), entries)?;
        } else {
            let (written, source) = (name.strip_suffix(".in").unwrap_or(&name), format!("/{root}/{name}"));
            entries
                .push(format!("({written:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {source:?}))),\n"));
        }
    }
    Ok(())
}
