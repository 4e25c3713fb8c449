//! A built `keyway`, and what it needs in order to run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use keyway_lab::{Run, sha256};

use super::{layout, paths_in, read};
use crate::workspace::{cargo, program, run, target_dir};

/// The type of the ELF program header that names a loader.
const INTERPRETER: u64 = 3;

pub struct Program {
    /// As Go and images name it.
    pub arch: &'static str,
    pub content: Vec<u8>,
    /// Its loader and libraries, by their paths below the root. A static program has none.
    pub libraries: Vec<(String, Vec<u8>)>,
}

impl Program {
    /// Builds a static one for this machine, with native code for its plugins. Only the last
    /// crate gets flags, so all others are shared with any release build.
    pub fn build() -> Result<Self> {
        let (plugins, script) = inputs()?;
        let mut build = cargo(&["rustc", "--locked", "--release", "--package=keyway"]);
        build
            .env("KEYWAY_PRECOMPILED", plugins)
            .args(["--bin=keyway", "--", "-Ctarget-feature=+crt-static"])
            .arg(format!("-Clink-arg=-T{}", script.display()));
        if reads_packed_relocations() {
            build.arg("-Clink-arg=-Wl,-z,pack-relative-relocs");
        }
        run(&mut build)?;
        Self::open(&target_dir().join("release/keyway"))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let content = read(path)?;
        let Some((arch, is_dynamic)) = inspect(&content) else {
            bail!("{} is no program for amd64 or arm64", path.display());
        };
        let libraries = if is_dynamic {
            libraries(path).with_context(|| {
                let path = path.display();
                format!("cannot find the libraries of {path}; give a static program")
            })?
        } else {
            Vec::new()
        };
        Ok(Self {
            arch,
            content,
            libraries,
        })
    }
}

/// Packed, relocations take 13 KiB in place of 1 MiB. A program with an older glibc would crash.
fn reads_packed_relocations() -> bool {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").run();
    let minor = |version: String| version.strip_prefix("glibc 2.")?.trim().parse().ok();
    version
        .ok()
        .and_then(minor)
        .is_some_and(|minor: u32| minor >= 36)
}

/// The precompiled plugins and the linker script. Their folder is named by its content, so cargo
/// links again when they change, and only then.
fn inputs() -> Result<(PathBuf, PathBuf)> {
    let within = |folder: &Path| (folder.join("plugins"), folder.join("layout.ld"));
    let parent = target_dir().join("release-inputs");
    let fresh = parent.join("fresh");
    if fresh.exists() {
        fs::remove_dir_all(&fresh)?;
    }
    let (plugins, script) = within(&fresh);
    fs::create_dir_all(&plugins)?;
    fs::write(&script, layout::linker_script()?)?;
    run(program("keyway")?.arg("precompile").arg(&plugins))?;

    let mut content = read(&script)?;
    for path in paths_in(&plugins)? {
        content.extend(path.as_os_str().as_encoded_bytes());
        content.extend(read(&path)?);
    }
    let kept = parent.join(sha256(content.as_slice())?);
    if !kept.exists() {
        fs::rename(fresh, &kept)?;
    }
    Ok(within(&kept))
}

/// The architecture of a 64-bit ELF file, and whether it needs a loader.
fn inspect(elf: &[u8]) -> Option<(&'static str, bool)> {
    let number = |at: u64, length: usize| {
        let bytes = elf.get(usize::try_from(at).ok()?..)?.get(..length)?;
        Some(
            bytes
                .iter()
                .rfold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        )
    };
    let arch = match (elf.get(..6)?, number(18, 2)?) {
        (b"\x7fELF\x02\x01", 62) => "amd64",
        (b"\x7fELF\x02\x01", 183) => "arm64",
        _ => return None,
    };
    let (headers, size, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    let types = (0..count).map(|index| number(headers.checked_add(index * size)?, 4));
    let types: Vec<_> = types.collect::<Option<_>>()?;
    Some((arch, types.contains(&INTERPRETER)))
}

fn libraries(program: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut ldd = Command::new("ldd");
    let listing = ldd.arg(program).env_remove("LD_LIBRARY_PATH").run()?;
    if listing.contains("not found") {
        bail!("{listing}");
    }
    listing
        .split_whitespace()
        .filter_map(|word| Some((word, word.strip_prefix('/')?)))
        .map(|(path, relative)| Ok((relative.to_owned(), read(Path::new(path))?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elf(machine: u8, header_type: u8) -> Vec<u8> {
        let mut elf = b"\x7fELF\x02\x01".to_vec();
        elf.resize(120, 0);
        (elf[18], elf[32], elf[54], elf[56], elf[64]) = (machine, 64, 56, 1, header_type);
        elf
    }

    #[test]
    fn a_programs_own_header_says_where_it_runs_and_whether_alone() {
        assert_eq!(inspect(&elf(183, 1)), Some(("arm64", false)));
        assert_eq!(inspect(&elf(62, 3)), Some(("amd64", true)));
        assert_eq!(inspect(&elf(243, 1)), None);
        assert!((0..68).all(|length| inspect(&elf(62, 1)[..length]).is_none()));
    }
}
