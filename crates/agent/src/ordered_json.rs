//! A JSON document that keeps the order of its keys, which `serde_json::Value` sorts.

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum OrderedValue {
    Object(OrderedObject),
    Array(Vec<OrderedValue>),
    Scalar(serde_json::Value),
}

impl OrderedValue {
    pub fn from_scalar(value: impl Into<serde_json::Value>) -> Self {
        Self::Scalar(value.into())
    }

    pub fn as_object_mut(&mut self) -> Option<&mut OrderedObject> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct OrderedObject(Vec<(String, OrderedValue)>);

impl OrderedObject {
    pub fn find_index(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(existing_key, _)| existing_key == key)
    }

    /// Inserts the entry at `index`, unless `key` is present.
    pub fn insert_if_absent(&mut self, index: usize, key: &str, value: OrderedValue) {
        if self.find_index(key).is_none() {
            self.0.insert(index, (key.to_owned(), value));
        }
    }

    /// Makes the entry the last one, replacing any with the same `key`.
    pub fn set_last(&mut self, key: &str, value: OrderedValue) {
        self.0.retain(|(existing_key, _)| existing_key != key);
        self.0.push((key.to_owned(), value));
    }

    /// Returns the value of `key`, after appending an empty object if it is absent.
    pub fn get_or_append(&mut self, key: &str) -> &mut OrderedValue {
        let index = self.find_index(key).unwrap_or(self.0.len());
        self.insert_if_absent(index, key, OrderedValue::Object(Self::default()));
        &mut self.0[index].1
    }
}

impl Serialize for OrderedObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for OrderedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = OrderedObject;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<OrderedObject, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(OrderedObject)
    }
}
