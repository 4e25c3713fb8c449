//! Prints text that a machine or a plugin may have chosen.

use std::io::{self, Write};

/// Writes lines to standard output. Work goes on if nobody reads them any more.
pub fn print(text: &str) {
    write(io::stdout(), text);
}

/// Writes lines to standard error, likewise.
pub fn eprint(text: &str) {
    write(io::stderr(), text);
}

fn write(mut stream: impl Write, text: &str) {
    // One write, so that the lines of two hosts do not mix.
    let _ = stream.write_all(format!("{}\n", printable(text)).as_bytes());
}

/// The text without what could steer a terminal. Line ends and tabs stay.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .filter(|&c| matches!(c, '\n' | '\t') || !(c.is_control() || reorders(c)))
        .collect()
}

/// Printable text on one line, so that it cannot pose as another host's.
pub fn one_line(text: &str) -> String {
    printable(text).trim_end().replace(['\n', '\t'], " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_line_ends_from_a_machine_are_removed() {
        let hostile = "a\u{1b}[2J\r\u{9b}b\u{7}\u{202e}\nc: done\n";
        assert_eq!(printable(hostile), "a[2Jb\nc: done\n");
        assert_eq!(one_line(hostile), "a[2Jb c: done");
    }
}
