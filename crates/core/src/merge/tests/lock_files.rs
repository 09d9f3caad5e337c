//! The verification of regenerated lock files.

use super::*;

const FORMATS: [LockFormat; 5] =
    [LockFormat::Cargo, LockFormat::Go, LockFormat::Npm, LockFormat::Pnpm, LockFormat::Yarn];

/// Returns a lock file with `pins`, which are words of a name and a digit, such as `a1`.
fn format_lock_file(format: LockFormat, pins: &str) -> String {
    let entries = pins.split(' ').map(|pin| {
        let (name, version) = pin.split_at(1);
        match format {
            LockFormat::Go => format!("{name} v{version} h1:x\n"),
            LockFormat::Npm => format!(r#", "node_modules/{name}": {{"version": "{version}"}}"#),
            LockFormat::Pnpm => format!("\n  {name}@{version}:\n    resolution: {{}}\n"),
            LockFormat::Yarn => format!("{name}@*:\n  resolved \"{name}-{version}.tgz\"\n"),
            _ => format!("[[package]]\nname = '{name}'\nversion = '{version}'\n"),
        }
    });
    let entries: String = entries.collect();
    match format {
        LockFormat::Npm => format!(r#"{{"packages": {{"": {{}}{entries}}}}}"#),
        LockFormat::Pnpm => format!("importers:\n  {pins}:\n\npackages:\n{entries}"),
        _ => entries,
    }
}

#[test]
fn a_regenerated_lock_file_must_have_exactly_the_pins_of_both_sides() {
    // Ours adds c and removes r. Theirs adds d and upgrades b.
    let versions = ["a1 b1 r1", "a1 b1 c1", "a1 b2 d1 r1"];
    for format in FORMATS {
        let contents = versions.map(|pins| format_lock_file(format, pins));
        for (pins, expected_count) in [
            ("a1 b2 c1 d1", 0),
            ("a2 b2 c1 d1", 2),
            ("a1 b1 c1 d1", 2),
            ("a1 b2 c1", 1),
            ("a1 b2 c1 d1 r1", 1),
        ] {
            let regenerated = format_lock_file(format, pins);
            let unexpected =
                format.find_unexpected_pins(contents.each_ref().map(String::as_str), &regenerated);
            assert_eq!(
                unexpected.map(|pins| pins.len()),
                Some(expected_count),
                "{format:?} {pins}"
            );
        }
    }
}

#[test]
fn an_unreadable_lock_file_cannot_be_verified() {
    assert_eq!(LockFormat::Uv.find_unexpected_pins(["", "", "<<<<<<< a"], ""), None);
    assert_eq!(LockFormat::Npm.find_unexpected_pins([""; 3], r#"{"dependencies": {}}"#), None);
}
