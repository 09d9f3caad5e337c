//! Assertions for the tests that freeze stored and documented JSON formats.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Asserts that `expected` is read as a `T` and written back byte for byte, and returns the value.
#[track_caller]
pub fn assert_round_trip<T: DeserializeOwned + Serialize>(expected: &str) -> T {
    let value: T =
        serde_json::from_str(expected).unwrap_or_else(|error| panic!("{error}: {expected}"));
    assert_eq!(serde_json::to_string(&value).unwrap(), expected);
    value
}

/// Returns the serialized names of all variants of the enum `T`, which serde lists in its error
/// for `json`. That must name a variant that does not exist.
#[track_caller]
pub fn list_variant_names<T: DeserializeOwned>(json: &str) -> Vec<String> {
    let error = serde_json::from_str::<T>(json).err().unwrap().to_string();
    let (_, names) = error.split_once("expected").unwrap();
    names.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

/// Asserts that the unit variants of `T` are written as exactly the space-separated `expected` names.
#[track_caller]
pub fn assert_variant_names<T: DeserializeOwned + Serialize>(expected: &str) {
    let mut expected: Vec<_> = expected.split_whitespace().collect();
    let mut actual = list_variant_names::<T>(r#""unknown""#);
    expected.sort();
    actual.sort();
    assert_eq!(actual, expected);
    for name in expected {
        assert_round_trip::<T>(&format!("\"{name}\""));
    }
}
