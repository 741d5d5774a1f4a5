//! Reading the maps that servers reply. A missing field reads as empty.

use super::output::json_bytes;
use crate::net::{Fields, field};
use crate::text::inert;
use serde_json::{Value, json};

pub fn number(fields: &Fields, name: &str) -> u64 {
    field(fields, name).unwrap_or_default()
}

pub fn bytes(fields: &Fields, name: &str) -> Vec<u8> {
    field(fields, name).unwrap_or_default()
}

/// A field as a terminal may show it.
pub fn text(fields: &Fields, name: &str) -> String {
    match fields.get(name) {
        Some(redis::Value::Int(number)) => number.to_string(),
        _ => inert(bytes(fields, name)),
    }
}

pub fn list(fields: &Fields, name: &str) -> Vec<Fields> {
    field(fields, name).unwrap_or_default()
}

pub fn to_json(fields: &Fields) -> Value {
    let convert = |(name, value): (&String, &redis::Value)| {
        let value = match value {
            redis::Value::Int(number) => json!(number),
            redis::Value::Array(_) => list(fields, name).iter().map(to_json).collect(),
            _ => json_bytes(&bytes(fields, name)),
        };
        (name.clone(), value)
    };
    fields.iter().map(convert).collect()
}
