//! The real programs that a lab is made of, and where each comes from.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::cache::Recipe;
use crate::wait::in_parallel;

/// The Kubernetes version that the mirror and the registry start with.
pub const KUBERNETES: &str = "1.34.3";
/// The release before [`KUBERNETES`], for upgrades.
pub const KUBERNETES_PREVIOUS: &str = "1.33.4";
/// The containerd version that the mirror starts with.
pub const CONTAINERD: &str = "2.2.10";
/// The containerd of Debian 13.
pub const CONTAINERD_1_7: &str = "1.7.24";
/// The containerd of Debian 12.
pub const CONTAINERD_1_6: &str = "1.6.20";
/// The runc on the mirror, which is Debian 12's.
pub const RUNC: &str = "1.1.5";
/// The CNI plugins on the mirror.
pub const CNI_PLUGINS: &str = "1.3.0";
/// The crictl on the mirror.
pub const CRICTL: &str = "1.34.0";
/// The Cluster API of the management plane.
pub const CLUSTER_API: &str = "1.14.2";

/// The packages of the mirror's apt repository, which hosts start without.
pub const REPOSITORY_PACKAGES: [&str; 4] = ["conntrack", "ethtool", "ipset", "socat"];

const ETCD: &str = "3.6.17";
const COREDNS: &str = "1.13.2";
const SEAWEEDFS: &str = "4.18";
const HOST_RUNC: &str = "1.4.1";
pub(crate) const SUITE: &str = "bookworm";

fn conda(name: &str, packages: &[String]) -> Result<PathBuf> {
    Recipe::new(name, include_str!("../recipes/conda.sh"))
        .args(packages)
        .get()
}

fn extract(name: &str, suite: &str, packages: &[&str]) -> Result<PathBuf> {
    Recipe::new(name, include_str!("../recipes/extract.sh"))
        .args([suite])
        .args(packages)
        .get()
}

fn go(
    name: &str,
    module: &str,
    version: &str,
    linker_flags: &str,
    programs: &[String],
) -> Result<PathBuf> {
    Recipe::new(name, include_str!("../recipes/go.sh"))
        .args([module, &format!("v{version}"), linker_flags])
        .args(programs)
        .get()
}

/// The root file system under every host.
pub(crate) fn root() -> Result<PathBuf> {
    Recipe::new("root", include_str!("../recipes/root.sh"))
        .args([SUITE])
        .get()
}

/// A folder with these Debian packages and all that they need beyond the root.
pub(crate) fn debs(packages: &[&str]) -> Result<PathBuf> {
    let mut packages = packages.to_vec();
    packages.sort_unstable();
    packages.dedup();
    Recipe::new("debs", include_str!("../recipes/debs.sh"))
        .args([root()?])
        .args(packages)
        .get()
}

/// An overlay layer that adds these Debian packages to the root.
pub(crate) fn layer(packages: &[&str]) -> Result<PathBuf> {
    Recipe::new("layer", include_str!("../recipes/layer.sh"))
        .args([root()?, debs(packages)?])
        .get()
}

/// `public.gpg`, and `sign.sh`, which signs for the mirror.
pub(crate) fn signing_key() -> Result<PathBuf> {
    Recipe::new("signing-key", include_str!("../recipes/signing-key.sh")).get()
}

/// The runc that boots hosts.
pub(crate) fn host_runc() -> Result<PathBuf> {
    Ok(conda(
        "runc",
        &[format!("runc={HOST_RUNC}"), "libseccomp=2.6".into()],
    )?
    .join("bin/runc"))
}

/// The S3 server.
pub(crate) fn seaweedfs() -> Result<PathBuf> {
    Ok(conda("seaweedfs", &[format!("seaweedfs={SEAWEEDFS}")])?.join("bin/weed"))
}

/// A tree with Debian's busybox, containerd, image registry and runc.
pub fn debian_tools() -> Result<PathBuf> {
    extract(
        "debian-tools",
        SUITE,
        &["busybox-static", "containerd", "docker-registry", "runc"],
    )
}

/// A tree with iptables and its libraries.
pub(crate) fn iptables() -> Result<PathBuf> {
    extract("iptables", SUITE, &["iptables"])
}

/// The folder with kubeadm, kubectl, kubelet and the servers of a version such as `1.34.3`.
pub fn kubernetes(version: &str) -> Result<PathBuf> {
    let packages = ["server", "node", "client"].map(|role| format!("kubernetes-{role}={version}"));
    Ok(conda(&format!("kubernetes-{version}"), &packages)?.join("bin"))
}

/// The folder with the CNI plugins.
pub fn cni_plugins() -> Result<PathBuf> {
    Ok(conda("cni-plugins", &[format!("cni-plugins={CNI_PLUGINS}")])?.join("lib/cni"))
}

/// The folder with containerd, its shim and ctr.
pub fn containerd(version: &str) -> Result<PathBuf> {
    let module = "github.com/containerd/containerd/v2";
    match version {
        CONTAINERD_1_6 => Ok(debian_tools()?.join("usr/bin")),
        CONTAINERD_1_7 => Ok(extract("containerd-1.7", "trixie", &["containerd"])?.join("usr/bin")),
        _ if version.starts_with("2.") => {
            let programs = ["containerd", "containerd-shim-runc-v2", "ctr"]
                .map(|name| format!("{name}={module}/cmd/{name}"));
            let flags = format!("-X {module}/version.Version=v{version}");
            Ok(go(
                &format!("containerd-{version}"),
                module,
                version,
                &flags,
                &programs,
            )?
            .join("bin"))
        }
        _ => bail!(
            "the lab has containerd {CONTAINERD_1_6}, {CONTAINERD_1_7} and 2.x, not {version}"
        ),
    }
}

/// The folder with crictl.
pub(crate) fn crictl() -> Result<PathBuf> {
    let module = "sigs.k8s.io/cri-tools";
    let flags = format!("-X {module}/pkg/version.Version=v{CRICTL}");
    Ok(go(
        "crictl",
        module,
        CRICTL,
        &flags,
        &[format!("crictl={module}/cmd/crictl")],
    )?
    .join("bin"))
}

/// The etcd server.
pub fn etcd() -> Result<PathBuf> {
    let module = "go.etcd.io/etcd/server/v3";
    Ok(go("etcd", module, ETCD, "", &[format!("etcd={module}")])?.join("bin/etcd"))
}

/// The CoreDNS server.
pub(crate) fn coredns() -> Result<PathBuf> {
    Ok(go(
        "coredns",
        "github.com/coredns/coredns",
        COREDNS,
        "",
        &["coredns=.".into()],
    )?
    .join("bin/coredns"))
}

/// Cluster API: the managers and clusterctl in `bin`, and each manager's manifests in `config`.
pub(crate) fn cluster_api() -> Result<PathBuf> {
    let module = "sigs.k8s.io/cluster-api";
    let minor = CLUSTER_API.split('.').nth(1).unwrap_or_default();
    let flags = [
        format!("gitVersion=v{CLUSTER_API}"),
        "gitMajor=1".into(),
        format!("gitMinor={minor}"),
    ]
    .map(|value| format!("-X {module}/version.{value}"));
    let programs = [
        ("core", "core"),
        ("bootstrap", "bootstrap/kubeadm"),
        ("controlplane", "controlplane/kubeadm"),
        ("clusterctl", "cmd/clusterctl"),
    ]
    .map(|(name, package)| format!("{name}={module}/{package}"));
    go(
        "cluster-api",
        module,
        CLUSTER_API,
        &flags.join(" "),
        &programs,
    )
}

/// Cluster API's providers as a local repository of clusterctl, and their programs in `images`.
pub(crate) fn cluster_api_providers() -> Result<PathBuf> {
    Recipe::new("providers", include_str!("../recipes/providers.sh"))
        .args([CLUSTER_API])
        .args([
            kubernetes(KUBERNETES)?.join("kubectl"),
            cluster_api()?.join("bin"),
        ])
        .get()
}

fn release(component: &str, version: &str, inputs: &[PathBuf]) -> Result<PathBuf> {
    Recipe::new(
        format!("release-{component}-{version}"),
        include_str!("../recipes/release.sh"),
    )
    .args([component, version])
    .args(inputs)
    .get()
}

/// The mirror's tree for a Kubernetes version.
pub(crate) fn kubernetes_release(version: &str) -> Result<PathBuf> {
    release("kubernetes", version, &[kubernetes(version)?])
}

/// The mirror's tree for a containerd version.
pub(crate) fn containerd_release(version: &str) -> Result<PathBuf> {
    release("containerd", version, &[containerd(version)?])
}

/// The trees that a mirror starts with.
pub(crate) fn default_releases() -> Result<Vec<PathBuf>> {
    let builders: [fn() -> Result<PathBuf>; 6] = [
        || kubernetes_release(KUBERNETES),
        || containerd_release(CONTAINERD),
        || {
            release(
                "runc",
                RUNC,
                &[debian_tools()?.join("usr/sbin"), signing_key()?],
            )
        },
        || release("cni-plugins", CNI_PLUGINS, &[cni_plugins()?]),
        || release("crictl", CRICTL, &[crictl()?]),
        || {
            Recipe::new("repository", include_str!("../recipes/repository.sh"))
                .args([SUITE])
                .args([debs(&REPOSITORY_PACKAGES)?, signing_key()?])
                .get()
        },
    ];
    in_parallel(&builders, |build| build())
}

/// The images that kubeadm asks for, and busybox, in the registry's storage layout.
pub(crate) fn images(version: &str) -> Result<PathBuf> {
    Recipe::new(
        format!("images-{version}"),
        include_str!("../recipes/images.sh"),
    )
    .args([version])
    .args([
        kubernetes(version)?,
        etcd()?,
        coredns()?,
        debian_tools()?.join("bin/busybox"),
        iptables()?,
    ])
    .get()
}

/// Builds all parts but the layers of extra packages, so that no lab has to wait for one.
pub fn prepare() -> Result<()> {
    crate::prerequisites().map_err(anyhow::Error::msg)?;
    let builders: [fn() -> Result<PathBuf>; 8] = [
        host_runc,
        seaweedfs,
        cluster_api_providers,
        || images(KUBERNETES),
        || images(KUBERNETES_PREVIOUS),
        || kubernetes_release(KUBERNETES_PREVIOUS),
        || containerd_release(CONTAINERD_1_7),
        || containerd_release(CONTAINERD_1_6),
    ];
    default_releases()?;
    in_parallel(&builders, |build| build()).map(drop)
}
