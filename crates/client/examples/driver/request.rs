//! A line of input, and its answer.

use dlock_client::{Error, ErrorKind};
use std::collections::HashMap;
use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

/// Words of the form `name=value`.
pub struct Options(HashMap<String, String>);

impl Options {
    pub fn parse(words: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let split = |word: &str| word.split_once('=').map(|(a, b)| (a.into(), b.into()));
        Self(words.map(|word| split(word.as_ref()).expect("name=value")).collect())
    }

    pub fn get<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        self.0.get(name).map(|value| value.parse().expect(name))
    }

    pub fn need<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.get(name).expect(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn time(&self, name: &str) -> Option<Duration> {
        self.get(name).map(Duration::from_millis)
    }

    pub fn wait(&self) -> Duration {
        match self.text("wait") {
            Some("forever") | None => Duration::MAX,
            Some(_) => Duration::from_millis(self.need("wait")),
        }
    }
}

pub struct Request {
    pub id: String,
    pub verb: String,
    pub options: Options,
}

/// An error's kind and message.
pub struct Failure(pub &'static str, pub String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Busy => "busy",
            ErrorKind::Grace => "grace",
            ErrorKind::Deadlock => "deadlock",
            ErrorKind::Lost | ErrorKind::Unconfirmed => "lost",
            ErrorKind::Unavailable => "unavailable",
            ErrorKind::NoModule => "nomodule",
            ErrorKind::Denied => "denied",
            ErrorKind::Invalid => "invalid",
            _ => "refused",
        };
        Self(kind, error.to_string())
    }
}

impl Request {
    pub fn parse(line: &str) -> Self {
        let mut words = line.split_whitespace();
        let [id, verb] = ["an ID", "a verb"].map(|what| words.next().expect(what).into());
        Self { id, verb, options: Options::parse(words) }
    }

    /// Whether it is the first request for its ID.
    pub fn is_new(&self) -> bool {
        matches!(&*self.verb, "acquire" | "resume" | "many" | "count")
    }

    /// The keys of `many`.
    pub fn numbered_keys(&self) -> impl Iterator<Item = String> {
        let prefix: String = self.options.need("prefix");
        (0..self.options.need::<u32>("count")).map(move |number| format!("{prefix}{number}"))
    }

    pub fn say(&self, answer: &str) {
        println!("{} {answer}", self.id);
    }

    pub fn answer(&self, result: Result<impl AsRef<str>, impl Into<Failure>>) {
        match result.map_err(Into::into) {
            Ok(answer) => self.say(answer.as_ref()),
            Err(Failure(kind, message)) => self.say(&format!("error {kind} {message}")),
        }
    }

    pub fn answer_left(&self, left: Result<Duration, Error>) {
        self.answer(left.map(|left| format!("left {}", left.as_millis())));
    }
}
