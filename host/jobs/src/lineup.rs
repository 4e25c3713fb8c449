//! Which plugins a job uses, and what each of them is given.

use std::collections::BTreeMap;

use keyway_api::{PluginEntry, Proxy};
use keyway_engine::{ExtraStep, Fault, Grants, Lineup, PluginOptions};
use keyway_model::{PROXY_SECRET, ProxySecret, REGISTRY_SECRET, RegistrySecret};
use serde_json::json;

use crate::secrets::{Secret, Secrets};
use crate::{Inputs, given};

pub(crate) async fn lineup(
    inputs: Inputs<'_>,
    registry: Option<RegistrySecret>,
    secrets: &dyn Secrets,
) -> Result<Lineup, Fault> {
    let Inputs {
        kk_cluster,
        machine,
        ..
    } = inputs;
    let mut options = BTreeMap::new();
    for entry in &kk_cluster.plugins {
        options.insert(entry.name.clone(), plugin_options(entry, secrets).await?);
    }
    let proxy = proxy_secret(&kk_cluster.proxy, secrets).await?;
    let shared = [
        registry.map(|secret| (REGISTRY_SECRET, json!(secret))),
        proxy.map(|secret| (PROXY_SECRET, json!(secret))),
    ];
    let steps = machine.steps.iter().cloned();
    Ok(Lineup {
        os: kk_cluster.os_plugin().to_owned(),
        repository: given(&machine.repository.type_),
        runtime: machine.container_manager.plugin().to_owned(),
        distribution: kk_cluster.distribution_plugin().to_owned(),
        steps: steps
            .map(|step| ExtraStep {
                plugin: step.plugin,
                settings: step.settings,
            })
            .collect(),
        options,
        secrets: shared
            .into_iter()
            .flatten()
            .map(|(name, json)| (name.to_owned(), json.to_string().into()))
            .collect(),
    })
}

async fn plugin_options(
    entry: &PluginEntry,
    secrets: &dyn Secrets,
) -> Result<PluginOptions, Fault> {
    let secret = Secret::read(secrets, &entry.secret, "plugins[].secret").await?;
    let own = secret
        .entries()
        .map(|entry| entry.map(|(key, text)| (key.to_owned(), text.into())));
    let keyway_api::Grants {
        query,
        run,
        env,
        read,
        write,
        units,
        sites,
        secrets,
        shell,
    } = entry.grants.clone();
    Ok(PluginOptions {
        settings: entry.settings.clone(),
        grants: Grants {
            query,
            run,
            env,
            read,
            write,
            units,
            sites,
            secrets,
            shell,
        },
        secrets: own.collect::<Result<_, _>>()?,
    })
}

async fn proxy_secret(proxy: &Proxy, secrets: &dyn Secrets) -> Result<Option<ProxySecret>, Fault> {
    let secret = Secret::read(secrets, &proxy.secret, "proxy.secret")
        .await?
        .with_any_of(&["httpProxy", "httpsProxy"])?;
    let http_proxy = secret.fill(proxy.http_proxy.expose(), "httpProxy")?;
    let https_proxy = secret.fill(proxy.https_proxy.expose(), "httpsProxy")?;
    Ok(
        (http_proxy.is_some() || https_proxy.is_some()).then_some(ProxySecret {
            http_proxy,
            https_proxy,
        }),
    )
}
