//! What rpm has installed.

use keyway_sdk::{Command, Machine, Output, Problem, Result};

const NAMED: &str = "rpm --query";
const PROVIDERS: &str = "rpm --query --queryformat %{NAME}.%{ARCH}\\n --whatprovides";
const ALL: &str = "rpm --query --all --queryformat";
const TRY_ERASE: &str = "rpm --erase --test";
pub const QUERIES: [&str; 2] = [NAMED, TRY_ERASE];
pub const ERASE: &str = "rpm --erase";
/// dnf and yum wait for each other by themselves, but not for a plain rpm.
pub const LOCKS: [&str; 2] = ["/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock"];
/// rpm keeps each key that it trusts as a package with this name and no architecture.
pub const KEY: &str = "gpg-pubkey-";

/// Those of the packages that are neither installed nor provided by one that is.
pub fn missing(machine: &dyn Machine, wanted: Vec<String>) -> Result<Vec<String>> {
    if wanted.is_empty() {
        return Ok(wanted);
    }
    // One start of rpm settles the usual case, in which nothing is missing.
    let [all] = machine.query([Command::new(PROVIDERS).args(&wanted)])?;
    if all.ok() {
        return Ok(Vec::new());
    }
    if all.not_found() {
        return Err(broken(&all));
    }
    let ask = |name| [NAMED, PROVIDERS].map(|query| Command::new(query).arg(name));
    let answers = machine.query_all(&wanted.iter().flat_map(ask).collect::<Vec<_>>())?;
    let absent = wanted
        .into_iter()
        .zip(answers.chunks(2))
        .filter(|(_, answers)| !answers.iter().any(Output::ok));
    Ok(absent.map(|(name, _)| name).collect())
}

/// Each package as `name.arch`, and each key by its full name.
pub fn installed(machine: &dyn Machine) -> Result<Vec<String>> {
    let format = "%{NAME}%|ARCH?{.%{ARCH}}:{-%{VERSION}-%{RELEASE}}|\\n";
    let [listing] = machine.query([Command::new(ALL).arg(format)])?;
    Ok(listing
        .text()
        .ok_or_else(|| broken(&listing))?
        .lines()
        .map(Into::into)
        .collect())
}

/// Those of the packages that no other package needs.
pub fn removable(machine: &dyn Machine, mut going: Vec<String>) -> Result<Vec<String>> {
    while !going.is_empty() {
        let [trial] = machine.query([Command::new(TRY_ERASE).args(&going).env("LC_ALL", "C")])?;
        let needs = trial
            .stderr
            .lines()
            .filter_map(|line| Some(line.split_once(" is needed by ")?.0));
        let needs: Vec<&str> = needs.flat_map(capabilities).collect();
        if needs.is_empty() {
            break;
        }
        let [providers] = machine.query([Command::new(PROVIDERS).args(needs)])?;
        let (kept, rest): (Vec<String>, _) = going
            .into_iter()
            .partition(|name| providers.stdout.lines().any(|line| line == name));
        going = rest;
        if kept.is_empty() {
            break;
        }
        machine.log(&format!(
            "keeping {}, which packages installed since need",
            kept.join(", ")
        ));
    }
    Ok(going)
}

/// The names in a requirement, such as `libx.so.1()(64bit)` or `(a >= 2 if b)`.
fn capabilities(requirement: &str) -> impl Iterator<Item = &str> {
    let requirement = requirement.trim();
    let inner = requirement
        .strip_prefix('(')
        .and_then(|rich| rich.strip_suffix(')'))
        .unwrap_or(requirement);
    inner
        .split(' ')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/'))
}

fn broken(answer: &Output) -> Problem {
    Problem::new(
        format!("rpm cannot list its packages: {}", answer.complaint()),
        "repair rpm, or set repository.type to the plugin for this system",
    )
}
