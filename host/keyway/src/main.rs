//! Turns Linux machines that answer SSH into Kubernetes nodes.
fn main() {}
