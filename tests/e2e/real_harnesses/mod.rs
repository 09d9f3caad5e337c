//! The real agent CLIs against the scripted model servers in `tests/support/`.

mod conformance;
mod documented_table;
mod fixture;
mod specific;
