//! Makes each crate of `benches/guests` a module of the rig, and lists them as `GUESTS`.

use std::path::Path;
use std::{env, fs, io};

/// It does all that can be done with a map, so the rig's test runs it too.
const MAP_GUEST: &str = "../../tests/conformance/rust/ledger";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../guests");
    let folders = fs::read_dir(fs::canonicalize("../guests")?)?.map(|entry| Ok(entry?.path()));
    let mut folders = folders.collect::<io::Result<Vec<_>>>()?;
    folders.sort();
    folders.push(fs::canonicalize(MAP_GUEST)?);

    let (mut modules, mut entries) = (String::new(), String::new());
    for folder in folders {
        let (source, name) = (folder.join("src/lib.rs"), folder.file_name().unwrap_or_default().to_string_lossy());
        if source.is_file() {
            let module = name.replace('-', "_");
            modules += &format!("#[path = {source:?}] mod {module};\n");
            entries += &format!("({name:?}, {module}::__WASMILL_OPEN),\n");
        }
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let list = format!("{modules}pub const GUESTS: &[(&str, wasmill_sdk::native::Open)] = &[{entries}];");
    fs::write(Path::new(&out).join("guests.rs"), list)
}
