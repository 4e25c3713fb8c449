//! Why a plugin did not load or answer, and what to do about it.

use std::path::PathBuf;

use crate::format::MAX_FUNCTION_BYTES;
use crate::limits::Size;
use crate::{Breach, MAX_COMPONENT_BYTES, Problem, WIT_VERSION};

/// Why a plugin did not load or did not answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The plugin's own answer.
    #[error("{}", .0.cause)]
    Refused(Problem),
    /// The [`Host`](crate::Host) ended the call, and knows why.
    #[error("the plugin was stopped")]
    Stopped,
    #[error("plugin {plugin} {breach}")]
    Limit { plugin: String, breach: Breach },
    #[error("plugin {plugin} {message}")]
    Panicked { plugin: String, message: String },
    #[error("plugin {plugin} trapped: {cause}")]
    Trapped { plugin: String, cause: String },
    #[error("plugin {plugin} gave an answer that cannot be read: {cause}")]
    BadReply { plugin: String, cause: String },
    #[error("the settings of plugin {plugin} are invalid: {}", .faults.join("; "))]
    Settings { plugin: String, faults: Vec<String> },
    #[error("the plugin is not WebAssembly")]
    NotWasm,
    #[error("the plugin is a core WebAssembly module, not a component")]
    CoreModule,
    #[error(
        "the plugin, unpacked, is past the size limit of {}",
        Size(MAX_COMPONENT_BYTES)
    )]
    TooLarge,
    #[error(
        "a function of the plugin is past the size limit of {}",
        Size(MAX_FUNCTION_BYTES)
    )]
    FunctionTooLarge,
    #[error("the plugin is damaged: {0}")]
    Damaged(String),
    #[error(
        "the plugin was built for keyway:plugin@{found}, but this Keyway has keyway:plugin@{WIT_VERSION}"
    )]
    WrongVersion { found: String },
    #[error("the component does not fit keyway:plugin@{WIT_VERSION}: {0}")]
    WrongWorld(String),
    #[error("while describing itself, {0}")]
    Describing(Box<Error>),
    #[error("the plugin's description is invalid: {0}")]
    BadDescription(String),
    #[error("cannot keep compiled plugins in {}: {cause}", .folder.display())]
    Cache { folder: PathBuf, cause: String },
    #[error("the WebAssembly engine failed: {0}")]
    Engine(String),
}

impl Error {
    /// What to do about it.
    pub fn remedy(&self) -> &str {
        match self {
            Self::Refused(problem) => &problem.remedy,
            Self::Describing(cause) => cause.remedy(),
            Self::Stopped => "see the request that was refused or that failed",
            Self::Limit { .. }
            | Self::Panicked { .. }
            | Self::Trapped { .. }
            | Self::BadReply { .. }
            | Self::BadDescription(_) => {
                "use another version of the plugin, and report this to its author"
            }
            Self::Settings { .. } => {
                "correct the settings; `keyway plugin inspect` shows their schema"
            }
            Self::NotWasm | Self::Damaged(_) => {
                "supply the whole .wasm file that `keyway plugin build` makes, plain or gzipped"
            }
            Self::CoreModule => "make a component of it with `keyway plugin build`",
            Self::FunctionTooLarge => "split its largest function, or build it with less inlining",
            Self::TooLarge => "build the plugin in release mode, without debug information",
            Self::WrongVersion { .. } | Self::WrongWorld(_) => {
                "build the plugin against the SDK or WIT of this version of Keyway"
            }
            Self::Cache { .. } => {
                "use a folder that Keyway's user owns and that nobody else can write to"
            }
            Self::Engine(_) => "check the limits on Keyway's memory, address space and threads",
        }
    }

    pub(crate) fn engine(cause: impl std::fmt::Display) -> Self {
        Self::Engine(one_line(cause))
    }
}

/// Makes text that a plugin may have chosen fit for a message: one short line, no escape codes.
pub(crate) fn one_line(text: impl std::fmt::Display) -> String {
    let text = format!("{text:#}");
    let printable = text
        .trim()
        .chars()
        .map(|c| if c.is_control() { ' ' } else { c });
    printable.take(1000).collect()
}
