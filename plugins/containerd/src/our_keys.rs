//! The keys of config.toml that come from the cluster's settings.
//!
//! The file's first line lists them, so that one that is no longer asked for can go while the
//! machine's own stay.

use std::collections::BTreeSet;

use keyway_sdk::{Value, json};

use crate::schema::take;

const NOTE: &str = "# Keyway sets ";
/// Starts the path of a CRI setting, whose place in the file depends on the schema.
const CRI: &str = "cri";

#[derive(Default)]
pub struct OurKeys(BTreeSet<Vec<String>>);

impl OurKeys {
    pub fn noted_in(text: &str) -> Self {
        let note = text.lines().find_map(|line| line.strip_prefix(NOTE));
        let note: Value = note.and_then(|note| note.parse().ok()).unwrap_or_default();
        let names = |path: &Value| {
            let names = path.as_array()?.iter();
            names.map(|name| Some(name.as_str()?.into())).collect()
        };
        Self(
            note.as_array()
                .into_iter()
                .flatten()
                .filter_map(names)
                .collect(),
        )
    }

    /// Takes the keys, or only those of the registries, out of the tables and off the list.
    pub fn withdraw(&mut self, config: &mut Value, cri: &mut Value, only_registries: bool) {
        self.0.retain(|path| {
            let path: Vec<&str> = path.iter().map(String::as_str).collect();
            match path.as_slice() {
                [CRI, rest @ ..] if !only_registries || rest.starts_with(&["registry"]) => {
                    take(cri, rest)
                }
                _ if only_registries => return true,
                _ => take(config, &path),
            };
            false
        });
    }

    pub fn add(&mut self, patch: &Value, cri_patch: &Value) {
        self.add_below(&[], patch);
        self.add_below(&[CRI.into()], cri_patch);
    }

    fn add_below(&mut self, above: &[String], table: &Value) {
        for (name, value) in table.as_object().into_iter().flatten() {
            let path = [above, std::slice::from_ref(name)].concat();
            if value.is_object() {
                self.add_below(&path, value);
            } else {
                self.0.insert(path);
            }
        }
    }

    pub fn note(&self) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        format!("{NOTE}{}\n", json!(self.0))
    }
}
