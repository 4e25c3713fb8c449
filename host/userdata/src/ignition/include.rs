//! The `ignition` section: the version, and the configurations that this one includes.

use serde_json::Value;

use super::merge;
use super::resource::{Loader, Resource};
use crate::field::{self, Field, Keys};
use crate::{Error, Limit, Problem};

/// A version of the specification.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u8, pub u8);

impl Version {
    pub fn is_3(self) -> bool {
        self.0 == 3
    }
}

/// One configuration with everything that it includes merged in, less its `ignition` section.
pub async fn resolve(
    document: &[u8],
    loader: &mut Loader<'_>,
    problems: &mut Vec<Problem>,
) -> Result<(Value, Version), Error> {
    Resolver {
        loader,
        problems,
        included: 0,
        values: 0,
    }
    .resolve(document, 0)
    .await
}

struct Resolver<'a, 'b> {
    loader: &'a mut Loader<'b>,
    problems: &'a mut Vec<Problem>,
    included: usize,
    values: usize,
}

struct Header {
    version: Option<Version>,
    replacement: Option<Resource>,
    children: Vec<Resource>,
}

impl Resolver<'_, '_> {
    async fn resolve(&mut self, document: &[u8], depth: usize) -> Result<(Value, Version), Error> {
        let mut config = self.parse(document)?;
        let section = config
            .as_object_mut()
            .and_then(|config| config.remove("ignition"));
        let section = serde_json::json!({ "ignition": section });
        let header = field::read(&section, self.problems, |root| {
            root.map(|r| r.get("ignition").map(header))
        });
        let Some(version) = header.version else {
            return Err(Error::Refused(std::mem::take(self.problems)));
        };
        if let Some(replacement) = &header.replacement {
            return self.include(replacement, depth).await;
        }
        let mut newest = version;
        for source in &header.children {
            let (child, child_version) = self.include(source, depth).await?;
            if child_version.is_3() != version.is_3() {
                return Err(Error::refused(&source.place, "mixes Ignition 2 and 3"));
            }
            newest = newest.max(child_version);
            merge::into(&mut config, child, version);
        }
        Ok((config, newest))
    }

    async fn include(
        &mut self,
        source: &Resource,
        depth: usize,
    ) -> Result<(Value, Version), Error> {
        self.included += 1;
        Limit::IncludeDepth.check(depth + 1)?;
        Limit::Includes.check(self.included)?;
        let document = self.loader.load(source).await?;
        Box::pin(self.resolve(&document, depth + 1)).await
    }

    fn parse(&mut self, document: &[u8]) -> Result<Value, Error> {
        Limit::Document.check(document.len())?;
        self.measure(document)?;
        // Reading into a `Value` fails only on syntax, and those messages quote nothing.
        let config: Value = serde_json::from_slice(document).map_err(|error| Error::Syntax {
            language: "JSON",
            line: error.line(),
            reason: error
                .to_string()
                .split(" at line ")
                .next()
                .unwrap_or_default()
                .to_owned(),
        })?;
        if config.get("ignition").is_none() {
            return Err(Error::UnknownFormat);
        }
        Ok(config)
    }

    /// Applies the limits before the tree is built, as a value takes far more memory than its text.
    fn measure(&mut self, document: &[u8]) -> Result<(), Error> {
        let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
        for byte in document {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = in_string,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'[' | b'{' => (depth, self.values) = (depth + 1, self.values + 1),
                b']' | b'}' => depth = depth.saturating_sub(1),
                b',' => self.values += 1,
                _ => {}
            }
            Limit::Nesting.check(depth)?;
        }
        Limit::Values.check(self.values)
    }
}

fn header(keys: &Keys) -> Header {
    // Downloads have the controller's deadlines.
    keys.get("timeouts");
    let version = version(&keys.get("version").required());
    keys.get("config").map(|config| {
        let list = if version.is_some_and(Version::is_3) {
            "merge"
        } else {
            "append"
        };
        Header {
            version,
            replacement: Resource::read(&config.get("replace")),
            children: config
                .get(list)
                .list()
                .iter()
                .filter_map(Resource::read)
                .collect(),
        }
    })
}

fn version(field: &Field) -> Option<Version> {
    match field.text()?.as_bytes() {
        [b'2', b'.', minor @ b'0'..=b'3', b'.', b'0'] => Some(Version(2, minor - b'0')),
        [b'3', b'.', minor @ b'0'..=b'6', b'.', b'0'] => Some(Version(3, minor - b'0')),
        _ => field.wrong("must be 2.0.0 to 2.3.0, or 3.0.0 to 3.6.0"),
    }
}
