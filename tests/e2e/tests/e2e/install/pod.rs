//! A provider's Pod, seen through the API server.

use anyhow::{Context, Result, ensure};
use keyway_lab::{Host, Kubectl, wait_for};
use serde_json::Value;

use super::TIMEOUT;

pub struct Pod<'a> {
    cluster: &'a Kubectl,
    namespace: String,
    name: String,
}

impl<'a> Pod<'a> {
    /// The infrastructure provider's.
    pub fn find(cluster: &'a Kubectl) -> Result<Self> {
        Self::of(cluster, "keyway")
    }

    /// The one Pod of a Deployment that is not being deleted.
    pub fn of(cluster: &'a Kubectl, deployment: &str) -> Result<Self> {
        let namespace = format!("{deployment}-system");
        let pods = cluster.list(&format!("pods --namespace={namespace}"))?;
        let mut all = pods.iter().map(|pod| &pod["metadata"]);
        let live = all.find(|metadata| metadata["deletionTimestamp"].is_null());
        let name = live.and_then(|metadata| metadata["name"].as_str());
        Ok(Self {
            cluster,
            name: name.context("there is no Pod")?.into(),
            namespace,
        })
    }

    fn kubectl(&self, verb: &str, arguments: &[&str]) -> Result<String> {
        let pod = format!("pod/{}", self.name);
        let start = [verb, &pod, "--namespace", &self.namespace];
        self.cluster.kubectl(&[&start, arguments].concat())
    }

    fn fetch(&self, port: u16, path: &str) -> Result<String> {
        let (namespace, name) = (&self.namespace, &self.name);
        let raw = format!("--raw=/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy{path}");
        self.cluster.kubectl(&["get", &raw])
    }

    /// Its log, which must be JSON and tell of no right that it lacks.
    pub fn log(&self) -> Result<Vec<Value>> {
        let log = self.kubectl("logs", &[])?;
        ensure!(!log.to_lowercase().contains("forbidden"), "{log}");
        let parse = |line| serde_json::from_str(line).with_context(|| format!("not JSON: {line}"));
        log.lines().map(parse).collect()
    }

    pub fn wait_until_working(&self) -> Result<()> {
        wait_for(&format!("{} to lead", self.name), TIMEOUT, || {
            let answer = self.fetch(9440, "/readyz")?;
            ensure!(answer == "working", "it is {answer}");
            Ok(())
        })?;
        self.log().map(drop)
    }

    /// Asks the node's kernel, not the manifest.
    pub fn assert_confined(&self, node: &Host) -> Result<()> {
        let process = node.sh("cd /proc/$(pgrep -f '^/manager controller --leader-elect')
             grep -E '^(Uid|CapBnd|NoNewPrivs|Seccomp):' status
             grep -E '^[^ ]+ / ' mounts")?;
        for wanted in [
            "Uid:\t65532",
            "CapBnd:\t0000000000000000",
            "NoNewPrivs:\t1",
            "Seccomp:\t2",
            " / overlay ro,",
        ] {
            ensure!(process.contains(wanted), "{wanted} is not in\n{process}");
        }
        let namespace = self.cluster.get(&format!("namespace/{}", self.namespace))?;
        let labels = &namespace["metadata"]["labels"];
        assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");
        Ok(())
    }

    pub fn assert_reports_its_work(&self) -> Result<()> {
        assert_eq!(self.fetch(9440, "/healthz")?, "ok");
        self.wait_until_working()?;
        let is_of_the_job = |line: &Value| line["span"]["host"] == "default/a";
        assert!(self.log()?.iter().any(is_of_the_job));

        let metrics = self.fetch(8080, "/metrics")?;
        for series in [
            "leader",
            "reconcile_duration_seconds_count",
            r#"jobs_total{purpose="provision",result="succeeded"}"#,
            r#"step_duration_seconds_count{step="runtime",plugin="containerd"}"#,
            r#"step_duration_seconds_sum{step="bootstrap",plugin=""}"#,
            "ssh_connection_attempts_total",
            "ssh_round_trips_total",
            "ssh_sent_bytes_total",
            r#"plugin_requests_total{plugin="kubernetes",verdict="allowed"}"#,
            "cache_misses_total",
            "cache_downloaded_bytes_total",
            "cache_size_bytes",
            r#"hosts{host_namespace="default",phase="Provisioned"}"#,
        ] {
            let start = format!("keyway_{series} ");
            let value = metrics.lines().find_map(|line| line.strip_prefix(&start));
            let is_counted = value.is_some_and(|value| value.parse::<f64>().unwrap() > 0.0);
            ensure!(is_counted, "{series} is not above 0 in\n{metrics}");
        }
        Ok(())
    }

    /// Deletes it. A finalizer keeps its last status in sight.
    pub fn assert_ends_cleanly(&self) -> Result<()> {
        let hold = r#"{"metadata":{"finalizers":["example.com/look"]}}"#;
        self.kubectl("patch", &["--patch", hold])?;
        self.kubectl("delete", &["--wait=false"])?;
        let end =
            |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["terminated"].clone();
        let what = format!("pod/{} --namespace={}", self.name, self.namespace);
        let ended = self
            .cluster
            .wait_for(&what, TIMEOUT, |pod| !end(pod).is_null())?;
        assert_eq!(end(&ended)["exitCode"], 0, "{ended:#}");
        Ok(())
    }
}
