//! Checks a component against the contract, and gives it its imports.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, Linker, ResourceType};

use crate::Error;
use crate::bindings::{Plugin as Guest, PluginPre};
use crate::call::State;
use crate::error::one_line;

/// The version of the `keyway:plugin` package that this Keyway implements.
pub const WIT_VERSION: &str = env!("WIT_VERSION");

/// The packages that wasmtime-wasi provides.
const WASI_PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

pub(crate) fn link(component: &Component) -> Result<PluginPre<State>, Error> {
    let engine = component.engine();
    let shape = component.component_type();
    let imports = || shape.imports(engine).map(|(name, _)| name);
    let found = imports()
        .find_map(|name| name.strip_prefix("keyway:plugin/host@"))
        .ok_or_else(|| Error::WrongWorld("it does not import keyway:plugin/host".into()))?;
    if series(found) != series(WIT_VERSION) {
        return Err(Error::WrongVersion {
            found: one_line(found),
        });
    }

    let mut linker = Linker::new(engine);
    Guest::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(Error::engine)?;
    // Rust plugins import no WASI, and are spared the time and memory that it takes.
    if imports().any(|name| name.starts_with("wasi:")) {
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(Error::engine)?;
    }
    trap_other_wasi(&mut linker, component)
        .and_then(|()| linker.instantiate_pre(component))
        .and_then(PluginPre::new)
        .map_err(|cause| Error::WrongWorld(one_line(cause)))
}

/// The part of a version that compatible releases share.
fn series(version: &str) -> &str {
    match version.split_once('.') {
        _ if version.contains('-') => version,
        Some(("0", _)) => version
            .rsplit_once('.')
            .map_or(version, |(series, _)| series),
        Some((major, _)) => major,
        None => version,
    }
}

fn is_other_wasi(import: &str) -> bool {
    let package = import
        .strip_prefix("wasi:")
        .and_then(|rest| rest.split_once('/'));
    package.is_some_and(|(package, _)| !WASI_PACKAGES.contains(&package))
}

/// Some toolchains import `wasi:http` and the like unasked. wasmtime's own stubs will not do:
/// they would also hide real WASI from a guest built for an older 0.2 release.
fn trap_other_wasi(linker: &mut Linker<State>, component: &Component) -> wasmtime::Result<()> {
    let engine = component.engine();
    let mut resources = Vec::new();
    for (interface, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else {
            continue;
        };
        let mut stubs = is_other_wasi(interface)
            .then(|| linker.instance(interface))
            .transpose()?;
        for (name, export) in instance.exports(engine) {
            match (export.ty, &mut stubs) {
                // A resource seen before belongs to an earlier interface.
                (ComponentItem::Resource(resource), stubs) if !resources.contains(&resource) => {
                    resources.push(resource);
                    if let Some(stubs) = stubs {
                        stubs.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?;
                    }
                }
                (ComponentItem::ComponentFunc(_), Some(stubs)) => {
                    let refusal = format!("{interface}#{name} is not available to plugins");
                    stubs.func_new(name, move |_, _, _, _| {
                        Err(wasmtime::Error::msg(refusal.clone()))
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}
