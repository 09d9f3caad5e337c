//! `tickoff doctor`: tests everything that a run needs. It does not modify the checkout, and uses no
//! tokens.

mod diagnosis;
mod report;
mod trial_run;

pub use self::diagnosis::Doctor;
pub use self::report::DoctorReport;
