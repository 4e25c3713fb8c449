//! What plugins tell each other.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The exports that the built-in plugins share. A plugin sets the fields that are its to say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Exports {
    /// From the runtime: its CRI endpoint, as a `unix://` address.
    pub cri_socket: Option<String>,
    /// From the runtime: the systemd unit that serves the CRI endpoint.
    pub runtime_unit: Option<String>,
    /// From the runtime: the kubelet feature gates that it needs.
    pub kubelet_feature_gates: BTreeMap<String, bool>,
    /// From the distribution: `systemd` or `cgroupfs`.
    pub cgroup_driver: Option<String>,
    /// From the distribution: the image of pod sandboxes.
    pub pause_image: Option<String>,
    /// From the distribution: the images that it will ask the runtime for.
    pub images: Vec<String>,
    /// From any plugin: packages for the repository plugin to install.
    pub packages: Vec<Package>,
    /// From any plugin: ports that other machines must reach.
    pub ports: Vec<Port>,
}

impl Exports {
    /// The form that a `Resolution` carries.
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    /// Whether the runtime is to let systemd manage cgroups.
    pub fn systemd_cgroups(&self) -> bool {
        self.cgroup_driver.as_deref() != Some("cgroupfs")
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.cri_socket = self.cri_socket.take().or(other.cri_socket);
        self.runtime_unit = self.runtime_unit.take().or(other.runtime_unit);
        self.cgroup_driver = self.cgroup_driver.take().or(other.cgroup_driver);
        self.pause_image = self.pause_image.take().or(other.pause_image);
        self.kubelet_feature_gates
            .extend(other.kubelet_feature_gates);
        self.images.extend(other.images);
        self.packages.extend(other.packages);
        self.ports.extend(other.ports);
    }
}

/// A package, by its name in each format (`deb`, `rpm`) that has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Package(pub BTreeMap<String, String>);

impl Package {
    /// A package with the same name in `deb` and `rpm`.
    pub fn named(name: &str) -> Self {
        Self::default().with("deb", name).with("rpm", name)
    }

    /// Sets the name in one format.
    pub fn with(mut self, format: &str, name: &str) -> Self {
        self.0.insert(format.into(), name.into());
        self
    }
}

/// A port, or a range of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub first: u16,
    pub last: u16,
    pub protocol: Protocol,
}

impl Port {
    /// One TCP port.
    pub fn tcp(port: u16) -> Self {
        Self {
            first: port,
            last: port,
            protocol: Protocol::Tcp,
        }
    }

    /// Reads `6443/tcp`, or a range as `30000-32767/udp` or with a colon.
    pub fn parse(text: &str) -> Option<Self> {
        let (range, protocol) = text.split_once('/')?;
        let (first, last) = range.split_once(['-', ':']).unwrap_or((range, range));
        let protocol = match protocol {
            "tcp" => Protocol::Tcp,
            "udp" => Protocol::Udp,
            _ => return None,
        };
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (0 < first && first <= last).then_some(Self {
            first,
            last,
            protocol,
        })
    }

    /// Whether some port lies in both ranges.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.protocol == other.protocol && self.first <= other.last && other.first <= self.last
    }
}

/// As `6443/tcp` or `30000-32767/udp`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.first)?;
        if self.last != self.first {
            write!(f, "-{}", self.last)?;
        }
        write!(f, "/{}", self.protocol.as_str())
    }
}

/// A transport protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    /// `tcp` or `udp`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }
}
