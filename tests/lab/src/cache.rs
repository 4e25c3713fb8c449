//! The cache of parts: each is built once, under a lock, and appears whole or not at all.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::digest::sha256;
use crate::{namespace, prerequisites};

const KEY_LENGTH: usize = 12;
const LOG_LINES_SHOWN: usize = 20;

/// The folder that holds parts and running labs.
pub fn cache_dir() -> Result<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let dir = variable("KEYWAY_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("keyway")))
        .or_else(|| Some(env::home_dir()?.join(".cache/keyway")))
        .context("there is no home folder: set KEYWAY_CACHE")?;
    Ok(path::absolute(dir)?)
}

/// A shell script that fills `$OUT`, which then moves to `$PART`, and its arguments.
/// Together they are the part's key, so a part that takes another's path as an argument is
/// built again whenever that one is.
pub(crate) struct Recipe {
    name: String,
    script: &'static str,
    arguments: Vec<OsString>,
}

impl Recipe {
    pub(crate) fn new(name: impl Into<String>, script: &'static str) -> Self {
        Self {
            name: name.into(),
            script,
            arguments: Vec::new(),
        }
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        self
    }

    /// The part's folder, built first if need be.
    pub(crate) fn get(self) -> Result<PathBuf> {
        let parts = cache_dir()?.join("parts");
        let part = parts.join(format!("{}-{}", self.name, self.key()?));
        if !part.exists() {
            fs::create_dir_all(&parts)?;
            let lock = File::create(part.with_added_extension("lock"))?;
            lock.lock()?;
            if !part.exists() {
                prerequisites::install_tools()?;
                let build = || self.build(&part, &lock);
                // Most recipes download, which fails now and then.
                let built = build().or_else(|_| build());
                lock.unlock()?;
                built.with_context(|| format!("cannot build the lab's {}", self.name))?;
            }
        }
        Ok(part)
    }

    fn key(&self) -> Result<String> {
        let mut text = self.script.as_bytes().to_vec();
        for argument in &self.arguments {
            text.extend(argument.as_encoded_bytes());
            text.push(b'\n');
        }
        let mut key = sha256(text.as_slice())?;
        key.truncate(KEY_LENGTH);
        Ok(key)
    }

    fn build(&self, part: &Path, lock: &File) -> Result<()> {
        let scratch = part.with_added_extension("build");
        let log_path = part.with_added_extension("log");
        eprintln!(
            "lab: building {} once; its log is {}",
            self.name,
            log_path.display()
        );
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        let (out, work, script) = (
            scratch.join("out"),
            scratch.join("work"),
            scratch.join("recipe.sh"),
        );
        fs::create_dir_all(&out)?;
        fs::create_dir_all(&work)?;
        fs::write(&script, self.script)?;

        let log = File::create(&log_path)?;
        let status = namespace::outside("sh")
            .arg(script)
            .args(&self.arguments)
            .current_dir(work)
            .env("OUT", &out)
            .env("PART", part)
            // A build that outlives us keeps the lock, so that no second one shares its folder.
            .stdin(lock.try_clone()?)
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()?;
        if status.success() {
            fs::rename(out, part)?;
        }
        fs::remove_dir_all(scratch)?;
        ensure!(
            status.success(),
            "its recipe failed ({status}):\n{}",
            tail(&log_path)
        );
        Ok(())
    }
}

/// The last lines of a log, for an error message.
pub(crate) fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let earlier = text.lines().count().saturating_sub(LOG_LINES_SHOWN);
    text.lines().skip(earlier).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_depends_on_the_script_and_on_each_argument() {
        let key =
            |script, arguments: &[&str]| Recipe::new("part", script).args(arguments).key().unwrap();
        assert_eq!(key("one", &["a", "b"]), key("one", &["a", "b"]));
        assert_ne!(key("one", &["a", "b"]), key("two", &["a", "b"]));
        assert_ne!(key("one", &["a", "b"]), key("one", &["ab"]));
    }
}
