//! Text and bytes as shell source.

/// One shell word. `text` must hold no NUL, which no word can.
pub fn word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A simple command with each of `arguments` quoted.
pub fn call<S: AsRef<str>>(name: &str, arguments: impl IntoIterator<Item = S>) -> String {
    let mut command = name.to_owned();
    for argument in arguments {
        command.push(' ');
        command.push_str(&word(argument.as_ref()));
    }
    command
}

/// A command that prints `bytes`. `printf` is built in, so they reach no process's arguments.
pub fn print(bytes: &[u8]) -> String {
    let mut command = String::from("printf '");
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'%' => command.push_str("%%"),
            b'\n' => command.push_str(r"\n"),
            b'-' if index == 0 => command.push_str(r"\055"),
            b' '..=b'~' if byte != b'\'' && byte != b'\\' => command.push(char::from(byte)),
            _ => {
                command.push('\\');
                command.extend([6, 3, 0].map(|shift| char::from(b'0' + (byte >> shift & 7))));
            }
        }
    }
    command.push('\'');
    command
}
