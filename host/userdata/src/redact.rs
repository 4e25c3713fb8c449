//! Hides bootstrap data's secrets in the output of its commands.

use crate::Machine;
use crate::action::Action;

pub struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub fn new(actions: Vec<Action>, _: &Machine) -> Self {
        let text = |action| match action {
            Action::Write(file) => Some(file.content),
            Action::Run(commands) => Some(commands.script),
            _ => None,
        };
        Self(actions.into_iter().filter_map(text).collect())
    }

    pub fn hide(&self, output: &str) -> String {
        let texts: Vec<_> = self
            .0
            .iter()
            .map(|text| String::from_utf8_lossy(text))
            .collect();
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        words
            .filter(|word| word.len() >= 12)
            .fold(output.to_owned(), |output, word| {
                output.replace(word, "[hidden]")
            })
    }
}
