//! The download mirror.

use crate::parts::SUITE;
use crate::site::GATEWAY;

const PORT: u16 = 8080;

/// The line in every host's `sources.list`.
pub(crate) fn apt_source() -> String {
    format!(
        "deb [signed-by=/usr/share/keyrings/lab.gpg] http://{GATEWAY}:{PORT}/debian {SUITE} main"
    )
}
