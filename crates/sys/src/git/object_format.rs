//! The hash function of a repository's object ids and index checksums.

use anyhow::{Result, bail};
use sha1::{Digest, Sha1};
use sha2::Sha256;

#[derive(Clone, Copy, Debug)]
pub enum ObjectFormat {
    Sha1,
    Sha256,
}

impl ObjectFormat {
    /// Parses the output of `git rev-parse --show-object-format`.
    pub(super) fn parse(name: &str) -> Result<Self> {
        match name {
            "sha1" => Ok(Self::Sha1),
            "sha256" => Ok(Self::Sha256),
            _ => bail!("the repository's object format {name} is not supported"),
        }
    }

    /// Returns the length of a hash in bytes.
    pub(super) fn get_hash_length(self) -> usize {
        match self {
            Self::Sha1 => Sha1::output_size(),
            Self::Sha256 => Sha256::output_size(),
        }
    }

    pub(super) fn compute_hash(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha1 => Sha1::digest(bytes).to_vec(),
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
        }
    }
}
