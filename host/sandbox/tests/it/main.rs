//! The sandbox, tried with real guests.

mod calls;
mod core_modules;
mod grants;
mod guests;
mod limits;
mod loading;
mod maps;
mod probe;
mod telemetry;
mod text_guests;
