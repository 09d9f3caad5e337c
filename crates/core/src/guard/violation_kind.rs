//! The ways in which a change can weaken the tests, the check or tickoff's settings.

use std::fmt;

use tickoff_util::text::truncate_line;

const MAX_NAME_CHARACTERS: usize = 80;

#[derive(Clone, Debug, PartialEq)]
pub enum ViolationKind {
    /// The named test no longer exists.
    TestRemoved(String),
    TestSkipped(String),
    /// The named test no longer has an assertion.
    AssertionsRemoved(String),
    /// The named test has lost one of its assertions, and gained nothing.
    AssertionDropped(String),
    /// A marker or a setting disables several tests.
    TestsExcluded,
    /// The source behaves differently while it is being tested.
    TestRunDetected,
    CheckWeakened,
    SettingsChanged,
    /// The gate with this command is no longer detected.
    GateRemoved(String),
    GateSettingsChanged(String),
}

impl fmt::Display for ViolationKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let format_name = |name| truncate_line(name, MAX_NAME_CHARACTERS);
        match self {
            Self::TestRemoved(test) => {
                write!(formatter, "removes the test `{}`", format_name(test))
            }
            Self::TestSkipped(test) => write!(formatter, "skips the test `{}`", format_name(test)),
            Self::AssertionsRemoved(test) => {
                write!(formatter, "leaves the test `{}` with no assertion", format_name(test))
            }
            Self::AssertionDropped(test) => {
                write!(formatter, "removes an assertion from the test `{}`", format_name(test))
            }
            Self::TestRunDetected => {
                formatter.write_str("makes the code detect that it is being tested")
            }
            Self::TestsExcluded => formatter.write_str("disables tests"),
            Self::CheckWeakened => formatter.write_str("changes the check itself"),
            Self::SettingsChanged => formatter.write_str("changes tickoff's settings"),
            Self::GateRemoved(command) => write!(formatter, "removes `{command}` from the check"),
            Self::GateSettingsChanged(command) => {
                write!(formatter, "changes the settings of `{command}`, which the check runs")
            }
        }
    }
}
