//! One connection to each bastion, shared by all machines behind it.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use super::{Connector, Identity, dial::Connection, identity, pins::Pins, record_key};
use crate::{
    Error, KeyRecorder, Target,
    slots::{Slot, Slots},
};

/// A share in the connection to a bastion, which closes with the last share.
pub(super) struct Bastion {
    pub endpoint: String,
    pub connection: Arc<Connection>,
    _listed: Slot<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    /// More than one only if machines pin keys of different types for the same bastion.
    connections: Vec<Weak<Connection>>,
    unreachable: Option<(Instant, Error)>,
}

pub(super) type Bastions = Slots<Identity, Shared>;

impl Connector {
    /// The connection to the bastion of `target`, if it has one.
    pub(super) async fn bastion_of(
        &self,
        target: &Target,
        on_key: &dyn KeyRecorder,
    ) -> Result<Option<Bastion>, Error> {
        let Some(bastion) = &target.bastion else {
            return Ok(None);
        };
        let (endpoint, slot) = (bastion.endpoint(), self.0.bastions.get(identity(bastion)));
        match self.share(&slot, bastion, on_key).await {
            Ok(connection) => Ok(Some(Bastion {
                endpoint,
                connection,
                _listed: slot,
            })),
            Err(cause) => Err(Error::Bastion {
                endpoint,
                cause: Box::new(cause),
            }),
        }
    }

    async fn share(
        &self,
        slot: &Slot<Shared>,
        bastion: &Target,
        on_key: &dyn KeyRecorder,
    ) -> Result<Arc<Connection>, Error> {
        let pins = Pins::new(bastion)?;
        let asked = Instant::now();
        let mut shared = slot.lock().await;
        shared
            .connections
            .retain(|connection| connection.upgrade().is_some_and(|c| !c.handle.is_closed()));
        let open = shared
            .connections
            .iter()
            .filter_map(Weak::upgrade)
            .find(|c| pins.verify(&c.host_key).is_ok());
        if let Some(connection) = open {
            drop(shared);
            record_key(bastion, &connection, on_key).await?;
            return Ok(connection);
        }
        // Those who queued behind a failed dial do not each wait for their own.
        if let Some((failed, error)) = &shared.unreachable
            && *failed > asked
        {
            return Err(error.clone());
        }
        let login = self.log_in(bastion, on_key);
        let result = self
            .0
            .refusals
            .guard(identity(bastion), login)
            .await
            .map(Arc::new);
        match &result {
            Ok(connection) => shared.connections.push(Arc::downgrade(connection)),
            Err(error @ Error::Unreachable { .. }) => {
                shared.unreachable = Some((Instant::now(), error.clone()))
            }
            Err(_) => {}
        }
        result
    }
}
