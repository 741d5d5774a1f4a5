//! Replies in a shape that is easy to assert on.

use redis::Value;

/// The accessors panic on a reply of another kind, and show it.
#[derive(Clone, PartialEq, Eq)]
pub enum Reply {
    Null,
    Int(i64),
    /// A simple, bulk or verbatim string.
    Bytes(Vec<u8>),
    /// The code, a space and the message.
    Error(String),
    /// An array, a set or a push.
    Array(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
}

impl Reply {
    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        match self {
            Self::Int(number) => *number,
            other => panic!("expected an integer, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            other => panic!("expected a string, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn items(&self) -> &[Reply] {
        match self {
            Self::Array(items) => items,
            other => panic!("expected an array, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        match self {
            Self::Error(error) => error,
            other => panic!("expected an error, got {other:?}"),
        }
    }

    /// The first word of an error; `None` for any other reply.
    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Error(error) => error.split(' ').next(),
            _ => None,
        }
    }

    /// A field of a map, or of the flat array that stands for one in RESP2.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Reply {
        let found = match self {
            Self::Map(pairs) => pairs.iter().find(|(key, _)| *key == name).map(|pair| &pair.1),
            _ => self.items().chunks(2).find(|pair| pair[0] == name).map(|pair| &pair[1]),
        };
        found.unwrap_or_else(|| panic!("no field {name} in {self:?}"))
    }
}

impl PartialEq<i64> for Reply {
    fn eq(&self, other: &i64) -> bool {
        *self == Self::Int(*other)
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, other: &&str) -> bool {
        matches!(self, Self::Bytes(bytes) if bytes == other.as_bytes())
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => write!(out, "null"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Bytes(bytes) => write!(out, "\"{}\"", bytes.escape_ascii()),
            Self::Error(error) => write!(out, "-{}", error.escape_debug()),
            Self::Array(items) => out.debug_list().entries(items).finish(),
            Self::Map(pairs) => out.debug_map().entries(pairs.iter().map(|(k, v)| (k, v))).finish(),
        }
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        match value {
            Value::Nil => Self::Null,
            Value::Int(number) => Self::Int(number),
            Value::Okay => Self::Bytes(b"OK".to_vec()),
            Value::BulkString(bytes) => Self::Bytes(bytes),
            Value::SimpleString(text) | Value::VerbatimString { text, .. } => {
                Self::Bytes(text.into())
            }
            Value::ServerError(error) => {
                Self::Error(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            Value::Array(items) | Value::Set(items) => {
                Self::Array(items.into_iter().map(Self::from).collect())
            }
            Value::Push { kind, data } => {
                let kind = Self::Bytes(kind.to_string().into());
                Self::Array([kind].into_iter().chain(data.into_iter().map(Self::from)).collect())
            }
            Value::Map(pairs) => {
                Self::Map(pairs.into_iter().map(|(k, v)| (k.into(), v.into())).collect())
            }
            other => Self::Bytes(format!("{other:?}").into()),
        }
    }
}
