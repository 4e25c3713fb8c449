//! Plain HTTP requests to the servers in a lab.

use anyhow::{Context, Result};

use crate::namespace::Network;
use crate::run::Run;

const TIMEOUT_SECONDS: &str = "60";

/// The status and the body of the answer to a GET, or with a `body` to a POST.
pub(crate) fn ask(network: Network, url: &str, body: Option<&str>) -> Result<(u16, String)> {
    let mut curl = network.command("curl");
    curl.args(["--silent", "--show-error", "--max-time", TIMEOUT_SECONDS])
        .args(["--write-out", "\n%{http_code}", url]);
    if let Some(body) = body {
        curl.args(["--data-raw", body]);
    }
    let answer = curl.run()?;
    let (body, status) = answer.rsplit_once('\n').context("there is no status")?;
    Ok((status.parse()?, body.trim_end().into()))
}
