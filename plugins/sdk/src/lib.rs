//! Write a Keyway plugin: implement [`Plugin`], and name the type in [`export!`].
//!
//! A plugin looks at the machine through [`Machine`] and answers with [`Changes`]. Keyway
//! skips what is so already, records the rest, and undoes it at reset.
//! The same code runs natively against [`testing::Trial`].

mod artifact;
mod changes;
mod command;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod component;
mod context;
pub mod existence;
mod exports;
mod machine;
mod merge;
pub mod network;
pub mod node;
pub mod package_lock;
pub mod packages;
mod problem;
pub mod runtime;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod unit;
mod version;

pub use artifact::Download;
pub use changes::{Change, Changes};
pub use command::{Command, Output};
pub use context::Context;
pub use exports::{Exports, Package, Port, Protocol};
pub use keyway_model as model;
pub use keyway_model::{Artifact, Capabilities, Description, Resolution, Role};
pub use machine::Machine;
pub use merge::merge;
pub use problem::{Problem, Result};
pub use serde_json::{Value, json};
pub use unit::UnitFile;
pub use version::Version;

/// One step in making a machine a node.
pub trait Plugin {
    /// What the operator may set, matching the description's schema. [`NoSettings`] for none.
    type Settings: serde::de::DeserializeOwned + Default;

    /// The plugin's name, role and capabilities. Start from [`description!`].
    fn describe() -> Description;

    /// The artifacts, images and exports for a request. It cannot look at the machine.
    fn resolve(_cx: &Context<Self::Settings>) -> Result<Resolution> {
        Ok(Resolution::default())
    }

    /// Everything that makes the machine unfit.
    fn check(_cx: &Context<Self::Settings>, _machine: &dyn Machine) -> Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    /// The state that the machine should reach.
    fn apply(cx: &Context<Self::Settings>, machine: &dyn Machine, out: &mut Changes) -> Result<()>;

    /// Moves a running node on from the context that it was installed with. By default that is
    /// `apply`, but a runtime or a distribution refuses.
    ///
    /// The first round is also asked before the node is drained, and then nothing is done: refuse
    /// there. A [`Problem::retry`] is asked again for five minutes. An earlier try may have
    /// stopped at any point, so believe the machine rather than `previous`.
    fn upgrade(
        cx: &Context<Self::Settings>,
        _previous: &Context<Self::Settings>,
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        match Self::describe().role {
            Role::Runtime | Role::Distribution => Err(cannot::<Self>("upgrade")),
            Role::Os | Role::Repository | Role::Step => Self::apply(cx, machine, out),
        }
    }

    /// Gives a running node another registry, proxy or secret, and restarts no pod. Keyway leaves
    /// out the artifacts. By default it is `apply`, but an OS or repository plugin does nothing.
    fn reconfigure(
        cx: &Context<Self::Settings>,
        _previous: &Context<Self::Settings>,
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        match Self::describe().role {
            Role::Os | Role::Repository => Ok(()),
            Role::Runtime | Role::Distribution | Role::Step => Self::apply(cx, machine, out),
        }
    }

    /// For a runtime or a distribution: takes over a node that something else installed. Nothing
    /// is changed now. At reset, each path given to `reserve` or `remove` goes with all in it,
    /// and each unit given to `stop` is stopped. A distribution that names nothing finds no node.
    fn adopt(
        _cx: &Context<Self::Settings>,
        _machine: &dyn Machine,
        _out: &mut Changes,
    ) -> Result<()> {
        Err(cannot::<Self>("adopt"))
    }

    /// Clears away what the ledger cannot know of. The install may have stopped at any point.
    fn reset(
        _cx: &Context<Self::Settings>,
        _machine: &dyn Machine,
        _out: &mut Changes,
    ) -> Result<()> {
        Ok(())
    }
}

fn cannot<P: Plugin + ?Sized>(verb: &str) -> Problem {
    let name = P::describe().name;
    Problem::new(
        format!("the plugin {name} cannot {verb} a running node"),
        "replace the Machine instead",
    )
}

/// The settings of a plugin that takes none.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
pub struct NoSettings {}

/// Makes a [`Plugin`] the component's entry point. In a native build it only checks the type.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Entry = $crate::component::Entry<$plugin>;
            $crate::component::bindings::export_guest!(Entry with_types_in $crate::component::bindings);
        };
        const _: fn() -> $crate::Description = <$plugin as $crate::Plugin>::describe;
    };
}

/// A [`Description`] with no capabilities, and the version and summary of the calling crate.
#[macro_export]
macro_rules! description {
    ($name:expr, $role:expr) => {
        $crate::Description {
            name: $name.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            role: $role,
            summary: env!("CARGO_PKG_DESCRIPTION").into(),
            provides: Vec::new(),
            os_releases: Vec::new(),
            capabilities: $crate::Capabilities::default(),
            settings_schema: None,
        }
    };
}

/// Owned strings, for the lists of [`Capabilities`].
pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}
