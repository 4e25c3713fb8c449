//! The controller's flags.

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::jiff::SignedDuration;
use keyway_artifacts::LocalFiles;

use crate::probes::ListenAddress;

/// The controller's own namespace, unless it is told another.
pub const DEFAULT_NAMESPACE: &str = "keyway-system";

/// How the controller runs. It finds its cluster through `KUBECONFIG`, or as a Pod does.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Look after this namespace only [default: all]
    #[arg(long, env = "KEYWAY_NAMESPACE")]
    pub namespace: Option<String>,
    /// Look after only the objects labelled cluster.x-k8s.io/watch-filter=VALUE
    #[arg(long, value_name = "VALUE", env = "KEYWAY_WATCH_FILTER")]
    pub watch_filter: Option<String>,
    /// Where plugins for all clusters, and the leader's lease, are kept
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    pub controller_namespace: String,
    /// The only folder that paths in manifests may read [default: none]
    #[arg(long, value_name = "DIR")]
    pub files_dir: Option<PathBuf>,
    /// Run only the built-in plugins and those with this digest; may be repeated
    #[arg(long = "allowed-plugin-digest", value_name = "SHA256", value_parser = digest)]
    #[arg(env = "KEYWAY_ALLOWED_PLUGIN_DIGESTS", value_delimiter = ',')]
    pub allowed_plugin_digests: Vec<String>,
    /// How long a deletion tries to reset a host before it marks the host dirty and goes on
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    #[arg(env = "KEYWAY_RESET_TIMEOUT")]
    pub reset_timeout: Duration,
    /// Work only while holding a lease, so that several replicas may run
    #[arg(long)]
    pub leader_elect: bool,
    /// Serve /healthz and /readyz here, such as :9440 [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    pub health_addr: Option<ListenAddress>,
    /// Serve /metrics here, such as :8080 [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_addr: Option<ListenAddress>,
    #[command(flatten)]
    pub updates: crate::update::Options,
}

impl Options {
    /// The files that manifests may name.
    pub fn files(&self) -> LocalFiles {
        self.files_dir
            .clone()
            .map_or(LocalFiles::Nowhere, LocalFiles::Below)
    }

    /// With empty values, which Cluster API uses for "all", as absent ones.
    pub(crate) fn normalised(mut self) -> Self {
        self.namespace.take_if(|namespace| namespace.is_empty());
        self.watch_filter.take_if(|filter| filter.is_empty());
        self
    }
}

fn digest(text: &str) -> Result<String, &'static str> {
    let hex = text.trim_prefix("sha256:");
    let valid = hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid
        .then(|| format!("sha256:{}", hex.to_ascii_lowercase()))
        .ok_or("give the 64 hexadecimal digits that `keyway plugin inspect` shows")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|duration| Duration::try_from(duration).ok());
    duration
        .filter(|duration| *duration <= YEAR)
        .ok_or("give a time of up to a year, such as 90s, 10m or 1h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_means_the_same_in_each_spelling() {
        let wanted = Ok(format!("sha256:{}", "ab".repeat(32)));
        assert_eq!(digest(&"AB".repeat(32)), wanted);
        assert_eq!(digest(&format!("sha256:{}", "ab".repeat(32))), wanted);
        assert!(digest("sha256:ab").is_err());
    }

    #[test]
    fn a_duration_needs_a_unit_and_is_bounded() {
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        assert!(
            ["10", "-1s", "99999999h"]
                .iter()
                .all(|text| duration(text).is_err())
        );
    }
}
