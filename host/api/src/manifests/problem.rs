//! What is wrong with a file. It never quotes a value, as any may be a secret.

/// One mistake in a file of manifests.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Problem {
    place: String,
    cause: String,
    remedy: String,
}

impl Problem {
    pub(super) fn new(place: &str, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            place: place.to_owned(),
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    pub(super) fn at(
        file: &str,
        line: u64,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self::new(&format!("{file}:{line}"), cause, remedy)
    }

    /// What to do about it.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

/// The name most like `wrong`, if any is like it at all.
pub fn nearest<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong: String = wrong
        .chars()
        .take(64)
        .flat_map(char::to_lowercase)
        .collect();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let by_edits = strsim::normalized_damerau_levenshtein(&wrong, &name);
        let is_part = wrong.len() >= 3 && (name.contains(&wrong) || wrong.contains(&name));
        if is_part { by_edits.max(0.6) } else { by_edits }
    };
    let scored = names.into_iter().map(|name| (likeness(name), name));
    scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
