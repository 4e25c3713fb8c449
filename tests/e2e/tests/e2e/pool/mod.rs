//! Hosts that clusters share: who gets which, races for them, pauses, and deletions that end.
//! The hosts get small stand-ins for a node's programs, as none of this needs Kubernetes on them.

mod choice;
mod deletion;
mod races;
pub mod space;
