//! Replies that are maps.

use redis::{FromRedisValue, Value};
use std::collections::HashMap;

pub(crate) type Fields = HashMap<String, Value>;

pub(crate) fn field<T: FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    T::from_redis_value_ref(fields.get(name)?).ok()
}
