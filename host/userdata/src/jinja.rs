//! Renders `## template: jinja` documents with the variables that cloud-init would offer.

use std::io;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use crate::{Error, Limit, Machine, decode};

pub fn is_template(document: &[u8]) -> bool {
    decode::after_prefix(document, "## template:")
        .is_some_and(|rest| decode::after_prefix(rest, "jinja").is_some())
}

/// Renders all but the first line, which is the header.
pub fn render(document: &str, machine: &Machine) -> Result<Vec<u8>, Error> {
    let source = document.split_once('\n').map_or("", |(_, source)| source);
    let mut output = Capped(Vec::new());
    let rendered = environment().and_then(|environment| {
        let template = environment.template_from_str(source)?;
        template
            .render_captured_to(Serde(variables(machine)), &mut output)
            .map(drop)
    });
    rendered.map_err(|error| explain(&error, source))?;
    Ok(output.0)
}

fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build()?;
    environment.set_syntax(syntax);
    // cloud-init would write a placeholder for an unknown name, and the node would fail much later.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(Limit::TemplateSteps.value() as u64));
    environment.set_debug(true);
    Ok(environment)
}

fn variables(machine: &Machine) -> Value {
    let release = |key: &str| machine.os_release.get(key).cloned().unwrap_or_default();
    let short_name = machine.hostname.split('.').next();
    let v1 = with_hyphens(json!({
        "local_hostname": short_name,
        "instance_id": machine.instance_id,
        "cloud_name": "keyway",
        "cloud_id": "keyway",
        "platform": "keyway",
        "subplatform": "ssh",
        "region": null,
        "availability_zone": machine.failure_domain,
        "distro": release("ID"),
        "variant": release("ID"),
        "distro_version": release("VERSION_ID"),
        "distro_release": release("VERSION_CODENAME"),
        "machine": machine.machine,
        "kernel_release": machine.kernel,
        "system_platform": format!("Linux-{}-{}", machine.kernel, machine.machine),
        "public_ssh_keys": [],
    }));
    let address_key = if machine.address.contains(':') {
        "local_ipv6"
    } else {
        "local_ipv4"
    };
    let meta_data = with_hyphens(json!({
        "hostname": machine.hostname,
        "local_hostname": machine.hostname,
        "name": machine.hostname,
        "instance_id": machine.instance_id,
        "uuid": machine.instance_id,
        "provider_id": machine.provider_id,
        "providerid": machine.provider_id,
        "availability_zone": machine.failure_domain,
        address_key: machine.address,
    }));
    let mut all = v1.clone();
    all["v1"] = v1;
    all["ds"] = json!({ "meta_data": meta_data, "meta-data": meta_data });
    all
}

/// Offers each `a_b` as `a-b` too.
fn with_hyphens(map: Value) -> Value {
    let both = |(key, value): (&String, &Value)| {
        [key.replace('_', "-"), key.clone()].map(|key| (key, value.clone()))
    };
    Value::Object(
        map.as_object()
            .into_iter()
            .flatten()
            .flat_map(both)
            .collect(),
    )
}

/// Leaves out minijinja's detail, which can quote the document.
fn explain(error: &minijinja::Error, source: &str) -> Error {
    let is_name = |text: &&str| {
        text.len() <= 64
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    let name = error
        .range()
        .and_then(|range| source.get(range))
        .filter(is_name);
    let reason = match (error.kind(), name) {
        (ErrorKind::OutOfFuel, _) => return Error::TooLarge(Limit::TemplateSteps),
        (ErrorKind::WriteFailure, _) => return Error::TooLarge(Limit::Document),
        (ErrorKind::UndefinedError, Some(name)) => format!("the variable {name} is unknown"),
        (ErrorKind::UndefinedError, None) => "a variable is unknown".to_owned(),
        (kind, _) => kind.to_string(),
    };
    Error::Template {
        line: error.line().unwrap_or(1) + 1,
        reason,
    }
}

/// Takes no more than one document may hold.
struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Limit::Document
            .check(self.0.len() + bytes.len())
            .map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
