//! The id that every process of a tree inherits, by which its orphans are found.

/// A random number in a range that no ordinary resource limit is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeId(u64);

impl TreeId {
    /// The environment variable that carries the id with the portable process API, and on Linux if `RLIMIT_LOCKS` cannot be set.
    pub const VARIABLE: &str = "TICKOFF_TREE_ID";
    const MIN: u64 = 1 << 62;

    pub fn generate() -> Self {
        // The two highest bits of a UUID's second half are its variant, and the others are random.
        Self(Self::MIN + uuid::Uuid::new_v4().as_u64_pair().1 % Self::MIN)
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|value| (Self::MIN..2 * Self::MIN).contains(value)).map(Self)
    }

    pub fn get(self) -> u64 {
        self.0
    }

    /// Parses one `NAME=VALUE` entry of an environment.
    pub fn from_environment_entry(entry: &str) -> Option<Self> {
        Self::parse(entry.strip_prefix(Self::VARIABLE)?.strip_prefix('=')?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generated_value_parses_as_tree_id() {
        let id = TreeId::generate();
        assert_eq!(TreeId::parse(&id.get().to_string()), Some(id));
        for limit in ["unlimited", "0", "1024", "18446744073709551615"] {
            assert_eq!(TreeId::parse(limit), None);
        }
    }
}
