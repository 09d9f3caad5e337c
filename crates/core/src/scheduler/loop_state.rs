//! Decides which prompt `tickoff loop` sends next, and when the loop ends.

#[derive(Clone, Copy, Debug)]
pub struct LoopLimits {
    pub prompt_count: usize,
    pub max_iterations: Option<usize>,
    /// The number of iterations that must declare the loop complete.
    pub required_confirmations: usize,
    /// The number of consecutive iterations without a change that is allowed for each prompt.
    pub max_idle_count: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct IterationResult {
    /// The agent declared the loop complete, and the check passed.
    pub is_confirmed: bool,
    pub has_changes: bool,
    /// The agent declared the loop complete, and the check failed.
    pub has_failed_check: bool,
}

#[derive(Debug, PartialEq)]
pub enum LoopStatus {
    /// The loop continues. Holds the index of the next prompt.
    Running(usize),
    Complete,
    Idle,
    IterationLimitReached,
}

pub struct LoopState {
    limits: LoopLimits,
    pub iteration_count: usize,
    /// The number of iterations since the last one that changed a file.
    pub idle_count: usize,
    /// The last iteration ended with `has_failed_check`.
    pub has_last_check_failed: bool,
    /// The prompt index of each confirmation that is still valid.
    confirming_prompt_indices: Vec<usize>,
}

impl LoopState {
    pub fn new(limits: LoopLimits) -> Self {
        Self {
            limits,
            iteration_count: 0,
            idle_count: 0,
            has_last_check_failed: false,
            confirming_prompt_indices: Vec::new(),
        }
    }

    pub fn record_iteration(&mut self, iteration: IterationResult) {
        let prompt_index = self.iteration_count % self.limits.prompt_count;
        self.iteration_count += 1;
        self.has_last_check_failed = iteration.has_failed_check;
        if iteration.is_confirmed {
            self.confirming_prompt_indices.push(prompt_index);
        } else if iteration.has_changes || self.confirming_prompt_indices.contains(&prompt_index) {
            // A prompt that has never confirmed may not ask for the completion phrase, so only its
            // changes reset the confirmations.
            self.confirming_prompt_indices.clear();
        }
        self.idle_count = if iteration.has_changes { 0 } else { self.idle_count + 1 };
    }

    pub fn count_confirmations(&self) -> usize {
        self.confirming_prompt_indices.len()
    }

    pub fn get_status(&self) -> LoopStatus {
        let LoopLimits {
            prompt_count,
            max_iterations,
            required_confirmations,
            max_idle_count: max_idle,
        } = self.limits;
        if self.count_confirmations() >= required_confirmations {
            LoopStatus::Complete
        } else if max_iterations.is_some_and(|max| self.iteration_count >= max) {
            LoopStatus::IterationLimitReached
        } else if self.count_confirmations() == 0
            && max_idle.is_some_and(|max| self.idle_count / prompt_count >= max)
        {
            LoopStatus::Idle
        } else {
            LoopStatus::Running(self.iteration_count % prompt_count)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: LoopLimits = LoopLimits {
        prompt_count: 1,
        max_iterations: Some(9),
        required_confirmations: 1,
        max_idle_count: Some(2),
    };

    /// Runs one iteration for each character of `script`: `w` changes a file, `.` changes nothing,
    /// and `!` confirms.
    fn run_script(limits: LoopLimits, script: &str) -> LoopStatus {
        let mut state = LoopState::new(limits);
        for iteration in script.chars() {
            assert!(matches!(state.get_status(), LoopStatus::Running(_)), "{script} ended early");
            state.record_iteration(IterationResult {
                is_confirmed: iteration == '!',
                has_changes: iteration == 'w',
                ..IterationResult::default()
            });
        }
        state.get_status()
    }

    #[test]
    fn a_loop_ends_when_complete_idle_or_at_the_iteration_limit() {
        assert_eq!(run_script(LIMITS, "w.!"), LoopStatus::Complete);
        assert_eq!(run_script(LIMITS, ".w.."), LoopStatus::Idle);
        assert_eq!(run_script(LIMITS, "wwwwwwwww"), LoopStatus::IterationLimitReached);
        assert_eq!(run_script(LIMITS, "wwwwwwww!"), LoopStatus::Complete);
    }

    #[test]
    fn confirmations_are_reset_by_a_change_or_by_a_prompt_that_stops_confirming() {
        let three_confirmations = LoopLimits { required_confirmations: 3, ..LIMITS };
        assert_eq!(run_script(three_confirmations, "!!w!!!"), LoopStatus::Complete);
        assert_eq!(
            run_script(LoopLimits { prompt_count: 2, ..three_confirmations }, ".!.!.!"),
            LoopStatus::Complete
        );
        assert_eq!(
            run_script(LoopLimits { prompt_count: 2, ..three_confirmations }, "!.!w!"),
            LoopStatus::Running(1)
        );
        assert_eq!(
            run_script(LoopLimits { max_iterations: None, ..three_confirmations }, "!."),
            LoopStatus::Idle
        );
    }

    #[test]
    fn prompts_rotate_and_each_has_its_own_idle_limit() {
        let three_prompts = LoopLimits { prompt_count: 3, ..LIMITS };
        assert_eq!(run_script(three_prompts, "w...."), LoopStatus::Running(2));
        assert_eq!(run_script(three_prompts, "......"), LoopStatus::Idle);
    }
}
