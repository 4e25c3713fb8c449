//! Whether a set of capabilities covers a request.

use crate::Capabilities;

/// Programs that run whatever command their arguments name, less any version suffix.
const LAUNCHERS: &[&str] = &[
    "ash",
    "awk",
    "bash",
    "busybox",
    "chroot",
    "chrt",
    "csh",
    "dash",
    "doas",
    "env",
    "find",
    "fish",
    "flock",
    "gawk",
    "ionice",
    "ksh",
    "lua",
    "mawk",
    "nice",
    "node",
    "nohup",
    "nsenter",
    "perl",
    "php",
    "python",
    "ruby",
    "runuser",
    "script",
    "sed",
    "setpriv",
    "setsid",
    "sh",
    "stdbuf",
    "su",
    "sudo",
    "systemd-run",
    "taskset",
    "tcsh",
    "time",
    "timeout",
    "unshare",
    "watch",
    "xargs",
    "zsh",
];

impl Capabilities {
    /// Whether a command may run as a query.
    pub fn allows_query(&self, argv: &[String]) -> bool {
        self.allows_program(&self.query, argv)
    }

    /// Whether a command may run as a change or its undo.
    pub fn allows_run(&self, argv: &[String]) -> bool {
        self.allows_program(&self.run, argv)
    }

    /// Whether a command may set a variable.
    pub fn allows_env(&self, name: &str) -> bool {
        self.env.iter().any(|granted| granted == name)
    }

    /// Judges the path as written. Keyway judges it again after symbolic links.
    pub fn allows_read(&self, path: &str) -> bool {
        self.allows_write(path) || covers(&self.read, path)
    }

    /// Judges the path as written. Keyway judges it again after symbolic links.
    pub fn allows_write(&self, path: &str) -> bool {
        covers(&self.write, path)
    }

    /// Whether a systemd unit may be controlled.
    pub fn allows_unit(&self, name: &str) -> bool {
        self.units.iter().any(|pattern| {
            pattern == name
                || pattern
                    .strip_prefix('*')
                    .is_some_and(|end| name.ends_with(end))
                || pattern
                    .strip_suffix('*')
                    .is_some_and(|start| name.starts_with(start))
        })
    }

    /// Whether artifacts may come from a host.
    pub fn allows_site(&self, host: &str) -> bool {
        self.sites
            .iter()
            .any(|site| site.eq_ignore_ascii_case(host))
    }

    /// Whether a secret may be read.
    pub fn allows_secret(&self, name: &str) -> bool {
        self.secrets.iter().any(|granted| granted == name)
    }

    fn allows_program(&self, grants: &[String], argv: &[String]) -> bool {
        let leads = |grant: &String| {
            let mut given = argv.iter();
            !grant.trim().is_empty()
                && grant
                    .split_whitespace()
                    .all(|word| given.next().is_some_and(|arg| arg == word))
        };
        grants.iter().any(leads) && (self.shell || !argv.first().is_some_and(|p| is_launcher(p)))
    }
}

/// Whether a program needs the `shell` capability.
pub fn is_launcher(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    LAUNCHERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// An absolute path without `.`, `..` or doubled slashes.
/// `None` if it is relative or holds a control character.
pub fn normal_path(path: &str) -> Option<String> {
    if !path.starts_with('/') || path.chars().any(char::is_control) {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Some(format!("/{}", parts.join("/")))
}

/// Whether a normal path is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn covers(grants: &[String], path: &str) -> bool {
    let mut folders = grants.iter().filter_map(|grant| normal_path(grant));
    normal_path(path).is_some_and(|path| folders.any(|folder| is_within(&path, &folder)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_program_is_granted_by_whole_leading_arguments() {
        let granted = Capabilities {
            query: vec!["systemctl is-active".into(), " ".into()],
            ..Default::default()
        };
        assert!(granted.allows_query(&words("systemctl is-active sshd")));
        for denied in [
            "systemctl",
            "systemctl stop sshd",
            "systemctl is-actives",
            "/tmp/systemctl is-active",
        ] {
            assert!(!granted.allows_query(&words(denied)), "{denied}");
        }
        assert!(!granted.allows_run(&words("systemctl is-active sshd")));
    }

    #[test]
    fn a_declared_shell_still_needs_its_own_capability() {
        let mut granted = Capabilities {
            run: words("/bin/sh python3.11 sha256sum"),
            ..Default::default()
        };
        assert!(!granted.allows_run(&words("/bin/sh -c true")));
        assert!(!granted.allows_run(&words("python3.11")));
        assert!(granted.allows_run(&words("sha256sum")));
        granted.shell = true;
        assert!(granted.allows_run(&words("/bin/sh -c true")));
    }

    #[test]
    fn a_path_is_judged_by_whole_names_after_dots() {
        let granted = Capabilities {
            write: words("/etc/demo/"),
            ..Default::default()
        };
        for allowed in ["/etc/demo", "/etc//demo/./a", "/var/../etc/demo/a"] {
            assert!(
                granted.allows_write(allowed) && granted.allows_read(allowed),
                "{allowed}"
            );
        }
        for denied in [
            "/etc/demon",
            "/etc/demo/../shadow",
            "etc/demo/a",
            "/etc/demo/a\nb",
            "/etc",
        ] {
            assert!(!granted.allows_read(denied), "{denied}");
        }
    }
}
