//! `keyway plugin inspect`: all that a plugin says of itself.

use keyway_model::{Capabilities, Role};
use keyway_sandbox::Plugin;
use serde_json::json;

use super::source;
use crate::{state, terminal};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: source::Options,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    state: state::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let plugin = options
        .source
        .load(&options.state.open()?.engine()?)
        .await?;
    terminal::print(&match options.output {
        Format::Text => text(&plugin),
        Format::Json => format!(
            "{:#}",
            json!({"digest": plugin.digest(), "bytes": plugin.bytes().len(), "description": plugin.description()})
        ),
    });
    Ok(())
}

fn text(plugin: &Plugin) -> String {
    let description = plugin.description();
    let Capabilities {
        query,
        run,
        env,
        read,
        write,
        units,
        sites,
        secrets,
        shell,
    } = description.capabilities.clone();
    let schema = description.settings_schema.as_ref();
    let schema = schema.map_or("none".to_owned(), |schema| format!("{schema:#}"));
    let rows = [
        ("name", vec![description.name.clone()]),
        ("version", vec![description.version.clone()]),
        ("summary", vec![description.summary.clone()]),
        ("role", vec![description.role.to_string()]),
        (
            "provides",
            description.provides.iter().map(Role::to_string).collect(),
        ),
        ("systems", description.os_releases.clone()),
        ("digest", vec![plugin.digest().to_owned()]),
        (
            "size",
            vec![format!("{} KiB", plugin.bytes().len().div_ceil(1 << 10))],
        ),
        ("query", query),
        ("run", run),
        ("env", env),
        ("read", read),
        ("write", write),
        ("units", units),
        ("sites", sites),
        ("secrets", secrets),
        ("shell", vec![if shell { "yes" } else { "no" }.to_owned()]),
        ("settings", schema.lines().map(String::from).collect()),
    ];
    // One line for each value, so that a plugin cannot forge a row.
    let lines = rows.iter().flat_map(|(label, values)| {
        let labels = [*label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(values)
            .map(|(label, value)| format!("{label:<10}{}", terminal::one_line(value)))
    });
    lines.collect::<Vec<_>>().join("\n")
}
