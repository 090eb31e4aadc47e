//! Generates the C SDK's bindings from the WIT.

use std::path::Path;
use std::{fs, io};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::{Resolve, WorldKey};

/// Each kind of module, and its world. Both sets of files declare the same names, so one runtime serves both.
const WORLDS: [(&str, &str); 2] = [("operator", "migrating-timed-operator"), ("aggregate", "migrating-aggregator")];

/// Writes `KIND/wire.h` and `KIND/wire.c` under `folder`.
pub fn generate(wit: &Path, folder: &Path) -> io::Result<()> {
    for (kind, world) in WORLDS {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_path(wit).map_err(io::Error::other)?;
        let world = resolve.select_world(&[package], Some(world)).map_err(io::Error::other)?;
        // Short names: `wire_column_t` for what is imported, `exports_setup_open` for what is exported.
        let imports = resolve.worlds[world].imports.keys().map(|key| (resolve.name_world_key(key), "wire".into()));
        let exports = resolve.worlds[world].exports.keys().filter_map(|key| match key {
            WorldKey::Interface(id) => Some((resolve.name_world_key(key), resolve.interfaces[*id].name.clone()?)),
            WorldKey::Name(_) => None,
        });
        let options = wit_bindgen_c::Opts {
            no_helpers: true,
            // `componentize` embeds the world.
            no_object_file: true,
            rename_world: Some("wire".into()),
            rename: imports.chain(exports).collect(),
            ..Default::default()
        };
        let mut files = Files::default();
        options.build().generate(&mut resolve, world, &mut files).map_err(io::Error::other)?;
        fs::create_dir_all(folder.join(kind))?;
        files.iter().try_for_each(|(name, contents)| fs::write(folder.join(kind).join(name), contents))?;
    }
    Ok(())
}
