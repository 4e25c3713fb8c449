//! Turns Kubernetes objects into jobs for the engine.
