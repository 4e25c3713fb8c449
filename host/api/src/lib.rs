//! Keyway's Kubernetes types.
