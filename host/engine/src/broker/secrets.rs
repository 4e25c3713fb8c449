//! Keeps the secrets that a plugin has been given out of arguments, messages and plans.

use serde_json::Value;

/// Shorter ones occur in ordinary text by chance.
const SHORTEST: usize = 4;

#[derive(Default)]
pub struct Revealed {
    /// Longest first, so that one which holds another is hidden whole.
    texts: Vec<String>,
}

impl Revealed {
    pub fn add(&mut self, secret: &str) {
        self.add_text(secret);
        if let Ok(Value::Object(fields)) = serde_json::from_str(secret) {
            let private = fields.iter().filter(|(name, _)| *name != "username");
            private
                .filter_map(|(_, value)| value.as_str())
                .for_each(|text| self.add_text(text));
        }
        self.texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
    }

    fn add_text(&mut self, text: &str) {
        let quoted = Value::from(text).to_string();
        let password = url::Url::parse(text)
            .ok()
            .and_then(|url| url.password().map(String::from));
        for form in [
            text.trim(),
            quoted.trim_matches('"'),
            password.as_deref().unwrap_or_default(),
        ] {
            if form.len() >= SHORTEST && !self.texts.iter().any(|known| known == form) {
                self.texts.push(form.into());
            }
        }
    }

    pub fn occur_in(&self, text: &str) -> bool {
        self.texts.iter().any(|secret| text.contains(secret))
    }

    pub fn redact(&self, text: &str) -> String {
        self.texts
            .iter()
            .fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_secret_is_hidden_as_typed_and_as_quoted() {
        let mut revealed = Revealed::default();
        revealed.add(
            r#"{"username":"admin","password":"s3\"cret","httpProxy":"http://u:hunter2@proxy"}"#,
        );
        let shown = revealed.redact(r#"admin s3"cret "s3\"cret" hunter2"#);
        assert_eq!(shown, r#"admin [hidden] "[hidden]" [hidden]"#);
        assert!(!revealed.occur_in("/etc/admin.conf"));
    }
}
