//! Keyway's Cluster API controllers.
