//! Tells the words that errors are made of from those that could be secret.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

/// Hiding anything shorter would shred the output and protect little.
pub const SHORTEST_SECRET: usize = 4;
/// From this length, letters mixed with digits are taken for a key wherever they stand.
const KEY_LENGTH: usize = 16;
const LONGEST_PLAIN_WORD: usize = 14;

/// Parts of the names of settings whose values are secret, however ordinary they look.
const SECRET_NAMES: [&str; 7] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "credential",
    "bearer",
];
/// Such settings' values that are not.
const SWITCH_VALUES: [&str; 5] = ["true", "false", "null", "none", "file"];
/// Words of messages that would otherwise look made up.
const COMMON_WORDS: [&str; 6] = ["WARNING", "FAILED", "base64", "sha256", "sha512", "x86_64"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Commands,
}

/// Calls `found` with each part of `line` that could be secret.
pub fn secrets_in(line: &str, kind: Kind, found: &mut impl FnMut(&str)) {
    named_secrets(line, found);
    let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"+/_.-".contains(c);
    for (position, piece) in line.split_inclusive(is_separator).enumerate() {
        let word = piece.trim_end_matches(is_separator).trim_end_matches('.');
        let is_setting = piece.ends_with([':', '=']) && !word.contains(char::is_numeric);
        let is_program = position == 0 && kind == Kind::Commands && !looks_random(word);
        let is_kind = line.starts_with("kind:");
        if word.contains('/') && !looks_like_base64(word) {
            let parts = word.split('/');
            parts
                .filter(|part| has_key(part) || is_shouted(part))
                .for_each(&mut *found);
        } else if is_shouted(word) || !(is_setting || is_program || is_kind || is_ordinary(word)) {
            found(word);
        }
    }
}

/// Values such as those of `password: x`, `TOKEN=x`, `--token x` and `https://user:x@host`.
fn named_secrets(line: &str, found: &mut impl FnMut(&str)) {
    let names_secret = |name: &str| {
        let name = name.to_ascii_lowercase();
        !name.contains('/') && SECRET_NAMES.iter().any(|part| name.contains(part))
    };
    let mut report = |value: &str| {
        let value = value.trim_matches(|c| "\"',;".contains(c));
        let is_public =
            SWITCH_VALUES.contains(&value) || value.starts_with('-') || is_location(value);
        if value.len() >= SHORTEST_SECRET && !is_public {
            found(value);
        }
    };
    let mut previous = "";
    for word in line.split_whitespace().filter(|word| *word != "=") {
        let introduces = previous.ends_with(':') || previous.starts_with('-');
        let is_assigned = previous.eq_ignore_ascii_case("password") || previous == "Bearer";
        let is_login =
            previous == "-p" || ["-u", "--user"].contains(&previous) && word.contains(':');
        if is_assigned || introduces && names_secret(previous) || is_login {
            report(word.split_once(':').map_or(word, |(_, password)| password));
        }
        for setting in word.split([',', '&', '?']) {
            match setting.split_once(['=', ':']) {
                Some((name, value)) if names_secret(name) => report(value),
                _ => {}
            }
        }
        let login = word
            .split_once("://")
            .and_then(|(_, rest)| rest.rsplit_once('@'));
        if let Some((login, _)) = login {
            report(
                login
                    .split_once(':')
                    .map_or(login, |(_, password)| password),
            );
        }
        previous = word;
    }
}

/// Tokens and keys that the commands made themselves, which only their look gives away.
pub fn generated_secrets(output: &str) -> impl Iterator<Item = Range<usize>> {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mut end = 0;
    let mut previous = "";
    output
        .split_inclusive(is_separator)
        .filter_map(move |piece| {
            let (start, before) = (end, std::mem::replace(&mut previous, piece));
            end += piece.len();
            let run = piece.trim_end_matches(is_separator);
            let is_join_token =
                before.len() == 7 && before.ends_with('.') && run.len() == KEY_LENGTH;
            if is_join_token {
                return Some(start - before.len()..start + run.len());
            }
            has_key(run).then_some(start..start + run.len())
        })
}

/// A path or an address.
pub fn is_location(word: &str) -> bool {
    let is_path = word.starts_with('/') && !word.contains(' ') && !has_key(word);
    is_path && !looks_like_base64(word)
        || word.parse::<IpAddr>().is_ok()
        || word.parse::<SocketAddr>().is_ok()
}

/// Whether letters and digits are mixed as in no word.
pub fn looks_random(word: &str) -> bool {
    mixed_runs(word).any(|run| run.len() >= 6) || looks_like_base64(word)
}

fn has_key(word: &str) -> bool {
    mixed_runs(word).any(|run| run.len() >= KEY_LENGTH)
}

fn mixed_runs(word: &str) -> impl Iterator<Item = &str> {
    word.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|run| {
            run.contains(|c: char| c.is_ascii_digit())
                && run.contains(|c: char| c.is_ascii_alphabetic())
        })
}

fn looks_like_base64(word: &str) -> bool {
    let count = |class: fn(&u8) -> bool| word.bytes().filter(class).count();
    word.len() >= KEY_LENGTH
        && !word.contains(['.', '-', '_'])
        && count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 5 >= word.len()
}

/// Capitals joined by hyphens, which no program, path or setting is.
fn is_shouted(word: &str) -> bool {
    word.len() >= 8
        && word.trim_matches('-').contains('-')
        && word.contains(char::is_uppercase)
        && !word.contains(char::is_lowercase)
}

fn is_ordinary(word: &str) -> bool {
    let is_lower = |text: &str| text.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_plain = word.len() <= LONGEST_PLAIN_WORD
        && word
            .strip_prefix(|c: char| c.is_ascii_alphabetic())
            .is_some_and(is_lower);
    let is_option = word.starts_with('-') && word.split('-').all(is_lower) && word.len() > 1;
    word.len() < 6 || is_plain || is_option || COMMON_WORDS.contains(&word) || is_dotted_name(word)
}

/// An IPv4 address, a version, a DNS name or a file's name.
fn is_dotted_name(word: &str) -> bool {
    let Some((_, last)) = word.rsplit_once('.') else {
        return false;
    };
    last.len() <= 12 && !word.contains(char::is_uppercase) && !has_key(word)
}
