//! Prometheus metrics. No label holds a text that a user or a machine chose, namespaces aside.

mod state;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Instant;

use keyway_engine::{Event, Failure, Outcome, Outlook, Step};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::runtime::is_race;

type Labels<const N: usize> = [(&'static str, String); N];

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    reconciles: Histogram,
    reconcile_errors: Counter,
    jobs_running: Family<Labels<1>, Gauge>,
    jobs: Family<Labels<2>, Counter>,
    steps: Family<Labels<2>, Histogram>,
    step_failures: Family<Labels<3>, Counter>,
    connections: Counter,
    round_trips: Counter,
    bytes_sent: Counter,
    plugin_requests: Family<Labels<2>, Counter>,
}

impl Metrics {
    fn new() -> Self {
        Self {
            reconciles: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            reconcile_errors: Counter::default(),
            jobs_running: Family::default(),
            jobs: Family::default(),
            steps: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.125, 2.0, 15))
            }),
            step_failures: Family::default(),
            connections: Counter::default(),
            round_trips: Counter::default(),
            bytes_sent: Counter::default(),
            plugin_requests: Family::default(),
        }
    }

    fn register(&self, registry: &mut Registry) {
        macro_rules! register {
            ($($field:ident: $name:literal, $help:literal;)*) => {
                $(registry.register($name, $help, self.$field.clone());)*
            };
        }
        register! {
            reconciles: "reconcile_duration_seconds", "The time that a reconcile took";
            reconcile_errors: "reconcile_errors", "Reconciles that failed, lost races aside";
            jobs_running: "jobs_running", "Jobs that work on a host or wait for bootstrap data";
            jobs: "jobs", "Jobs that have ended";
            steps: "step_duration_seconds", "The time that a step took to succeed";
            step_failures: "step_failures", "Jobs that failed, by the step that they failed in";
            connections: "ssh_connection_attempts", "Attempts to connect and log in";
            round_trips: "ssh_round_trips", "Round trips of the jobs that succeeded";
            bytes_sent: "ssh_sent_bytes", "Bytes that the jobs that succeeded sent to hosts";
            plugin_requests: "plugin_requests", "Queries and changes that plugins asked for";
        }
    }
}

/// Adds all metrics of the infrastructure provider.
pub(crate) fn register(registry: &mut Registry, cx: std::sync::Arc<Context>) {
    METRICS.register(registry);
    registry.register_collector(Box::new(state::State(cx)));
}

/// Times a reconcile.
pub(crate) async fn timed<T>(reconcile: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let start = Instant::now();
    let result = reconcile.await;
    METRICS.reconciles.observe(start.elapsed().as_secs_f64());
    if result.as_ref().is_err_and(|error| !is_race(error)) {
        METRICS.reconcile_errors.inc();
    }
    result
}

/// Counts a job's progress.
pub(crate) fn event(event: &Event) {
    match event {
        Event::Started(Step::Connect) => drop(METRICS.connections.inc()),
        Event::Finished(step, took) => METRICS
            .steps
            .get_or_create(&step_labels(step))
            .observe(took.as_secs_f64()),
        Event::Audit(audit) => {
            let labels = [
                plugin_label(&audit.plugin),
                ("verdict", word(audit.verdict)),
            ];
            METRICS.plugin_requests.get_or_create(&labels).inc();
        }
        _ => {}
    }
}

/// Counts the traffic of a job that succeeded.
pub(crate) fn outcome(outcome: Outcome) {
    METRICS.round_trips.inc_by(outcome.round_trips);
    METRICS.bytes_sent.inc_by(outcome.bytes_sent);
}

/// Counts a job as running until it ends.
pub(crate) struct JobMeter(Labels<1>);

impl JobMeter {
    /// `purpose` is a variant with no fields.
    pub fn start(purpose: impl Debug) -> Self {
        let labels = [("purpose", word(purpose))];
        METRICS.jobs_running.get_or_create(&labels).inc();
        Self(labels)
    }

    pub fn end(self, result: &Result<(), Failure>) {
        METRICS.jobs_running.get_or_create(&self.0).dec();
        let result = match result {
            Ok(()) => "succeeded",
            Err(failure) if failure.fault.outlook == Outlook::Cancelled => "stopped",
            Err(failure) => {
                let [step, plugin] = step_labels(&failure.step);
                let labels = [step, plugin, ("reason", failure.fault.reason.into())];
                METRICS.step_failures.get_or_create(&labels).inc();
                "failed"
            }
        };
        let [purpose] = self.0;
        METRICS
            .jobs
            .get_or_create(&[purpose, ("result", result.into())])
            .inc();
    }
}

fn step_labels(step: &Step) -> Labels<2> {
    match step {
        Step::Plugin(role, name) => [("step", role.to_string()), plugin_label(name)],
        _ => [("step", step.to_string()), ("plugin", String::new())],
    }
}

/// Anybody who may write a ConfigMap can make up names of plugins, without end.
fn plugin_label(name: &str) -> (&'static str, String) {
    let built_in = keyway_sandbox::built_in_names().find(|known| *known == name);
    ("plugin", built_in.unwrap_or("other").into())
}

fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use keyway_engine::Fault;
    use keyway_model::Role;

    use super::*;

    #[test]
    fn a_failure_is_counted_without_any_text_that_a_user_chose() {
        let failure = Failure {
            host: "chosen-host".into(),
            step: Step::Plugin(Role::Os, "chosen-plugin".into()),
            fault: Fault::new("Invented", "chosen-cause", "chosen-remedy"),
        };
        event(&Event::Finished(failure.step.clone(), Default::default()));
        JobMeter::start(Outlook::Retry).end(&Err(failure));

        let (mut registry, mut text) = (Registry::default(), String::new());
        METRICS.register(&mut registry);
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        for line in [
            r#"step_failures_total{step="os",plugin="other",reason="Invented"} 1"#,
            r#"jobs_total{purpose="retry",result="failed"} 1"#,
            r#"jobs_running{purpose="retry"} 0"#,
        ] {
            assert!(text.contains(line), "{line} is not in {text}");
        }
        assert!(!text.contains("chosen"), "{text}");
    }
}
