//! Metrics that are read off the pool and the download cache at each scrape.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::ResourceExt;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::context::Context;

pub(super) struct State(pub Arc<Context>);

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("State")
    }
}

impl Collector for State {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.pool(&mut encoder)?;
        self.cache(&mut encoder)
    }
}

impl State {
    fn pool(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut counts = BTreeMap::<_, u64>::new();
        for host in self.0.hosts.peek_all() {
            if let Some(phase) = host.status.as_ref().and_then(|status| status.phase)
                && self.0.looks_after(&*host)
            {
                let labels = [
                    ("host_namespace", host.namespace().unwrap_or_default()),
                    ("phase", format!("{phase:?}")),
                ];
                *counts.entry(labels).or_default() += 1;
            }
        }
        let mut hosts = encoder.encode_descriptor("hosts", "KKHosts.", None, MetricType::Gauge)?;
        counts
            .iter()
            .try_for_each(|(labels, count)| hosts.encode_family(labels)?.encode_gauge(count))
    }

    fn cache(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        use prometheus_client::encoding::NoLabelSet;

        let usage = self.0.engine.store().usage();
        for (name, help, count) in [
            ("cache_hits", "Files found in the cache.", usage.hits),
            (
                "cache_misses",
                "Files not found in the cache.",
                usage.misses,
            ),
            (
                "cache_downloaded_bytes",
                "Bytes of the files that were downloaded and passed their check.",
                usage.downloaded_bytes,
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(&count, None)?;
        }
        let help = "Bytes in the cache.";
        encoder
            .encode_descriptor("cache_size_bytes", help, None, MetricType::Gauge)?
            .encode_gauge(&usage.stored_bytes)
    }
}
