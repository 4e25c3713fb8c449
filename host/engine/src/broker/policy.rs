//! The verdict on each request: a plugin gets what it declares and the operator allows, no more.

use std::collections::HashMap;

use keyway_model::{Capabilities, is_launcher, is_within, normal_path};
use keyway_sandbox::Command;

use crate::Fault;
use crate::member::MemberRecord;
use crate::script::{CACHE, STATE};

/// The lock and the SSH shell's private folders all start so.
const RUNTIME_FILES: &str = "/run/keyway";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Policy {
    plugin: String,
    declared: Capabilities,
    granted: Capabilities,
    /// Keyway's own folders, which no grant reaches.
    protected: Vec<String>,
}

impl Policy {
    pub fn new(member: &MemberRecord, declared: &Capabilities) -> Self {
        Self {
            plugin: member.name.clone(),
            declared: declared.clone(),
            granted: member.grants.over(declared),
            protected: vec![STATE.into(), CACHE.into()],
        }
    }

    pub fn query(&self, command: &Command) -> Result<(), Fault> {
        self.command(command, "query with", Capabilities::allows_query)
    }

    pub fn run(&self, command: &Command) -> Result<(), Fault> {
        self.command(command, "run", Capabilities::allows_run)
    }

    pub fn unit(&self, name: &str) -> Result<(), Fault> {
        let asked = format!("control the unit {name:?}");
        let plain = |c: char| c.is_ascii_alphanumeric() || ":_.@\\-".contains(c);
        if !name.contains('.') || !name.chars().all(plain) {
            return Err(self.denied(&asked, "which is not the full name of a unit"));
        }
        self.judge(&asked, |allowed| allowed.allows_unit(name))
    }

    pub fn secret(&self, name: &str) -> Result<(), Fault> {
        self.judge(&format!("read the secret {name:?}"), |allowed| {
            allowed.allows_secret(name)
        })
    }

    pub fn download(&self, address: &str) -> Result<(), Fault> {
        let url = url::Url::parse(address)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        match url.as_ref().and_then(url::Url::host_str) {
            Some(site) => self.judge(&format!("download from {site}"), |allowed| {
                allowed.allows_site(site)
            }),
            None => Err(self.denied(
                &format!("download {address:?}"),
                "which is no HTTP or HTTPS address",
            )),
        }
    }

    /// Judges a path as written, and gives its normal form.
    pub fn path(&self, path: &str, access: Access) -> Result<String, Fault> {
        let asked = format!("{} {path:?}", access.verb());
        let normal = normal_path(path)
            .ok_or_else(|| self.denied(&asked, "which is not a plain absolute path"))?;
        self.judge_path(&asked, &normal, access)?;
        Ok(normal)
    }

    /// Judges where a path leads. Call it on the policy that [`Policy::anchored`] gave.
    pub fn real_path(&self, path: &str, real: &str, access: Access) -> Result<(), Fault> {
        if access == Access::Read && stays_in_the_kernel(path, real) {
            return Ok(());
        }
        let asked = format!("{} {path:?}, which leads to {real:?}", access.verb());
        if normal_path(real).as_deref() != Some(real) {
            return Err(self.denied(&asked, "and that is not a plain absolute path"));
        }
        self.judge_path(&asked, real, access)
    }

    /// The paths whose real places [`Policy::anchored`] needs.
    pub fn anchors(&self) -> Vec<String> {
        let grants = [&self.declared, &self.granted]
            .into_iter()
            .flat_map(|set| set.read.iter().chain(&set.write));
        let parents = grants.filter_map(|grant| Some(split(&normal_path(grant)?).0.to_owned()));
        let mut anchors: Vec<String> = parents.chain(self.protected.iter().cloned()).collect();
        anchors.sort();
        anchors.dedup();
        anchors
    }

    /// The same policy in terms of real paths. A grant follows links above it, as where /opt
    /// leads to /var/opt, but not a link in its own place, which its holder could have made.
    pub fn anchored(&self, real: &HashMap<String, String>) -> Self {
        let mut policy = self.clone();
        let Self {
            declared,
            granted,
            protected,
            ..
        } = &mut policy;
        for grant in [declared, granted]
            .into_iter()
            .flat_map(|set| set.read.iter_mut().chain(&mut set.write))
        {
            let Some(normal) = normal_path(grant) else {
                continue;
            };
            let (parent, name) = split(&normal);
            if let Some(parent) = real.get(parent) {
                *grant = format!("{parent}/{name}");
            }
        }
        protected.extend(
            self.protected
                .iter()
                .filter_map(|path| real.get(path))
                .cloned(),
        );
        policy
    }

    pub fn denied(&self, asked: &str, why: &str) -> Fault {
        Fault::new(
            "PluginDenied",
            format!("plugin {} asked to {asked}, {why}", self.plugin),
            "use a plugin that keeps to its capabilities, or tell its author",
        )
    }

    fn command(
        &self,
        command: &Command,
        verb: &str,
        allows: fn(&Capabilities, &[String]) -> bool,
    ) -> Result<(), Fault> {
        let program = command.argv.first().map_or("", String::as_str);
        let asked = format!("{verb} {program:?}");
        if is_launcher(program) {
            self.judge(&format!("{asked}, and so for a shell"), |allowed| {
                allowed.shell
            })?;
        }
        let leading: Vec<&str> = command.argv.iter().take(3).map(String::as_str).collect();
        self.judge(&format!("{verb} {:?}", leading.join(" ")), |allowed| {
            allows(allowed, &command.argv)
        })?;
        command.env.iter().try_for_each(|(name, _)| {
            self.judge(&format!("{asked} with the variable {name:?}"), |allowed| {
                allowed.allows_env(name)
            })
        })
    }

    fn judge_path(&self, asked: &str, path: &str, access: Access) -> Result<(), Fault> {
        let reaches =
            |own: &str| is_within(path, own) || (access == Access::Write && is_within(own, path));
        if self.protected.iter().any(|own| reaches(own))
            || reaches(RUNTIME_FILES)
            || path.starts_with(RUNTIME_FILES)
        {
            return Err(self.denied(
                asked,
                "but Keyway's ledger and its other files are never granted",
            ));
        }
        self.judge(asked, |allowed| match access {
            Access::Read => allowed.allows_read(path),
            Access::Write => allowed.allows_write(path),
        })
    }

    fn judge(&self, asked: &str, allows: impl Fn(&Capabilities) -> bool) -> Result<(), Fault> {
        if !allows(&self.declared) {
            return Err(self.denied(asked, "which it does not declare"));
        }
        if !allows(&self.granted) {
            let remedy = "widen the plugin's grants in the KKCluster, or use another plugin".into();
            return Err(Fault {
                remedy,
                ..self.denied(asked, "which its grants exclude")
            });
        }
        Ok(())
    }
}

impl Access {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "change",
        }
    }
}

/// A normal path's folder and last name.
pub fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("/", path),
    }
}

/// /proc/net and /sys/class are links that the kernel makes, to places that no grant could name.
fn stays_in_the_kernel(path: &str, real: &str) -> bool {
    let through_a_process = path
        .split('/')
        .any(|name| matches!(name, "root" | "cwd" | "fd"));
    !through_a_process
        && ["/proc", "/sys"]
            .iter()
            .any(|top| is_within(path, top) && is_within(real, top))
}

#[cfg(test)]
mod tests {
    use keyway_model::Role;

    use super::*;
    use crate::Grants;

    fn policy(write: &str, grants: Grants) -> Policy {
        let member = MemberRecord {
            name: "demo".into(),
            label: "demo".into(),
            role: Role::Step,
            digest: String::new(),
            settings: serde_json::Value::Null,
            grants,
        };
        Policy::new(
            &member,
            &Capabilities {
                write: vec![write.into()],
                ..Default::default()
            },
        )
    }

    #[test]
    fn no_grant_reaches_the_ledger() {
        let policy = policy("/", Grants::default());
        for path in [
            "/var/lib/keyway/ledger.jsonl",
            "/etc/../var/lib/keyway",
            "/var/lib",
            "/",
            "/run",
            "/run/keyway.lock",
        ] {
            assert!(
                policy
                    .path(path, Access::Write)
                    .unwrap_err()
                    .cause
                    .contains("never granted"),
                "{path}"
            );
        }
        assert!(
            policy
                .path("/var/lib/keyway/backup/1", Access::Read)
                .is_err()
        );
        assert_eq!(
            policy.path("/var/lib//keyways", Access::Write).unwrap(),
            "/var/lib/keyways"
        );

        let moved = policy.anchored(&[(STATE.into(), "/data/keyway".into())].into());
        assert!(
            moved
                .real_path("/data/keyway/x", "/data/keyway/x", Access::Read)
                .is_err()
        );
    }

    #[test]
    fn the_operator_can_narrow_a_grant_but_not_widen_it() {
        let write = Some(vec!["/etc/demo/a".into(), "/usr".into()]);
        let policy = policy(
            "/etc/demo",
            Grants {
                write,
                ..Grants::default()
            },
        );
        assert!(policy.path("/etc/demo/a/x", Access::Write).is_ok());
        assert!(
            policy
                .path("/etc/demo/b", Access::Write)
                .unwrap_err()
                .cause
                .contains("grants exclude")
        );
        assert!(
            policy
                .path("/usr/x", Access::Write)
                .unwrap_err()
                .cause
                .contains("does not declare")
        );
    }

    #[test]
    fn a_grant_follows_links_above_it_and_no_others() {
        let policy = policy("/opt/demo", Grants::default());
        assert!(policy.anchors().contains(&"/opt".into()));
        let policy = policy.anchored(&[("/opt".into(), "/var/opt".into())].into());
        assert!(
            policy
                .real_path("/opt/demo/a", "/var/opt/demo/a", Access::Write)
                .is_ok()
        );
        assert!(
            policy
                .real_path("/opt/demo/link/shadow", "/etc/shadow", Access::Write)
                .is_err()
        );
        assert!(
            policy
                .real_path("/proc/self/root/etc/shadow", "/etc/shadow", Access::Read)
                .is_err()
        );
    }
}
