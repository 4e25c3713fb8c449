//! Runs plugins as WebAssembly components, within limits.
//!
//! A [`Sandbox`] turns bytes into a [`Plugin`]. Each call of a plugin starts from a fresh
//! instance, which reaches nothing but the [`Host`] that it is given.

mod bindings;
mod built_in;
mod call;
mod changes;
mod code_cache;
mod compiler;
mod description;
mod error;
mod format;
mod host;
mod imports;
mod limits;
mod linking;
mod plugin;
mod sandbox;
mod schema;
mod time;

pub use bindings::{Command, Output, Problem};
pub use built_in::{built_in_digest, built_in_names, precompile_built_in};
pub use changes::{Change, Changes};
pub use compiler::Precompiled;
pub use description::is_plugin_name;
pub use error::Error;
pub use format::{MAX_COMPONENT_BYTES, componentize, digest, unpack};
pub use host::{Host, Stop};
pub use limits::{Breach, Limits};
pub use linking::WIT_VERSION;
pub use plugin::Plugin;
pub use sandbox::Sandbox;
