//! Reads what `facts.sh` prints. The machine may print anything, so an odd line is passed over.

use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use keyway_model::Facts;

/// All that one look at a machine shows.
#[derive(Default)]
pub struct Sighting {
    pub facts: Facts,
    pub has_systemd: bool,
    /// The names of the files in the machine's cache.
    pub cached: HashSet<String>,
}

/// `now` is our clock, in seconds, when the script ran.
pub fn parse(text: &str, now: i64) -> Sighting {
    let mut seen = Sighting::default();
    seen.facts.cgroup_version = 1;
    for line in text.lines() {
        let (key, value) = line.split_once(' ').unwrap_or((line, ""));
        seen.take(key, value, now);
    }
    seen.facts.addresses.sort();
    seen.facts.addresses.dedup();
    seen.facts.listening_ports.sort_unstable();
    seen.facts.listening_ports.dedup();
    seen
}

impl Sighting {
    fn take(&mut self, key: &str, value: &str, now: i64) -> Option<()> {
        let facts = &mut self.facts;
        match key {
            "time" => facts.clock_offset_seconds = value.parse::<i64>().ok()?.saturating_sub(now),
            "hostname" => facts.hostname = value.into(),
            "machine-id" => facts.machine_id = value.into(),
            "uname" => {
                let (kernel, machine) = value.split_once(' ')?;
                facts.kernel = kernel.into();
                facts.machine = machine.into();
                facts.arch = match machine {
                    "x86_64" => "amd64",
                    "aarch64" => "arm64",
                    other => other,
                }
                .into();
            }
            "os" => {
                let (name, quoted) = value.split_once('=').filter(|_| !value.starts_with('#'))?;
                facts
                    .os_release
                    .insert(name.into(), shlex::split(quoted.trim())?.join(" "));
            }
            "cpus" => facts.cpus = value.parse().ok()?,
            "memory" => facts.memory_bytes = value.parse::<u64>().ok()?.saturating_mul(1024),
            "disk" => {
                let (blocks, size) = value.split_once(' ')?;
                facts.free_disk_bytes = blocks
                    .parse::<u64>()
                    .ok()?
                    .saturating_mul(size.parse().ok()?);
            }
            "cgroup2" => facts.cgroup_version = 2,
            "default-route" => facts.has_default_route = true,
            "selinux" => facts.selinux = true,
            "systemd" => self.has_systemd = true,
            "ipv4" => facts
                .addresses
                .push(value.parse::<Ipv4Addr>().ok()?.to_string()),
            "ipv6" => facts
                .addresses
                .push(Ipv6Addr::from(u128::from_str_radix(value, 16).ok()?).to_string()),
            "port" => facts
                .listening_ports
                .push(u16::from_str_radix(value, 16).ok()?),
            "cached" => drop(self.cached.insert(value.into())),
            _ => {}
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn facts_are_read_in_the_units_that_plugins_expect() {
        let text = "time 940\nuname 6.1.0-9 aarch64\nos ID=rocky\nos ID_LIKE=\"rhel fedora\"\nos # A=b\n\
                    memory 2048\ndisk 10 4096\ncgroup2\nsystemd\nipv4 10.0.0.2\nipv4 10.0.0.2\n\
                    ipv6 fd000000000000000000000000000002\nport 192B\nport 0016\n";
        let Sighting {
            facts, has_systemd, ..
        } = parse(text, 1000);
        assert!(has_systemd);
        assert_eq!(
            (facts.arch.as_str(), facts.kernel.as_str()),
            ("arm64", "6.1.0-9")
        );
        assert_eq!(
            facts.os_release.values().collect::<Vec<_>>(),
            ["rocky", "rhel fedora"]
        );
        assert_eq!(
            (facts.memory_bytes, facts.free_disk_bytes),
            (2 << 20, 40960)
        );
        assert_eq!((facts.clock_offset_seconds, facts.cgroup_version), (-60, 2));
        assert_eq!(facts.addresses, ["10.0.0.2", "fd00::2"]);
        assert_eq!(facts.listening_ports, [22, 6443]);
    }

    #[test]
    fn the_script_finds_an_address_and_a_port_of_this_machine() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut script = std::process::Command::new("sh");
        let printed = script.args(["-c", crate::script::FACTS, "sh", "/nowhere"]);
        let printed = String::from_utf8(printed.output().unwrap().stdout).unwrap();
        let facts = parse(&printed, 0).facts;
        let port = listener.local_addr().unwrap().port();
        assert!(facts.listening_ports.contains(&port), "{printed}");
        assert!(facts.addresses.contains(&"127.0.0.1".into()), "{printed}");
        assert!(facts.cpus > 0 && !facts.kernel.is_empty(), "{printed}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_garbled_line_does_not_spoil_the_next(
            noise in "(time|uname|os|memory|disk|ipv6|port) (-?[0-9]{1,22} ?){0,2}[^\n]{0,8}",
        ) {
            prop_assert_eq!(parse(&format!("{noise}\ncpus 4\n"), i64::MAX).facts.cpus, 4);
        }
    }
}
