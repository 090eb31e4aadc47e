//! Generates the Go SDK's bindings, as `carried!("go/bindings")`.

use std::path::Path;
use std::{fs, io};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;
use wit_bindgen_go::{Format, Opts};

/// Each world, and the package that exports it. Their other packages are the same.
const WORLDS: [(&str, &str); 2] =
    [("migrating-aggregator", "aggregate_world"), ("migrating-timed-operator", "operator_world")];

/// The SDK has its own support packages: these would need a download, and their allocator runs
/// the collector where a component may not read the clock.
const UPSTREAM_SUPPORT: &str = "go.bytecodealliance.org/pkg/wit/";
const OWN_SUPPORT: &str = "wasmill/internal/abi/";

pub fn generate() -> io::Result<()> {
    let folder = super::out_folder().join("go-bindings");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(Path::new("carried/rust/sdk/wit")).map_err(io::Error::other)?;
    let options = Opts {
        format: Format::False,
        pkg_name: Some("wasmill/internal/wit".into()),
        export_pkg_name: Some("wasmill/internal/exports".into()),
        ..Opts::default()
    };
    for (world, exporter) in WORLDS {
        let world = resolve.select_world(&[package], Some(world)).map_err(io::Error::other)?;
        let mut files = Files::default();
        options.build().generate(&mut resolve, world, &mut files).map_err(io::Error::other)?;
        for (name, contents) in files.iter() {
            let path = folder.join(name.replace("wit_exports/", &format!("{exporter}/")));
            fs::create_dir_all(path.parent().expect("it lies in OUT_DIR"))?;
            fs::write(path, String::from_utf8_lossy(contents).replace(UPSTREAM_SUPPORT, OWN_SUPPORT))?;
        }
    }
    super::write_list("go/bindings", &folder)
}
