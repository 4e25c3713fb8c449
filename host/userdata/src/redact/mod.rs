//! Hides bootstrap data's secrets in the output of its commands.
//!
//! Nothing marks which parts of the data are secret, so all of it is, except for the words that
//! [`words`] finds ordinary. The work is linear in the data and in the output.

mod words;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use words::{Kind, SHORTEST_SECRET};

use crate::Machine;
use crate::action::Action;

const HIDDEN: &str = "[hidden]";
/// This many bytes of a key or of encoded content are recognised on their own.
const PIECE: usize = 12;
/// Longer phrases are recognised by their pieces.
const LONGEST_PHRASE: usize = 96;

/// All that came from the data.
#[derive(Default)]
pub struct Secrets {
    texts: Vec<(Kind, Vec<u8>)>,
    passwords: Vec<String>,
    /// What people need in order to read an error, and the data did not make up.
    public: Vec<String>,
}

impl Secrets {
    pub fn new(actions: Vec<Action>, machine: &Machine) -> Self {
        let public = [
            &machine.hostname,
            &machine.instance_id,
            &machine.provider_id,
        ];
        let mut secrets = Self {
            public: public.map(String::clone).into(),
            ..Self::default()
        };
        for (name, value) in &machine.environment {
            secrets
                .texts
                .push((Kind::Commands, format!("{name}={value}").into_bytes()));
        }
        for action in actions {
            match action {
                Action::Write(file) => secrets.texts.push((Kind::File, file.content)),
                Action::Run(commands) => secrets.texts.push((Kind::Commands, commands.script)),
                Action::User(user) => {
                    secrets
                        .passwords
                        .extend(user.passwords.into_iter().map(|p| p.text));
                    secrets
                        .texts
                        .extend(user.keys.into_iter().map(|key| (Kind::File, key.into())));
                    secrets.public.push(user.name);
                }
                Action::Mount(mount) => secrets
                    .texts
                    .push((Kind::Commands, mount.rest.join(" ").into())),
                Action::Unit(unit) => secrets.public.push(unit.name),
                _ => {}
            }
        }
        secrets
    }

    pub fn hide(&self, output: &str) -> String {
        let mut search = Search::new(output);
        for password in &self.passwords {
            search.for_secret(password);
        }
        for (kind, bytes) in &self.texts {
            search.for_encoded(bytes);
            let text = String::from_utf8_lossy(bytes);
            let text = text.trim();
            for line in text.lines().map(str::trim) {
                search.for_line(line, *kind, line.len() == text.len());
                words::secrets_in(line, *kind, &mut |secret| search.for_secret(secret));
            }
        }
        for name in &self.public {
            search.phrases.remove(name.as_bytes());
        }
        replace(output, &search.hidden_bytes())
    }
}

/// What to look for in one output.
struct Search<'a> {
    output: &'a str,
    /// Each run of [`PIECE`] bytes in the output, and whether a secret has it too.
    pieces: HashMap<&'a [u8], bool>,
    /// Each run of [`SHORTEST_SECRET`] bytes in the output.
    runs: HashSet<&'a [u8]>,
    /// Each line of the output, and whether a file has it too.
    lines: HashMap<&'a str, bool>,
    /// Hidden where they stand between word boundaries.
    phrases: HashSet<Vec<u8>>,
}

impl<'a> Search<'a> {
    fn new(output: &'a str) -> Self {
        Self {
            output,
            pieces: output
                .as_bytes()
                .windows(PIECE)
                .map(|piece| (piece, false))
                .collect(),
            runs: output.as_bytes().windows(SHORTEST_SECRET).collect(),
            lines: output.lines().map(|line| (line.trim(), false)).collect(),
            phrases: HashSet::new(),
        }
    }

    fn for_line(&mut self, line: &str, kind: Kind, is_whole_text: bool) {
        if kind == Kind::Commands {
            return;
        }
        if let Some(found) = self.lines.get_mut(line) {
            *found = true;
        }
        let shortest = if is_whole_text {
            SHORTEST_SECRET
        } else {
            PIECE
        };
        if line.len() >= shortest && !words::is_location(line) {
            self.for_phrase(line.as_bytes());
        }
    }

    fn for_secret(&mut self, secret: &str) {
        self.for_phrase(secret.as_bytes());
        if words::looks_random(secret) {
            self.for_pieces(secret.as_bytes());
        }
        self.for_encoded(secret.as_bytes());
    }

    /// Base64 depends on where in a group of three the bytes begin, and on what follows them.
    fn for_encoded(&mut self, bytes: &[u8]) {
        for rest in (0..3).filter_map(|skip| bytes.get(skip..)) {
            self.for_pieces(STANDARD_NO_PAD.encode(rest).as_bytes());
        }
        if (SHORTEST_SECRET..PIECE).contains(&bytes.len()) {
            self.for_phrase(STANDARD_NO_PAD.encode(bytes).as_bytes());
            self.for_phrase(STANDARD_NO_PAD.encode([bytes, b"\n"].concat()).as_bytes());
        }
    }

    fn for_phrase(&mut self, phrase: &[u8]) {
        if phrase.len() > LONGEST_PHRASE {
            return self.for_pieces(phrase);
        }
        // Most of the data cannot occur in the output, and need not be kept.
        if phrase
            .windows(SHORTEST_SECRET)
            .all(|run| self.runs.contains(run))
        {
            self.phrases.insert(phrase.to_vec());
        }
    }

    fn for_pieces(&mut self, secret: &[u8]) {
        for piece in secret.windows(PIECE) {
            if let Some(found) = self.pieces.get_mut(piece) {
                *found = true;
            }
        }
    }

    fn hidden_bytes(&self) -> Vec<bool> {
        let bytes = self.output.as_bytes();
        let mut hidden = vec![false; bytes.len()];
        let mut hide = |range: Range<usize>| hidden.get_mut(range).unwrap_or_default().fill(true);
        for (start, piece) in bytes.windows(PIECE).enumerate() {
            if self.pieces.get(piece) == Some(&true) {
                hide(start..start + PIECE);
            }
        }
        let mut start = 0;
        for line in self.output.split_inclusive('\n') {
            if self.lines.get(line.trim()) == Some(&true) {
                hide(start..start + line.trim_end().len());
            }
            start += line.len();
        }
        self.phrase_ranges().for_each(&mut hide);
        words::generated_secrets(self.output).for_each(&mut hide);
        hidden
    }

    fn phrase_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let bytes = self.output.as_bytes();
        let is_letter = move |index: usize| bytes.get(index).is_some_and(u8::is_ascii_alphanumeric);
        let is_boundary = move |&at: &usize| at == 0 || !is_letter(at - 1) || !is_letter(at);
        (0..bytes.len())
            .filter(is_boundary)
            .filter_map(move |start| {
                let ends = (start + 1..=bytes.len().min(start + LONGEST_PHRASE)).rev();
                let mut ranges = ends.filter(is_boundary).map(|end| start..end);
                ranges.find(|range| {
                    bytes
                        .get(range.clone())
                        .is_some_and(|p| self.phrases.contains(p))
                })
            })
    }
}

/// Replaces each run of hidden bytes, along with the rest of the word that it ends in.
fn replace(output: &str, hidden: &[bool]) -> String {
    let mut shown = String::new();
    let mut hiding = false;
    for (index, character) in output.char_indices() {
        let hide = hidden.get(index) == Some(&true)
            || hiding && (character.is_ascii_alphanumeric() || character == '=');
        match (hide, hiding) {
            (true, false) => shown.push_str(HIDDEN),
            (true, true) => {}
            (false, _) => shown.push(character),
        }
        hiding = hide;
    }
    shown
}
