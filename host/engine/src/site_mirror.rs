//! Lets a machine fetch its files from a mirror near it. The mirror is not trusted: each file
//! must have the hash of our own copy.

use std::time::Duration;

use keyway_artifacts::{Blob, Sources};
use keyway_ssh::{Command, Shell};
use tokio::sync::OnceCell;

use crate::Fault;
use crate::machine::Machine;
use crate::resolve::Work;
use crate::script::{self, CACHE};

const TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// The status of `fetch.sh` for a wrong hash.
const MISMATCH: i32 = 99;
/// Succeeds if the machine has one of the programs in its arguments.
const HAS_ANY: &str = r#"for tool; do command -v "$tool" && exit; done; exit 1"#;
const FETCHERS: &[&str] = &["curl", "wget"];
const UNPACKERS: [&[&str]; 2] = [&["tar"], &["gzip"]];

/// One download, which brings a file or all wanted members of an archive.
pub struct Parcel {
    url: String,
    files: Vec<Blob>,
    arrived: OnceCell<Result<(), Fault>>,
}

impl Parcel {
    pub fn new(url: String, files: Vec<Blob>) -> Self {
        Self {
            url,
            files,
            arrived: OnceCell::new(),
        }
    }

    /// Resolves once all its files are in the machine's cache. It is fetched once.
    pub async fn fetch(&self, shell: &Shell) -> Result<(), Fault> {
        self.arrived.get_or_init(|| self.run(shell)).await.clone()
    }

    async fn run(&self, shell: &Shell) -> Result<(), Fault> {
        let Some(Blob { origin, .. }) = self.files.first() else {
            return Ok(());
        };
        let (url, size) = (self.url.as_str(), origin.size.to_string());
        let members = (self.files.iter())
            .filter_map(|blob| Some([blob.member.as_deref()?, &blob.sha256]))
            .flatten();
        let arguments = [CACHE, url, &origin.sha256, &size]
            .into_iter()
            .chain(members);
        let output = shell
            .run(Command {
                timeout: TIMEOUT,
                ..script::sh_apart(script::FETCH, arguments)
            })
            .await?;
        match output.status {
            0 => Ok(()),
            MISMATCH => Err(Fault::new(
                "ChecksumMismatch",
                format!(
                    "what the machine fetched from {url} does not have the checksum {}",
                    origin.sha256
                ),
                "replace the file on the site mirror with the one that Keyway downloads",
            )),
            _ => Err(Fault::new(
                "DownloadFailed",
                script::failed(
                    &format!("the machine's download of {url}"),
                    &output,
                    str::to_owned,
                )
                .cause,
                "see that the machine reaches the site mirror, and that the file is on it",
            )),
        }
    }
}

/// The programs that the machine needs for its site mirror, and lacks.
pub async fn problems(
    sources: &Sources,
    machine: &Machine,
    work: &Work,
) -> Result<Vec<Fault>, Fault> {
    let mut needs = Vec::new();
    for (_, artifact) in work.artifacts() {
        if sources.at_site(artifact, &machine.facts.arch)?.is_some() {
            needs.push(FETCHERS);
            needs.extend(UNPACKERS.iter().filter(|_| artifact.archive.is_some()));
        }
    }
    needs.sort_unstable();
    needs.dedup();
    let ask = |tools: &&[&str]| {
        machine
            .shell
            .run(script::sh(HAS_ANY, tools.iter().copied()))
    };
    let answers = futures::future::try_join_all(needs.iter().map(ask).collect::<Vec<_>>()).await?;
    let lacking = needs
        .iter()
        .zip(answers)
        .filter(|(_, answer)| answer.status != 0);
    let problem = |(tools, _): (&&[&str], _)| {
        Fault::new(
            "ToolMissing",
            format!(
                "the machine needs {} to fetch from its site mirror",
                tools.join(" or ")
            ),
            "install that, or leave `siteMirror` out so that Keyway uploads the files",
        )
    };
    Ok(lacking.map(problem).collect())
}
