//! What makes a plugin's description acceptable.

use keyway_model::Description;

use crate::Error;
use crate::error::one_line;

const MAX_NAME_LENGTH: usize = 63;
const MAX_SUMMARY_LENGTH: usize = 500;

/// The name goes into labels, paths and messages, and the rest onto terminals.
pub(crate) fn validate(description: &Description) -> Result<(), Error> {
    let Description {
        name,
        version,
        summary,
        ..
    } = description;
    let fault = if !is_plugin_name(name) {
        format!(
            "the name \"{}\" is not 1 to {MAX_NAME_LENGTH} lower-case letters, digits and inner dashes",
            one_line(name)
        )
    } else if !(1..=MAX_NAME_LENGTH).contains(&version.len())
        || !version.chars().all(|c| c.is_ascii_graphic())
    {
        format!("the version is not 1 to {MAX_NAME_LENGTH} characters without spaces")
    } else if summary.len() > MAX_SUMMARY_LENGTH || summary.contains(char::is_control) {
        format!("the summary is not one line of at most {MAX_SUMMARY_LENGTH} bytes")
    } else {
        return Ok(());
    };
    Err(Error::BadDescription(fault))
}

/// Whether a plugin may have this name.
pub fn is_plugin_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.trim_matches('-') == name
        && name
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}
