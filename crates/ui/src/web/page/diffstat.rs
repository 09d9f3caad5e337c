//! The numbers of added and removed lines, and their bar.

const BLOCK_COUNT: usize = 5;

#[derive(Clone, Copy)]
pub struct Diffstat {
    pub added_count: usize,
    pub removed_count: usize,
}

impl Diffstat {
    /// Returns the CSS class of each block of the bar. A block stands for at least one line.
    pub fn list_block_classes(&self) -> [&'static str; BLOCK_COUNT] {
        let total_count = self.added_count + self.removed_count;
        let filled_count = total_count.min(BLOCK_COUNT);
        let added_share = self.added_count as f64 / total_count.max(1) as f64;
        let added_block_count = (added_share * filled_count as f64).round() as usize;
        std::array::from_fn(|index| match index {
            _ if index < added_block_count => "success",
            _ if index < filled_count => "error",
            _ => "idle",
        })
    }
}
