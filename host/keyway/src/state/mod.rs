//! The folder in which the command line keeps things between runs.

mod keys;
mod output_log;

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use keyway_artifacts::{LocalFiles, Store};
use keyway_engine::{Engine, Fault};
use keyway_sandbox::Sandbox;
use tempfile::NamedTempFile;

pub use self::keys::SeenKeys;
pub use self::output_log::OutputLog;
use crate::precompiled;

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "keyway-state 1";
const PRIVATE: u32 = 0o700;

/// Where the state is.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The folder for downloads, compiled plugins, first-seen host keys and bootstrap output
    /// [default: $XDG_STATE_HOME/keyway, or ~/.local/state/keyway]
    #[arg(
        long,
        value_name = "DIR",
        env = "KEYWAY_STATE_DIR",
        hide_env_values = true
    )]
    state_dir: Option<PathBuf>,
}

/// An open state folder. Any number of runs may share one.
pub struct StateDir(PathBuf);

impl Options {
    /// Opens the folder, and makes it if need be.
    pub fn open(&self) -> Result<StateDir, Fault> {
        let path = self.state_dir.clone().or_else(default_path);
        StateDir::open(path.ok_or_else(|| fault("there is no home folder to keep state in"))?)
    }
}

impl StateDir {
    fn open(path: PathBuf) -> Result<Self, Fault> {
        prepare(&path).map_err(|error| unusable(&path, &error))?;
        Ok(Self(path))
    }

    /// An engine whose caches are in this folder.
    pub fn engine(&self) -> Result<Engine, Fault> {
        self.engine_with(LocalFiles::Anywhere)
    }

    /// Like [`Self::engine`], with downloads from only these local files.
    pub fn engine_with(&self, local_root: LocalFiles) -> Result<Engine, Fault> {
        let options = keyway_artifacts::Options {
            local_root,
            ..Default::default()
        };
        let store = Store::open(&self.folder("cache")?, options)?;
        Ok(Engine::new(
            store,
            Sandbox::with_precompiled(self.folder("compiled")?, precompiled::EMBEDDED)?,
        ))
    }

    /// The host keys that were seen first.
    pub fn seen_keys(&self) -> Result<SeenKeys, Fault> {
        self.folder("keys").map(SeenKeys)
    }

    /// Where the output of a host's bootstrap data goes.
    pub fn output_log(&self, cluster: &str, host: &str) -> Result<OutputLog, Fault> {
        Ok(OutputLog::new(
            self.folder("logs")?.join(format!("{cluster}_{host}.log")),
        ))
    }

    fn folder(&self, name: &str) -> Result<PathBuf, Fault> {
        let path = self.0.join(name);
        let made = make_own(&path)
            .and_then(|_| fs::set_permissions(&path, Permissions::from_mode(PRIVATE)));
        made.map_err(|error| unusable(&path, &error))?;
        Ok(path)
    }
}

fn default_path() -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?
            .join("keyway"),
    )
}

fn prepare(path: &Path) -> io::Result<()> {
    let mode = make_own(path)?;
    // A folder that has other uses, such as `.`, keeps its mode: ours within it are private.
    if fs::read_dir(path)?.next().is_none() {
        fs::set_permissions(path, Permissions::from_mode(PRIVATE))?;
    } else if mode & 0o002 != 0 {
        return Err(io::Error::other("any user can write to it"));
    }
    if write_once(path, FORMAT_FILE, FORMAT)? != FORMAT {
        return Err(io::Error::other(
            "its format is not the one that this version of Keyway has",
        ));
    }
    Ok(())
}

/// Makes a folder unless it exists, sees that it is ours, and returns its mode.
fn make_own(path: &Path) -> io::Result<u32> {
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE)
        .create(path)?;
    let metadata = fs::metadata(path)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(metadata.mode())
}

/// Writes a line to a file unless that exists, and returns the line that it then holds.
fn write_once(folder: &Path, name: &str, line: &str) -> io::Result<String> {
    let path = folder.join(name);
    if !path.exists()
        && let Err(failure) = staged(folder, line)?.persist_noclobber(&path)
        && failure.error.kind() != ErrorKind::AlreadyExists
    {
        return Err(failure.error);
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

/// A whole file that only lacks its name, so that no other run sees half of it.
fn staged(folder: &Path, line: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{line}")?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn unusable(path: &Path, error: &io::Error) -> Fault {
    fault(format!("cannot keep state in {}: {error}", path.display()))
}

fn fault(cause: impl Into<String>) -> Fault {
    Fault::new(
        "StateUnusable",
        cause,
        "give `--state-dir` a folder of your own",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_new_folder_is_private_and_one_with_other_uses_keeps_its_mode() {
        let parent = tempfile::tempdir().unwrap();
        StateDir::open(parent.path().join("state")).unwrap();
        assert_eq!(mode(&parent.path().join("state")), 0o700);

        fs::set_permissions(parent.path(), Permissions::from_mode(0o755)).unwrap();
        StateDir::open(parent.path().to_owned())
            .unwrap()
            .seen_keys()
            .unwrap();
        assert_eq!(mode(parent.path()), 0o755);
        assert_eq!(mode(&parent.path().join("keys")), 0o700);
    }

    #[test]
    fn a_folder_of_another_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FORMAT_FILE), "keyway-state 2\n").unwrap();
        let fault = StateDir::open(folder.path().to_owned()).err().unwrap();
        assert!(fault.cause.contains("its format"), "{fault}");
    }
}
