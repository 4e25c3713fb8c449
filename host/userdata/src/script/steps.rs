//! Each action as calls to the functions in `shell/`.

use std::collections::HashSet;

use crate::Machine;
use crate::action::{Action, Existing, Group, Guard, Mount, Ntp, Unit, User, Write, is_for_unit};
use crate::program::title;
use crate::quote::{call, print, word};

/// Lines that carry out `action`, and end the script if it cannot be done.
pub fn for_action(action: &Action, machine: &Machine) -> Vec<String> {
    let commands = match action {
        Action::Write(file) => write(file),
        Action::Folder(folder) => {
            vec![call(
                "put_folder",
                [&folder.path, &octal(folder.mode), &folder.owner.argument()],
            )]
        }
        Action::Link(link) => {
            let kind = if link.hard { "hard" } else { "symbolic" };
            let put = call(
                "put_link",
                [&link.path, &link.target, kind, &link.owner.argument()],
            );
            keep_if_unit(&link.path, put)
        }
        Action::Run(commands) => vec![
            feed(&commands.script, &call("put_script", [commands.name])),
            call(
                &format!("run_script {}", word(commands.name)),
                &commands.interpreter,
            ),
        ],
        Action::Group(group) => add_group(group),
        Action::User(user) => add_user(user),
        Action::Mount(mount) => {
            let device = escape_for_fstab(&mount.device);
            let arguments = [&mount.device, &mount.folder, &device, &fstab_tail(mount)];
            vec![call("add_mount", arguments)]
        }
        Action::Hostname(name) => vec![call("change_hostname", [name])],
        Action::Timezone(zone) => vec![call("set_timezone", [zone])],
        Action::TrustCertificates(certificates) => trust(certificates),
        Action::Ntp(ntp) => vec![set_up_ntp(ntp)],
        Action::Unit(unit) => vec![set_up_unit(unit)],
        Action::Start(units) => vec![
            feed(environment_file(machine).as_bytes(), "put_unit_environment"),
            call("start_units", units),
        ],
    };
    let failure = call("fail", [format!("cannot {}", title(action))]);
    commands
        .iter()
        .map(|command| format!("{command} || {failure}"))
        .collect()
}

/// A line of fstab, less its device and its end.
pub fn fstab_tail(mount: &Mount) -> String {
    let [kind, options, dump, pass] = mount.rest.each_ref().map(|field| escape_for_fstab(field));
    let folder = escape_for_fstab(&mount.folder);
    format!("\t{folder}\t{kind}\t{options},comment=cloudconfig\t{dump}\t{pass}")
}

fn escape_for_fstab(field: &str) -> String {
    field
        .replace('\\', r"\134")
        .replace(' ', r"\040")
        .replace('\t', r"\011")
}

/// A call whose last arguments are a command that prints `input`.
fn feed(input: &[u8], call: &str) -> String {
    format!("{call} {}", print(input))
}

/// With five digits, `chmod` clears a folder's set-ID bits too.
pub fn octal(mode: Option<u32>) -> String {
    mode.map(|mode| format!("{mode:05o}")).unwrap_or_default()
}

fn write(file: &Write) -> Vec<String> {
    let how = match file.existing {
        Existing::Overwrite => "overwrite",
        Existing::Append => "append",
        Existing::Replace | Existing::Fail => "replace",
    };
    let function = match file.guard {
        None => "put_file",
        Some(Guard::Sshd) => "put_sshd_file",
        Some(Guard::Sudo) => "put_sudoers_file",
    };
    let (owner, parents_owner) = (file.owner.argument(), file.parents_owner());
    let put = call(
        function,
        [&file.path, how, &octal(file.mode), &owner, &parents_owner],
    );
    keep_if_unit(&file.path, feed(&file.content, &put))
}

/// Undoing restarts units, so it has to restore their files itself, first.
fn keep_if_unit(path: &str, put: String) -> Vec<String> {
    if !is_for_unit(path) {
        return vec![put];
    }
    vec![call("keep_unit_file", [path]), put, call("seal", [path])]
}

fn add_group(group: &Group) -> Vec<String> {
    let add = call("add_group", [&group.name].into_iter().chain(&group.options));
    let joins = group
        .members
        .iter()
        .map(|member| call("join_group", [member, &group.name]));
    [add].into_iter().chain(joins).collect()
}

fn add_user(user: &User) -> Vec<String> {
    let name = user.name.as_str();
    let first = [name, user.home.as_deref().unwrap_or_default()];
    let options = user.options.iter().map(String::as_str);
    let mut commands = vec![call("add_user", first.into_iter().chain(options))];
    commands.extend(
        user.joins
            .iter()
            .map(|group| call("join_group", [name, group])),
    );
    for password in &user.passwords {
        let function = if password.only_if_new {
            "set_first_password"
        } else {
            "set_password"
        };
        let arguments = [name, &password.text].into_iter();
        commands.push(call(
            function,
            arguments.chain(password.hashed.then_some("--encrypted")),
        ));
    }
    commands.extend(user.lock.then(|| call("lock_password", [name])));
    commands.extend((!user.keys.is_empty()).then(|| add_keys(user)));
    commands
}

fn add_keys(user: &User) -> String {
    let mut seen = HashSet::new();
    let keys = user.keys.iter();
    let keys = keys.filter(|key| !key.is_empty() && seen.insert(*key));
    let lines: String = keys.flat_map(|key| [key.as_str(), "\n"]).collect();
    call("add_keys", [&user.name, &lines])
}

fn trust(certificates: &[String]) -> Vec<String> {
    let put = |(index, certificate): (usize, &String)| {
        call("put_certificate", [&(index + 1).to_string(), certificate])
    };
    let mut commands = vec!["open_trust_store".to_owned()];
    commands.extend(certificates.iter().enumerate().map(put));
    commands.push("refresh_trust_store".to_owned());
    commands
}

fn set_up_ntp(ntp: &Ntp) -> String {
    let client = ntp.client.as_deref().unwrap_or_default();
    call(
        "set_up_ntp",
        [client, &ntp.servers.join(" "), &ntp.pools.join(" ")],
    )
}

fn set_up_unit(unit: &Unit) -> String {
    let verbs = [
        (unit.masked == Some(false), "unmask"),
        (unit.masked == Some(true), "stop"),
        (
            unit.masked != Some(true) && unit.enabled == Some(true),
            "enable",
        ),
        (
            unit.masked != Some(true) && unit.enabled == Some(false),
            "disable",
        ),
        (unit.masked != Some(true) && unit.changed, "refresh"),
    ];
    let verbs = verbs
        .into_iter()
        .filter_map(|(wanted, verb)| wanted.then_some(verb));
    call("set_up_unit", [unit.name.as_str()].into_iter().chain(verbs))
}

/// For systemd's `EnvironmentFile=`.
fn environment_file(machine: &Machine) -> String {
    let assignment = |(name, value): (&String, &String)| {
        format!(
            "{name}=\"{}\"\n",
            value.replace('\\', r"\\").replace('"', "\\\"")
        )
    };
    machine.environment.iter().map(assignment).collect()
}
