//! Content that a configuration carries in a `data:` URL or points to.

use ring::digest;

use crate::field::{Field, Keys};
use crate::limits::Budget;
use crate::{Error, Fetch, Limit, decode};

const SCHEMES: [&str; 4] = ["data:", "http://", "https://", "s3://"];

pub struct Resource {
    pub place: String,
    url: String,
    headers: Vec<(String, String)>,
    gzip: bool,
    hash: Option<(&'static digest::Algorithm, Vec<u8>)>,
}

impl Resource {
    pub fn read(field: &Field) -> Option<Self> {
        field.map(|keys| {
            let compression = keys.get("compression");
            if compression.value != "gzip" {
                compression.refuse_unless_empty("must be gzip");
            }
            let headers = keys.get("httpHeaders").list();
            let headers = headers.iter().filter_map(|item| item.map(header)).collect();
            let hash = keys.get("verification").map(|keys| hash(&keys.get("hash")));
            let source = keys.get("source");
            let url = source.text()?;
            if !SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
                return source.wrong("must be a data, http, https or s3 URL");
            }
            let gzip = compression.value == "gzip";
            Some(Self {
                place: field.place().to_owned(),
                url,
                headers,
                gzip,
                hash,
            })
        })
    }

    pub fn is_inline(&self) -> bool {
        self.url.starts_with("data:")
    }

    fn inline_content(&self) -> Option<Vec<u8>> {
        Some(
            data_url::DataUrl::process(&self.url)
                .ok()?
                .decode_to_vec()
                .ok()?
                .0,
        )
    }

    /// A signed URL or a header is a credential, and fetchers like to repeat them.
    fn failure(&self, reason: String) -> Error {
        let query = self.url.split_once('?').map(|(_, query)| query);
        let authority = self.url.split('/').nth(2).unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        let values = self.headers.iter().map(|(_, value)| value.as_str());
        let secrets = values
            .chain(query)
            .chain(login)
            .filter(|secret| !secret.is_empty());
        let reason = secrets.fold(reason, |reason, secret| reason.replace(secret, "[hidden]"));
        Error::Fetch {
            place: self.place.clone(),
            reason,
        }
    }
}

fn header(keys: &Keys) -> Option<(String, String)> {
    keys.get("name")
        .required()
        .name()
        .zip(keys.get("value").line())
}

fn hash(field: &Field) -> Option<(&'static digest::Algorithm, Vec<u8>)> {
    let text = field.text()?;
    let parse = |(prefix, algorithm): (&str, &'static digest::Algorithm)| {
        let sum = hex::decode(text.strip_prefix(prefix)?).ok()?;
        (sum.len() == algorithm.output_len()).then_some((algorithm, sum))
    };
    [("sha256-", &digest::SHA256), ("sha512-", &digest::SHA512)]
        .into_iter()
        .find_map(parse)
        .or_else(|| field.wrong("must be sha256-<hex> or sha512-<hex>"))
}

pub struct Loader<'a> {
    pub fetch: &'a dyn Fetch,
    pub budget: &'a mut Budget,
}

impl Loader<'_> {
    /// The content, unpacked and checked against its hash.
    pub async fn load(&mut self, resource: &Resource) -> Result<Vec<u8>, Error> {
        let place = &resource.place;
        let mut content = if resource.is_inline() {
            resource
                .inline_content()
                .ok_or_else(|| Error::refused(place, "is not a valid data URL"))?
        } else {
            let download = self
                .fetch
                .fetch(&resource.url, &resource.headers, self.budget.left());
            download.await.map_err(|reason| resource.failure(reason))?
        };
        let packed_size = content.len();
        if resource.gzip {
            content = decode::gunzip(&content, self.budget.left())
                .map_err(|failure| failure.into_error(place, Limit::Content))?;
        }
        self.budget.spend(content.len().max(packed_size))?;
        match &resource.hash {
            Some((algorithm, sum)) if digest::digest(algorithm, &content).as_ref() != sum => {
                Err(Error::HashMismatch {
                    place: place.clone(),
                })
            }
            _ => Ok(content),
        }
    }
}
