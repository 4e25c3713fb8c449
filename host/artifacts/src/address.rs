//! Reading, joining and showing URLs.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::Error;

pub(crate) const WEB: &[&str] = &["https", "http"];
pub(crate) const ANY: &[&str] = &["https", "http", "s3", "file"];

/// `what` names the text in errors, which never repeat it: it may hold a login.
pub(crate) fn parse(text: &str, schemes: &[&str], what: &str) -> Result<Url, Error> {
    let bad = |cause| Error::BadAddress {
        what: what.to_owned(),
        cause,
    };
    match Url::parse(text) {
        Ok(url) if schemes.contains(&url.scheme()) && !url.cannot_be_a_base() => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(bad(format!(
            "it must start with {}://",
            schemes.join(":// or ")
        ))),
        Err(cause) => Err(bad(cause.to_string())),
    }
}

/// The address without its login and query.
pub(crate) fn shown(url: &Url) -> String {
    format!(
        "{}://{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPath]
    )
}

pub(crate) fn decoded_path(url: &Url) -> String {
    percent_decode_str(url.path())
        .decode_utf8_lossy()
        .into_owned()
}

pub(crate) fn file_name(url: &Url) -> String {
    decoded_path(url)
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// The same server with no path.
pub(crate) fn root(url: &Url) -> Url {
    let mut root = url.clone();
    root.set_path("/");
    root
}

/// `path` below `base`, which it may not leave.
pub(crate) fn below(base: &Url, path: &str, what: &str) -> Result<Url, Error> {
    // The URL parser drops tabs and newlines, and reads a backslash as a slash.
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    if path.contains(char::is_control) || decoded.split(['/', '\\']).any(|part| part.trim() == "..")
    {
        return Err(Error::BadAddress {
            what: what.to_owned(),
            cause: "it holds `..` or a control character".into(),
        });
    }
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/{}",
        base.path().trim_end_matches('/'),
        path.trim_start_matches('/')
    ));
    Ok(url)
}

/// The file `name` in the same folder as `url`.
pub(crate) fn beside(url: &Url, name: &str, what: &str) -> Result<Url, Error> {
    let mut folder = url.clone();
    folder.set_path(url.path().rsplit_once('/').map_or("", |(folder, _)| folder));
    below(&folder, name, what)
}
