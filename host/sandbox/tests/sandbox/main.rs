//! Loads real components, written in the text format so that no Wasm toolchain is needed.
#![cfg(test)]

mod calls;
mod guest;
mod limits;
mod loading;
mod machine;
mod settings;
mod wasi;
