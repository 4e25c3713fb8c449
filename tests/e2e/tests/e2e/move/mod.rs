//! Objects that go to another management cluster, or come back from a backup, while their hosts run on.

mod clusterctl;
mod restore;
