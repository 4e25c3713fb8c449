//! A loaded plugin and its exports.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use keyway_model::{Context, Description, Resolution};
use serde_json::Value;
use wasmtime::component::Resource;

use crate::call::{Access, Program};
use crate::changes::text_bytes;
use crate::schema::Schema;
use crate::{Changes, Error, Host, Problem, description};

/// A compiled plugin that has described itself. Calls share nothing, and may run side by side.
pub struct Plugin {
    digest: String,
    bytes: Bytes,
    description: Description,
    schema: Schema,
    program: Program,
}

impl Plugin {
    pub(crate) async fn new(
        digest: String,
        bytes: Bytes,
        mut program: Program,
    ) -> Result<Self, Error> {
        let description: Description = program
            .call(Access::Nothing, async |guest, store| {
                guest.call_describe(store).await
            })
            .await
            .and_then(|(json, _)| program.parse(&json))
            .map_err(|cause| Error::Describing(Box::new(cause)))?;
        description::validate(&description)?;
        let schema = description.settings_schema.clone();
        let schema = tokio::task::spawn_blocking(move || Schema::compile(schema.as_ref()));
        let schema = schema.await.map_err(Error::engine)??;
        program.name.clone_from(&description.name);
        Ok(Self {
            digest,
            bytes,
            description,
            schema,
            program,
        })
    }

    /// `sha256:<hex>` of [`Self::bytes`].
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The uncompressed component.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// What the plugin says of itself.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Checks settings against the plugin's schema. Null counts as an empty object.
    pub fn check_settings(&self, settings: &Value) -> Result<(), Error> {
        let faults = self.schema.faults(settings);
        if faults.is_empty() {
            return Ok(());
        }
        Err(Error::Settings {
            plugin: self.description.name.clone(),
            faults,
        })
    }

    /// What the plugin needs for a request. Only its log reaches `host`.
    pub async fn resolve(
        &self,
        context: &Context,
        host: Arc<dyn Host>,
    ) -> Result<Resolution, Error> {
        let context = json(context)?;
        let call = self
            .program
            .call(Access::Log(host), async move |guest, store| {
                guest.call_resolve(store, &context).await
            });
        let (answer, _) = call.await?;
        self.program
            .parse(&answer.map_err(|problem| self.refusal(problem))?)
    }

    /// All that makes the machine unfit.
    pub async fn check(
        &self,
        context: &Context,
        host: Arc<dyn Host>,
    ) -> Result<Vec<Problem>, Error> {
        let context = json(context)?;
        let call = self
            .program
            .call(Access::Machine(host), async move |guest, store| {
                guest.call_check(store, &context).await
            });
        let (problems, _) = call.await?;
        self.program
            .admit(problems.iter().map(problem_bytes).sum())?;
        Ok(problems)
    }

    /// The changes that install the plugin's part.
    pub async fn apply(&self, context: &Context, host: Arc<dyn Host>) -> Result<Changes, Error> {
        let context = json(context)?;
        let call = self
            .program
            .call(Access::Machine(host), async move |guest, store| {
                guest
                    .call_apply(store, &context, Resource::new_borrow(0))
                    .await
            });
        self.changes(call.await?)
    }

    /// The changes that move a node on from the context that it was installed with.
    pub async fn upgrade(
        &self,
        context: &Context,
        previous: &Context,
        host: Arc<dyn Host>,
    ) -> Result<Changes, Error> {
        let (context, previous) = (json(context)?, json(previous)?);
        let call = self
            .program
            .call(Access::Machine(host), async move |guest, store| {
                guest
                    .call_upgrade(store, &context, &previous, Resource::new_borrow(0))
                    .await
            });
        self.changes(call.await?)
    }

    /// The changes that clear away what the ledger cannot know of.
    pub async fn reset(&self, context: &Context, host: Arc<dyn Host>) -> Result<Changes, Error> {
        let context = json(context)?;
        let call = self
            .program
            .call(Access::Machine(host), async move |guest, store| {
                guest
                    .call_reset(store, &context, Resource::new_borrow(0))
                    .await
            });
        self.changes(call.await?)
    }

    fn changes(&self, (answer, changes): (Result<(), Problem>, Changes)) -> Result<Changes, Error> {
        answer
            .map(|()| changes)
            .map_err(|problem| self.refusal(problem))
    }

    fn refusal(&self, problem: Problem) -> Error {
        self.program
            .admit(problem_bytes(&problem))
            .err()
            .unwrap_or(Error::Refused(problem))
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.description.name, self.digest)
    }
}

fn json(context: &Context) -> Result<String, Error> {
    serde_json::to_string(context).map_err(Error::engine)
}

fn problem_bytes(problem: &Problem) -> usize {
    text_bytes([&problem.cause, &problem.remedy])
}
