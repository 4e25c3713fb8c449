//! firewalld's zones.

use keyway_sdk::{Changes, Command, Machine, Port, Result};

use crate::firewall::{Place, Rules, all_ports};

pub const DEFAULT_ZONE: &str = "firewall-cmd --get-default-zone";
pub const ZONES: &str = "/etc/firewalld/zones";
pub const SHIPPED_ZONES: &str = "/usr/lib/firewalld/zones";

/// The services that firewalld ships for Kubernetes.
const SERVICES: [(&str, &str); 8] = [
    ("etcd-client", "2379/tcp"),
    ("etcd-server", "2380/tcp"),
    ("kube-api", "6443/tcp"),
    ("kube-apiserver", "6443/tcp"),
    ("kube-control-plane", "2379-2380/tcp 6443/tcp"),
    ("kube-worker", "10250/tcp"),
    ("kubelet", "10250/tcp"),
    ("kubelet-worker", "10250/tcp"),
];

/// The zone that judges traffic from the other nodes.
pub struct Firewalld {
    zone: String,
    allowed: Vec<Port>,
    /// Source ranges that some zone has. firewalld lets no second zone have them.
    bound_sources: Vec<String>,
}

/// One zone of `--list-all-zones`.
struct Zone<'a> {
    name: &'a str,
    lines: Vec<&'a str>,
}

impl<'a> Zone<'a> {
    fn words(&self, key: &str) -> impl Iterator<Item = &'a str> {
        let value = self.lines.iter().find_map(|line| line.strip_prefix(key));
        value.unwrap_or_default().split_whitespace()
    }

    fn allowed(&self) -> Vec<Port> {
        if self.words("target:").any(|target| target == "ACCEPT") {
            return all_ports();
        }
        let services = SERVICES
            .iter()
            .filter(|(name, _)| self.words("services:").any(|own| own == *name));
        let ports = self
            .words("ports:")
            .chain(services.flat_map(|(_, ports)| ports.split(' ')));
        ports
            .filter_map(Port::parse)
            .chain(self.lines.iter().filter_map(|line| rich_rule(line)))
            .collect()
    }
}

fn rich_rule(line: &str) -> Option<Port> {
    let value = |key| line.split_once(key)?.1.split('"').next();
    let accepts = line.starts_with("rule ") && line.split(' ').any(|word| word == "accept");
    accepts.then(|| {
        Port::parse(&format!(
            "{}/{}",
            value(" port port=\"")?,
            value(" protocol=\"")?
        ))
    })?
}

fn zones(listing: &str) -> Vec<Zone<'_>> {
    let mut zones: Vec<Zone> = Vec::new();
    for line in listing.lines() {
        match (line.split([' ', '\t']).next(), zones.last_mut()) {
            (Some(name), _) if !name.is_empty() => zones.push(Zone {
                name,
                lines: Vec::new(),
            }),
            (_, Some(zone)) => zone.lines.push(line.trim()),
            _ => {}
        }
    }
    zones
}

impl Firewalld {
    /// Reads `--list-all-zones`. firewall-cmd is slow to start, so it is asked for the default
    /// zone only where no other has the node. `None` if firewalld has stopped since.
    pub fn find(listing: &str, place: &Place, machine: &dyn Machine) -> Result<Option<Self>> {
        let zones = zones(listing);
        let has_source = |zone: &&Zone| zone.words("sources:").any(|range| place.within(range));
        let has_interface = |zone: &&Zone| {
            zone.words("interfaces:")
                .any(|name| name == place.interface)
        };
        let bound = (zones.iter().find(has_source)).or_else(|| zones.iter().find(has_interface));
        let name = match bound {
            Some(zone) => Some(zone.name.to_owned()),
            None => {
                let [default] = machine.query([Command::new(DEFAULT_ZONE)])?;
                default.text().map(Into::into)
            }
        };
        Ok(name.map(|name| {
            let zone = zones.iter().find(|zone| zone.name == name);
            let sources = zones.iter().flat_map(|zone| zone.words("sources:"));
            Self {
                zone: name,
                allowed: zone.map(Zone::allowed).unwrap_or_default(),
                bound_sources: sources.map(Into::into).collect(),
            }
        }))
    }
}

impl Rules for Firewalld {
    fn name(&self) -> &'static str {
        "firewalld"
    }

    fn allowed(&self) -> &[Port] {
        &self.allowed
    }

    fn open(
        &self,
        ports: &[Port],
        pod_ranges: &[String],
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        let port = |port: &Port| {
            let value = port.to_string();
            let range = value.split('/').next().unwrap_or_default();
            let element = format!(
                "<port port=\"{range}\" protocol=\"{}\"/>",
                port.protocol.as_str()
            );
            Addition {
                option: format!("port={value}"),
                element,
            }
        };
        add(
            &self.zone,
            &ports.iter().map(port).collect::<Vec<_>>(),
            machine,
            out,
        )?;

        let source = |range: &String| {
            let text = range
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('"', "&quot;");
            Addition {
                option: format!("source={range}"),
                element: format!("<source address=\"{text}\"/>"),
            }
        };
        let unbound = pod_ranges
            .iter()
            .filter(|range| !self.bound_sources.contains(range));
        add(
            "trusted",
            &unbound.map(source).collect::<Vec<_>>(),
            machine,
            out,
        )
    }
}

/// A rule, as the end of an option of firewall-cmd and as a line of a zone's file.
struct Addition {
    option: String,
    element: String,
}

/// Changes the running and the stored rules one by one, as a reload would drop others' rules.
fn add(zone: &str, additions: &[Addition], machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if additions.is_empty() {
        return Ok(());
    }
    let run = |program, out: &mut Changes| {
        let command = |verb| {
            Command::new(program).arg(zone).args(
                additions
                    .iter()
                    .map(|new| format!("--{verb}-{}", new.option)),
            )
        };
        out.run_with_undo(
            &command("add").to_string(),
            command("add"),
            command("remove"),
        );
    };
    run("firewall-cmd --zone", out);

    let path = format!("{ZONES}/{zone}.xml");
    let [stored, shipped] = machine.read([&path, &format!("{SHIPPED_ZONES}/{zone}.xml")])?;
    match (
        stored,
        shipped
            .as_deref()
            .and_then(|text| text.rsplit_once("</zone>")),
    ) {
        // Reset removes a file that we wrote, unless the user has added rules to it since.
        (None, Some((start, end))) => {
            let lines: String = additions
                .iter()
                .map(|new| format!("  {}\n", new.element))
                .collect();
            out.write(&path, format!("{start}{lines}</zone>{end}"));
        }
        _ => {
            out.reserve(&[&format!("{path}.old")]);
            run("firewall-cmd --permanent --zone", out);
        }
    }
    Ok(())
}
