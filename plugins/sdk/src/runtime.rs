//! What every runtime plugin does, whatever the runtime.

use keyway_model::{ContainerManager, Registry};

use crate::{Artifact, Changes, Context, Download, Machine, Problem, Result, UnitFile, json};

/// The paths that [`install_crictl`] writes.
pub const CRICTL_PATHS: [&str; 2] = ["/usr/local/bin/crictl", "/etc/crictl.yaml"];
/// KubeKey's mirror for the zone `cn`.
pub const CN_MIRROR: &str = "kubernetes-release.pek3b.qingstor.com";
/// Where [`place_image_archives`] puts them.
pub const IMAGE_FOLDER: &str = "/var/lib/keyway-images";
const NEWEST_CRICTL_MINOR: u32 = 37;

/// crictl, by default of the same minor version as Kubernetes. It comes from github.com.
pub fn crictl<S>(cx: &Context<S>) -> Result<Artifact> {
    let default = format!("1.{}.0", cx.kubernetes()?.minor.min(NEWEST_CRICTL_MINOR));
    let field = cx.request.container_manager.crictl_version.as_deref();
    let tag = cx.version("crictl", field, &default)?.tag();
    let path = format!(
        "cri-tools/releases/download/{tag}/crictl-{tag}-linux-{}.tar.gz",
        cx.facts.arch
    );
    Ok(Download::new(
        "crictl",
        tag,
        format!("https://github.com/kubernetes-sigs/{path}"),
    )
    .zone("cn", format!("https://{CN_MIRROR}/{path}"))
    .checksum_file("{file}.sha256")
    .archive(&["crictl"])
    .build())
}

/// Places crictl and points it at the runtime. An adopted node keeps the one that it came with,
/// until another version than that in `previous` is asked for.
pub fn install_crictl<S>(
    cx: &Context<S>,
    previous: Option<&Context<S>>,
    out: &mut Changes,
    socket: &str,
) {
    let [program, _] = CRICTL_PATHS;
    let asked_anew = names_anew(cx, previous, "crictl", |manager| &manager.crictl_version);
    if cx.is_reconfiguring() || (cx.progress.adopted && !cx.manages(program) && !asked_anew) {
        return;
    }
    out.install_programs("crictl", &["crictl"], "/usr/local/bin");
    let config = json!({ "runtime-endpoint": socket, "image-endpoint": socket, "timeout": 10 });
    out.write("/etc/crictl.yaml", format!("{config:#}\n"));
}

/// Whether the operator names a version of a component, and another than in `previous`.
pub fn names_anew<S>(
    cx: &Context<S>,
    previous: Option<&Context<S>>,
    id: &str,
    field: fn(&ContainerManager) -> &Option<String>,
) -> bool {
    let named = |cx: &Context<S>| {
        let named = cx.named_version(id, field(&cx.request.container_manager).as_deref());
        named.map(|version| version.trim_start_matches('v').to_owned())
    };
    named(cx).is_some_and(|version| previous.and_then(named) != Some(version))
}

/// Whether the runtime of an adopted node is as it was found, and no setting asks for a change.
/// Needs the secret `registry`.
pub fn stays_as_adopted<S>(
    cx: &Context<S>,
    previous: &Context<S>,
    machine: &dyn Machine,
) -> Result<bool> {
    // Nothing tells what a secret was before, so any secret counts as a change.
    let secret = machine.registry_secret()?;
    Ok(cx.progress.adopted
        && cx.own_files.is_empty()
        && cx.image_archives.is_empty()
        && cx.request.registry == previous.request.registry
        && cx.request.container_manager == previous.request.container_manager
        && cx.request.proxy.is_none()
        && secret.username.or(secret.certificate).is_none())
}

/// Refuses a request for any CRI socket but `socket`, the only one at which kubeadm looks for
/// this runtime.
pub fn require_socket<S>(cx: &Context<S>, socket: &str) -> Result<()> {
    let path = |address: &str| {
        address
            .trim_start_matches("unix://")
            .replacen("/var/run/", "/run/", 1)
    };
    match cx.request.container_manager.cri_socket.as_deref() {
        Some(asked) if !asked.is_empty() && path(asked) != path(socket) => Err(Problem::new(
            format!("this runtime listens at {socket}, not at {asked}"),
            "remove containerManager.criSocket",
        )),
        _ => Ok(()),
    }
}

/// The settings of a service that runs containers, which must outlive it.
pub fn container_service(
    description: &'static str,
    program: &'static str,
    environment: &[(&'static str, &str)],
) -> UnitFile {
    let unit = UnitFile::new("Unit")
        .set("Description", description)
        .set("After", "network.target local-fs.target dbus.service")
        .set("StartLimitIntervalSec", "0")
        .section("Service")
        .set("Type", "notify")
        .exec("ExecStart", program, &[])
        .set("Restart", "always")
        .set("RestartSec", "2")
        .set("Delegate", "yes")
        .set("KillMode", "process")
        .set("LimitNOFILE", "1048576")
        .set("LimitNPROC", "infinity")
        .set("LimitCORE", "infinity")
        .set("TasksMax", "infinity")
        .set("OOMScoreAdjust", "-999");
    environment
        .iter()
        .fold(unit, |unit, (name, value)| unit.environment(name, value))
        .wanted_at_boot()
}

/// Gives a service the request's proxy. Needs the secret `proxy`, and `drop_ins` to write.
pub fn configure_proxy<S>(
    cx: &Context<S>,
    machine: &dyn Machine,
    out: &mut Changes,
    drop_ins: &str,
    environment_file: &'static str,
) -> Result<()> {
    let drop_in = format!("{drop_ins}/keyway-proxy.conf");
    let Some(proxy) = &cx.request.proxy else {
        for path in [&drop_in, environment_file] {
            if cx.manages(path) {
                out.remove(path);
            }
        }
        return Ok(());
    };
    let secret = machine.proxy_secret()?;
    let variables = [
        ("HTTP_PROXY", secret.http_proxy),
        ("HTTPS_PROXY", secret.https_proxy),
        ("NO_PROXY", Some(proxy.no_proxy.join(","))),
    ];
    let mut content = String::new();
    for (name, value) in variables {
        let Some(value) = value else { continue };
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
        content.push_str(&format!("{name}=\"{escaped}\"\n"));
    }
    // Any user can read a unit's Environment= through systemctl, but not this file.
    out.write_secret(environment_file, content);
    out.write_unit(
        &drop_in,
        &UnitFile::new("Service").set("EnvironmentFile", environment_file),
    );
    Ok(())
}

/// Places the request's image archives below [`IMAGE_FOLDER`], and returns their paths.
pub fn place_image_archives<S>(cx: &Context<S>, out: &mut Changes) -> Vec<String> {
    let place = |id: &String| {
        let path = format!("{IMAGE_FOLDER}/{}.tar", id.replace('/', "_"));
        out.install(id, &path, 0o600);
        path
    };
    cx.image_archives.iter().map(place).collect()
}

/// The login for the private registry.
pub struct Login<'a> {
    /// The registry, as in [`RegistryAddress::host`].
    pub host: &'a str,
    pub username: String,
    pub password: Option<String>,
}

/// `None` unless there is a private registry with a user name. Needs the secret `registry`.
pub fn login<'a>(registry: &'a Registry, machine: &dyn Machine) -> Result<Option<Login<'a>>> {
    let Some(RegistryAddress { host, .. }) = RegistryAddress::private(registry)? else {
        return Ok(None);
    };
    let secret = machine.registry_secret()?;
    let username = secret.username.filter(|name| !name.is_empty());
    Ok(username.map(|username| Login {
        host,
        username,
        password: secret.password,
    }))
}

/// The paths that [`write_certificates`] has written.
#[derive(Debug, Default)]
pub struct Certificates {
    pub ca: Option<String>,
    /// The certificate, then its key.
    pub client: Option<[String; 2]>,
}

/// Writes the private registry's CA and client certificate into a folder, under the names that
/// runtimes look for. Needs the secret `registry`.
pub fn write_certificates(
    registry: &Registry,
    machine: &dyn Machine,
    out: &mut Changes,
    folder: &str,
) -> Result<Certificates> {
    let [ca, certificate, key] =
        ["ca.crt", "client.cert", "client.key"].map(|name| format!("{folder}/{name}"));
    let mut written = Certificates::default();
    if let Some(pem) = &registry.ca {
        out.write(&ca, pem.as_str());
        written.ca = Some(ca);
    }
    let secret = machine.registry_secret()?;
    if let (Some(certificate_pem), Some(key_pem)) = (secret.certificate, secret.key) {
        out.write_secret(&certificate, certificate_pem);
        out.write_secret(&key, key_pem);
        written.client = Some([certificate, key]);
    }
    Ok(written)
}

/// A registry or mirror, as the operator wrote it, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegistryAddress<'a> {
    pub scheme: Option<&'a str>,
    /// With its port, if it has one. Safe as a file name.
    pub host: &'a str,
    /// Without the slashes around it.
    pub path: &'a str,
}

impl<'a> RegistryAddress<'a> {
    /// Reads `[http[s]://]host[:port][/path]`.
    pub fn parse(text: &'a str) -> Result<Self> {
        let (scheme, rest) = text
            .split_once("://")
            .map_or((None, text), |(s, rest)| (Some(s), rest));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let valid = matches!(scheme, None | Some("http" | "https"))
            && host.starts_with(|c: char| c.is_ascii_alphanumeric() || "[_".contains(c))
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        if valid {
            return Ok(Self {
                scheme,
                host,
                path: path.trim_matches('/'),
            });
        }
        // What stands before an @ is a login.
        let shown = text.rsplit('@').next().unwrap_or_default();
        Err(Problem::new(
            format!("the registry address \"{shown}\" is invalid"),
            "write it as host[:port][/path], with no login",
        ))
    }

    /// The request's private registry, if it has one.
    pub fn private(registry: &'a Registry) -> Result<Option<Self>> {
        let named = registry
            .private_registry
            .as_deref()
            .filter(|name| !name.is_empty());
        named.map(Self::parse).transpose()
    }

    /// As a URL, by default with `https`.
    pub fn url(&self) -> String {
        let url = format!(
            "{}://{}/{}",
            self.scheme.unwrap_or("https"),
            self.host,
            self.path
        );
        url.trim_end_matches('/').to_owned()
    }
}
