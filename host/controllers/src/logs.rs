//! A machine's log: audit records and the bootstrap data's output, in a Secret of capped size.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use keyway_api::KKMachine;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource, ResourceExt};

use crate::runtime::is_race;

/// The Secret's type, and a label that keeps it out of the controller's own watch.
pub(crate) const LOG: &str = "keyway.cluster.x-k8s.io/log";
/// How much of each of the two streams is kept.
const MAX_BYTES: usize = 256 * 1024;
const AUDIT: &str = "audit";
const OUTPUT: &str = "output";

/// The name of the Secret that holds a KKMachine's log.
pub fn secret_name(kk_machine: &str) -> String {
    const SUFFIX: &str = "-keyway-log";
    let (kept, _) = kk_machine.split_at(kk_machine.floor_char_boundary(253 - SUFFIX.len()));
    format!("{}{SUFFIX}", kept.trim_end_matches('.'))
}

/// The end of a stream of bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tail {
    start: u64,
    bytes: Vec<u8>,
}

impl Tail {
    /// How many bytes have been dropped from the front.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The length of the whole stream.
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    /// What is still kept of the stream from `offset` on.
    pub fn since(&self, offset: u64) -> &[u8] {
        skip(&self.bytes, offset.saturating_sub(self.start))
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.write_at(self.end(), bytes);
    }

    /// Takes the part of the stream at `offset`, which may repeat what is here.
    pub(crate) fn write_at(&mut self, offset: u64, bytes: &[u8]) {
        if offset > self.end() {
            *self = Self {
                start: offset,
                bytes: Vec::new(),
            };
        }
        self.bytes
            .extend_from_slice(skip(bytes, self.end() - offset));
        let excess = self.bytes.len().saturating_sub(MAX_BYTES);
        self.bytes.drain(..excess);
        self.start = self.start.saturating_add(excess as u64);
    }

    fn read(secret: &Secret, stream: &str) -> Self {
        let entry = |key: &str| secret.data.as_ref()?.get(key).map(|value| value.0.clone());
        let start = entry(&format!("{stream}-start"))
            .and_then(|text| String::from_utf8(text).ok()?.parse().ok());
        Self {
            start: start.unwrap_or_default(),
            bytes: entry(stream).unwrap_or_default(),
        }
    }

    fn store(self, secret: &mut Secret, stream: &str) {
        let data = secret.data.get_or_insert_default();
        data.insert(
            format!("{stream}-start"),
            ByteString(self.start.to_string().into_bytes()),
        );
        data.insert(stream.into(), ByteString(self.bytes));
    }
}

fn skip(bytes: &[u8], count: u64) -> &[u8] {
    usize::try_from(count)
        .ok()
        .and_then(|count| bytes.get(count..))
        .unwrap_or_default()
}

/// The two streams of one machine.
#[derive(Clone, Default, PartialEq)]
pub struct Log {
    /// One `keyway_engine::Audit` on each line, as JSON. The first line may be cut.
    pub audit: Tail,
    /// What the bootstrap data printed. It may hold tokens.
    pub output: Tail,
}

impl Log {
    /// The log that a Secret holds.
    pub fn of(secret: &Secret) -> Self {
        Self {
            audit: Tail::read(secret, AUDIT),
            output: Tail::read(secret, OUTPUT),
        }
    }

    /// Adds these new records and this output to the machine's Secret. If that `is_new`, as far
    /// as the caller knows, it is not looked for first.
    pub(crate) async fn save(
        &self,
        client: &Client,
        machine: &KKMachine,
        is_new: bool,
    ) -> kube::Result<()> {
        let secrets = Api::namespaced(client.clone(), &machine.namespace().unwrap_or_default());
        match self.try_save(&secrets, machine, is_new).await {
            // An earlier job has made it, or was still writing.
            Err(error) if is_race(&error) => self.try_save(&secrets, machine, false).await,
            result => result,
        }
    }

    async fn try_save(
        &self,
        secrets: &Api<Secret>,
        machine: &KKMachine,
        is_new: bool,
    ) -> kube::Result<()> {
        let name = secret_name(&machine.name_any());
        let found = match is_new {
            true => None,
            false => secrets.get_opt(&name).await?,
        };
        let mut secret = found.unwrap_or_else(|| Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(LOG.into(), String::new())].into()),
                ..ObjectMeta::default()
            },
            type_: Some(LOG.into()),
            ..Secret::default()
        });
        if secret.type_.as_deref() != Some(LOG) {
            tracing::warn!(
                name,
                "a Secret of another type has the name of this machine's log, so no log is kept"
            );
            return Ok(());
        }
        secret.metadata.owner_references =
            Some(machine.controller_owner_ref(&()).into_iter().collect());
        let mut log = Self::of(&secret);
        log.audit.append(&self.audit.bytes);
        log.output.write_at(self.output.start, &self.output.bytes);
        log.audit.store(&mut secret, AUDIT);
        log.output.store(&mut secret, OUTPUT);
        match secret.metadata.resource_version {
            Some(_) => {
                secrets
                    .replace(&name, &PostParams::default(), &secret)
                    .await?
            }
            None => secrets.create(&PostParams::default(), &secret).await?,
        };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::seeded() })]

        #[test]
        fn repeated_and_overlapping_parts_give_the_end_of_the_stream(
            parts in prop::collection::vec((0usize..50_000, 0usize..120_000), 1..8),
        ) {
            let stream: Vec<u8> = (0..1_000_000u32).map(|n| (n % 251) as u8).collect();
            let (mut tail, mut end) = (Tail::default(), 0usize);
            for (back, length) in parts {
                let offset = end.saturating_sub(back);
                tail.write_at(offset as u64, &stream[offset..offset + length]);
                end = end.max(offset + length);
            }
            prop_assert_eq!(tail.end(), end as u64);
            prop_assert!(tail.since(0) == &stream[end.saturating_sub(MAX_BYTES)..end]);
            let mut secret = Secret::default();
            tail.clone().store(&mut secret, OUTPUT);
            prop_assert!(Log::of(&secret).output == tail);
        }
    }

    #[test]
    fn the_longest_name_of_a_machine_gives_a_valid_name_of_a_secret() {
        assert_eq!(secret_name(&"m".repeat(253)).len(), 253);
    }
}
