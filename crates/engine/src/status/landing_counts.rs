//! Counts landed tasks by their evidence.

use tickoff_core::outcome::{EvidenceStatus, LandingDetails};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LandingCounts {
    pub total: usize,
    pub proved: usize,
    pub unproved: usize,
    pub unchecked: usize,
    pub unchanged: usize,
}

impl LandingCounts {
    pub fn add_tasks<'a>(mut self, tasks: impl Iterator<Item = &'a LandingDetails>) -> Self {
        for details in tasks {
            self.total += 1;
            match details.evidence.status {
                EvidenceStatus::Proved => self.proved += 1,
                EvidenceStatus::Unproved | EvidenceStatus::Unmeasured => self.unproved += 1,
                EvidenceStatus::Unchecked => self.unchecked += 1,
                EvidenceStatus::Unknown => {}
            }
            self.unchanged += usize::from(details.unchanged.is_some());
        }
        self
    }
}
