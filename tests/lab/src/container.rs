//! The OCI runtime configuration that makes a container act as a machine.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cache::cache_dir;
use crate::site::Site;

/// Folders kept outside the host's overlay, since an overlay cannot lie on another.
pub(crate) const BOUND_FOLDERS: [&str; 2] = ["var/lib/containerd", "var/lib/kubelet"];

/// Where a host sees the lab's parts, to run one without a copy of its own.
pub(crate) const PARTS: &str = "/media/lab-parts";

/// All capabilities, in the order of their bits.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID \
    SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER \
    SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE \
    SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN \
    SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE";

/// With these, a host could change the kernel that it shares with the real machine.
const WITHHELD: [&str; 3] = ["SYS_BOOT", "SYS_MODULE", "SYS_TIME"];

fn capabilities() -> Result<Vec<String>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let ours = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let ours = u64::from_str_radix(ours.context("cannot read our capabilities")?.trim(), 16)?;
    Ok(CAPABILITIES
        .split_whitespace()
        .enumerate()
        .filter(|(bit, name)| ours >> bit & 1 == 1 && !WITHHELD.contains(name))
        .map(|(_, name)| format!("CAP_{name}"))
        .collect())
}

fn mount(kind: &str, destination: &str, options: &[&str]) -> Value {
    json!({"type": kind, "source": kind, "destination": destination, "options": options})
}

fn bind(source: &Path, destination: &str, access: &str) -> Value {
    json!({"type": "bind", "source": source, "destination": destination, "options": ["bind", access]})
}

/// The `config.json` of the host whose folder is `dir`.
pub(crate) fn configuration(site: &Site, name: &str, dir: &Path) -> Result<Value> {
    let mut mounts = vec![
        mount("proc", "/proc", &[]),
        mount("sysfs", "/sys", &["ro"]),
        mount("cgroup", "/sys/fs/cgroup", &["rw"]),
        mount("tmpfs", "/dev", &["mode=755"]),
        mount(
            "devpts",
            "/dev/pts",
            &["newinstance", "ptmxmode=0666", "mode=0620", "gid=5"],
        ),
        mount("tmpfs", "/dev/shm", &["mode=1777"]),
        mount("tmpfs", "/run", &["mode=755"]),
        bind(Path::new("/dev/kmsg"), "/dev/kmsg", "rw"),
        bind(&site.script("init.sh"), "/run/lab-init.sh", "ro"),
        bind(&cache_dir()?.join("parts"), PARTS, "ro"),
    ];
    for folder in BOUND_FOLDERS {
        mounts.push(bind(
            &dir.join("bound").join(folder),
            &format!("/{folder}"),
            "rw",
        ));
    }
    let capabilities = capabilities()?;
    let namespaces =
        ["pid", "ipc", "uts", "mount", "cgroup", "network"].map(|kind| json!({"type": kind}));
    Ok(json!({
        "ociVersion": "1.0.2",
        "hostname": name,
        "root": {"path": "root"},
        "mounts": mounts,
        "process": {
            "args": ["/bin/sh", "/run/lab-init.sh"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "env": ["container=keyway-lab", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "linux": {
            "cgroupsPath": site.cgroup(name),
            "namespaces": namespaces,
            "resources": {"devices": [{"allow": true, "access": "rwm"}]},
            // Swap has no namespace, and no capability of its own. The flag keeps hosts at full speed.
            "seccomp": {
                "defaultAction": "SCMP_ACT_ALLOW",
                "flags": ["SECCOMP_FILTER_FLAG_SPEC_ALLOW"],
                "syscalls": [{"names": ["swapon", "swapoff"], "action": "SCMP_ACT_ERRNO"}],
            },
        },
    }))
}
