//! Keeps bootstrap data from locking Keyway out, which would leave a machine that cannot be reset.

use keyway_model::is_within;

use crate::Problem;
use crate::action::{Action, Existing, Guard, User, Write};

const LOCKS_OUT: &str = "could lock Keyway out of the machine";
const SSHD_CONFIG: &str = "/etc/ssh/sshd_config";
const SSHD_UNITS: [&str; 6] = [
    "ssh.service",
    "sshd.service",
    "ssh.socket",
    "sshd.socket",
    "ssh@.service",
    "sshd@.service",
];

/// Files that decide who may log in.
const LOGIN_FILES: [&str; 13] = [
    "/etc/group",
    "/etc/nologin",
    "/etc/pam.d/common-account",
    "/etc/pam.d/common-auth",
    "/etc/pam.d/password-auth",
    "/etc/pam.d/sshd",
    "/etc/pam.d/sudo",
    "/etc/pam.d/system-auth",
    "/etc/passwd",
    "/etc/shadow",
    "/run/nologin",
    "/etc/security/access.conf",
    "/etc/hosts.deny",
];

/// What a mount or link must not hide, besides the login's keys.
const NEEDED_FOLDERS: [&str; 10] = [
    "/bin",
    "/etc/pam.d",
    "/etc/ssh",
    "/etc/sudoers.d",
    "/lib",
    "/run",
    "/usr/bin",
    "/usr/lib",
    "/usr/sbin",
    "/var/lib",
];

/// sshd settings that turn no one away, whatever their value.
const HARMLESS_SETTINGS: [&str; 16] = [
    "acceptenv",
    "allowagentforwarding",
    "banner",
    "clientalivecountmax",
    "clientaliveinterval",
    "compression",
    "gatewayports",
    "loglevel",
    "permittunnel",
    "printlastlog",
    "printmotd",
    "subsystem",
    "syslogfacility",
    "tcpkeepalive",
    "usedns",
    "x11forwarding",
];

/// sshd settings that turn no one away when they are `yes`.
const PERMISSIVE_SETTINGS: [&str; 6] = [
    "allowtcpforwarding",
    "kbdinteractiveauthentication",
    "passwordauthentication",
    "permitrootlogin",
    "pubkeyauthentication",
    "usepam",
];

/// Makes `actions` safe for `login` where that keeps their purpose, and refuses them where not.
pub fn protect(actions: &mut [Action], login: &str, problems: &mut Vec<Problem>) {
    let home = if login == "root" {
        "/root".to_owned()
    } else {
        format!("/home/{login}")
    };
    let key_folder = format!("{home}/.ssh");
    let hides = |path: &str| {
        let mut needed = NEEDED_FOLDERS.into_iter().chain([key_folder.as_str()]);
        needed.any(|folder| is_within(folder, path))
    };
    for action in actions {
        let refused = match action {
            Action::Write(file) if is_key_file(&file.path, &key_folder) => {
                keep_login_keys(file);
                None
            }
            Action::Write(file) => (!protect_file(file, login)).then_some(&file.path),
            Action::Link(link) => {
                let path = &link.path;
                let decides = is_login_file(path) || guard_for(path).is_some();
                (decides || hides(path) || is_key_file(path, &key_folder)).then_some(path)
            }
            Action::Folder(folder) => {
                let strangers = folder
                    .owner
                    .user
                    .as_deref()
                    .is_some_and(|user| user != login);
                let bad_mode = folder.mode.is_some_and(|mode| mode & 0o722 != 0o700);
                let holds_keys = folder.path == home || folder.path == key_folder;
                (holds_keys && (strangers || bad_mode)).then_some(&folder.path)
            }
            Action::Mount(mount) => hides(&mount.folder).then_some(&mount.folder),
            Action::Unit(unit) => {
                let stops = unit.enabled == Some(false) || unit.masked == Some(true);
                let folder = unit
                    .name
                    .strip_suffix(".mount")
                    .map(|name| name.replace('-', "/"));
                let covers = folder.is_some_and(|folder| hides(&format!("/{folder}")));
                (covers || stops && SSHD_UNITS.contains(&unit.name.as_str())).then_some(&unit.name)
            }
            Action::User(user) if user.name == login => {
                keep_login_password(user);
                None
            }
            _ => None,
        };
        problems.extend(refused.map(|place| Problem::new(place, LOCKS_OUT)));
    }
}

fn is_key_file(path: &str, key_folder: &str) -> bool {
    path.strip_prefix(key_folder) == Some("/authorized_keys")
}

fn is_login_file(path: &str) -> bool {
    let is_sshd_unit = |rest: &str| {
        let first = rest.split('/').next().unwrap_or_default();
        SSHD_UNITS.contains(&first.trim_end_matches(".d"))
    };
    LOGIN_FILES.contains(&path)
        || path.starts_with("/etc/ssh/ssh_host_")
        || path
            .split_once("/systemd/system/")
            .is_some_and(|(_, rest)| is_sshd_unit(rest))
}

fn guard_for(path: &str) -> Option<Guard> {
    if path == SSHD_CONFIG || is_within(path, "/etc/ssh/sshd_config.d") {
        return Some(Guard::Sshd);
    }
    (path == "/etc/sudoers" || is_within(path, "/etc/sudoers.d")).then_some(Guard::Sudo)
}

fn keep_login_password(user: &mut User) {
    if user.lock || !user.passwords.is_empty() {
        user.remark = Some("Keyway logs in as this user, so the password is left as it is");
    }
    user.lock = false;
    user.passwords.clear();
}

fn keep_login_keys(file: &mut Write) {
    file.content.insert(0, b'\n');
    add_instead(
        file,
        "Keyway logs in with this file, so its keys, owner and mode are kept",
    );
}

fn add_instead(file: &mut Write, remark: &'static str) {
    file.existing = Existing::Append;
    file.mode = None;
    file.owner = Default::default();
    file.owns_parents = false;
    file.remark = Some(remark);
}

/// Whether the file may be written.
fn protect_file(file: &mut Write, login: &str) -> bool {
    file.guard = guard_for(&file.path);
    if !matches!(file.guard, Some(Guard::Sshd)) {
        return !is_login_file(&file.path);
    }
    let Some(blocks) = blocks_for_others(&String::from_utf8_lossy(&file.content), login) else {
        return false;
    };
    // Replacing it would lose the port, key files and login methods that Keyway relies on.
    if file.path == SSHD_CONFIG && file.existing != Existing::Append {
        file.content = format!("\n{blocks}").into_bytes();
        add_instead(
            file,
            "sshd's own settings are kept, and only Match User blocks are added",
        );
    }
    true
}

/// The `Match User` blocks that leave out `login`, or none if another setting could turn it away.
fn blocks_for_others(config: &str, login: &str) -> Option<String> {
    let mut blocks = String::new();
    let mut for_others = false;
    for line in config.lines() {
        let words: Vec<_> = line
            .split([' ', '\t', '\r', '='])
            .filter(|w| !w.is_empty())
            .collect();
        let Some((setting, values)) = words.split_first() else {
            continue;
        };
        let setting = setting.to_ascii_lowercase();
        if setting == "match" {
            let is_other = |name: &str| name != login && !name.contains(['*', '?', '!', '"', '\'']);
            for_others = matches!(values, [kind, names]
                if kind.eq_ignore_ascii_case("user") && names.split(',').all(is_other));
        }
        if for_others {
            blocks.extend([line, "\n"]);
            continue;
        }
        let harmless = setting.starts_with('#')
            || setting == "match"
            || HARMLESS_SETTINGS.contains(&setting.as_str())
            || PERMISSIVE_SETTINGS.contains(&setting.as_str()) && values == ["yes"]
            || setting == "permitrootlogin" && login != "root";
        if !harmless {
            return None;
        }
    }
    Some(blocks)
}
