//! What the command prints: no passwords, and nothing that a terminal would act on.

use super::exit::{Exit, IO_ERROR};
use crate::text::inert;
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

pub fn say(message: impl Display) {
    // In one write, and without the panic of eprintln when nobody listens.
    let _ = io::stderr().write_all(format!("dlock: {message}\n").as_bytes());
}

/// Prints the message, and returns the status.
pub fn report(exit: Exit) -> u8 {
    exit.message.inspect(|message| say(message));
    exit.status
}

pub fn print(text: impl AsRef<[u8]>) -> Result<(), Exit> {
    let mut out = io::stdout();
    out.write_all(text.as_ref()).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::quiet(0),
        _ => Exit::new(IO_ERROR, format!("cannot write: {error}")),
    })
}

/// An argument as a message may quote it. A URL may have been typed in the wrong place.
pub fn argument(argument: impl AsRef<OsStr>) -> String {
    let text = inert(argument.as_ref().as_bytes());
    match text.split_once(':') {
        Some((start, rest)) if rest.contains(['@', '?']) => format!("{start}:***"),
        _ => text,
    }
}

/// A string if the bytes are UTF-8, and `{"hex": …}` if not.
pub fn json_bytes(bytes: &[u8]) -> Value {
    let hex = || bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    str::from_utf8(bytes).map_or_else(|_| json!({ "hex": hex() }), Value::from)
}

/// One line of printable ASCII. serde_json would let DEL, C1 and bidi controls through.
pub fn json_line(value: &Value) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.to_string().encode_utf16().map(escape).collect::<String>() + "\n"
}
