//! `keyway plugin new`: a project that needs nothing of Keyway's but what is in it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{anyhow, ensure};
use clap::builder::PossibleValuesParser;
use keyway_sandbox::built_in_names;

use crate::terminal;

/// The WIT, the SDK and the built-in plugins, by their paths in Keyway's own source.
static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
/// Where a project has the SDK. Paths below it are as in Keyway's source, which the SDK relies on.
const VENDOR: &str = "keyway";
const VENDORED: [&str; 3] = ["wit/", "plugins/model/", "plugins/sdk/"];
const MANIFEST: &str = "Cargo.toml";

const PACKAGE: &str = include_str!("../../templates/package.toml");
/// Stands for the name in [`TEMPLATES`].
const PLACEHOLDER: &str = "plugin-name";
const TEMPLATES: [(&str, &str); 5] = [
    ("os", include_str!("../../templates/os.rs")),
    ("repository", include_str!("../../templates/repository.rs")),
    ("runtime", include_str!("../../templates/runtime.rs")),
    (
        "distribution",
        include_str!("../../templates/distribution.rs"),
    ),
    ("step", include_str!("../../templates/step.rs")),
];

#[derive(clap::Args)]
pub struct Options {
    /// The plugin's name. With that of a built-in plugin, it stands in for that one
    #[arg(value_parser = super::name)]
    name: String,
    /// Start from a small plugin of this role
    #[arg(long, required_unless_present = "from", conflicts_with = "from")]
    #[arg(value_parser = PossibleValuesParser::new(TEMPLATES.map(|(role, _)| role)))]
    role: Option<String>,
    /// Start from the source of a built-in plugin
    #[arg(long, value_name = "BUILT-IN", value_parser = PossibleValuesParser::new(built_in_names()))]
    from: Option<String>,
    /// The folder to make [default: the name]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

/// Texts by their paths in the project.
type Files = Vec<(String, String)>;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let name = &options.name;
    let folder = options.dir.clone().unwrap_or_else(|| name.into());
    let shown = folder.display();
    ensure!(
        !fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()),
        "{shown} is not empty. To fix: name another folder with `--dir`"
    );
    let own = match &options.from {
        Some(built_in) => copy_of(built_in, name),
        None => template(options.role.as_deref(), name),
    };
    write(&folder, &project(own, name)).map_err(|error| {
        anyhow!("cannot write to {shown}: {error}. To fix: name another folder with `--dir`")
    })?;
    terminal::print(&format!(
        "Made {shown}. In it, edit src/lib.rs, then run `cargo test` and `keyway plugin build`."
    ));
    Ok(())
}

fn template(role: Option<&str>, name: &str) -> Files {
    let code = TEMPLATES.iter().filter(|(known, _)| Some(*known) == role);
    code.map(|(_, code)| ("src/lib.rs".into(), code.replace(PLACEHOLDER, name)))
        .chain([(MANIFEST.into(), PACKAGE.into())])
        .collect()
}

fn copy_of(built_in: &str, name: &str) -> Files {
    let folder = format!("plugins/{built_in}/");
    let [old, new] = [built_in, name].map(|name| format!("description!(\"{name}\""));
    let own = |(path, text): &(&str, &str)| {
        Some((path.strip_prefix(&folder)?.into(), text.replace(&old, &new)))
    };
    SOURCES.iter().filter_map(own).collect()
}

/// Adds what every project has to a package's own files.
fn project(mut files: Files, name: &str) -> Files {
    for (_, text) in files.iter_mut().filter(|(path, _)| path == MANIFEST) {
        *text = manifest(text, name);
    }
    files.push(("Cargo.lock".into(), source("plugins/Cargo.lock").into()));
    files.push((
        ".gitignore".into(),
        format!("/target\n/{}\n", super::COMPONENT),
    ));
    let vendored = SOURCES
        .iter()
        .filter(|(path, _)| VENDORED.iter().any(|folder| path.starts_with(folder)));
    files.extend(vendored.map(|(path, text)| (format!("{VENDOR}/{path}"), (*text).into())));
    files
}

/// The package as the only plugin in a workspace like that of the built-in ones.
fn manifest(package: &str, name: &str) -> String {
    let lines = package
        .lines()
        .chain([""])
        .chain(source("plugins/Cargo.toml").lines());
    let adapt = |line: &str| match line.split_once(" = ") {
        Some(("members" | "exclude", _)) => None,
        Some(("name", _)) => Some(format!("name = \"keyway-plugin-{name}\"\n")),
        Some(("keyway-sdk", _)) => Some(format!(
            "keyway-sdk = {{ path = \"{VENDOR}/plugins/sdk\" }}\n"
        )),
        _ => Some(format!("{line}\n")),
    };
    lines.filter_map(adapt).collect()
}

fn source(path: &str) -> &'static str {
    SOURCES
        .iter()
        .find(|(known, _)| *known == path)
        .map_or("", |(_, text)| text)
}

fn write(folder: &Path, files: &Files) -> io::Result<()> {
    for (path, text) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_each_built_in_plugin_takes_the_new_name_and_the_vendored_sdk() {
        for built_in in built_in_names() {
            let files = project(copy_of(built_in, "mine"), "mine");
            let has = |wanted: &str, part: &str| {
                files
                    .iter()
                    .any(|(path, text)| path == wanted && text.contains(part))
            };
            assert!(has("src/lib.rs", "description!(\"mine\""), "{built_in}");
            assert!(has(MANIFEST, "name = \"keyway-plugin-mine\""), "{built_in}");
            assert!(has(MANIFEST, "path = \"keyway/plugins/sdk\""), "{built_in}");
            assert!(has("keyway/wit/plugin.wit", "world plugin"));
        }
    }
}
