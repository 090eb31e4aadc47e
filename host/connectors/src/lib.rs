//! The sources and sinks that need no broker, and checkpoint storage. Each connector is a folder, and a line in
//! [`built_in`].

mod discard;
pub mod files;
mod folder;
pub mod generators;
mod objects;
pub mod stdio;
mod store;
#[cfg(test)]
mod tests;

use wasmill_api::Connectors;

pub use self::discard::Discard;
pub use self::objects::ObjectStores;
pub use self::store::local_storage;

/// This crate's connectors.
pub fn built_in() -> Connectors {
    let mut connectors = Connectors::default();
    files::register(&mut connectors);
    stdio::register(&mut connectors);
    generators::register(&mut connectors);
    discard::register(&mut connectors);
    objects::config::register(&mut connectors);
    connectors
}
