//! Decodes and encodes versions 2 and 3 of the index file, as specified in `gitformat-index(5)`. Pure.

use std::ffi::CStr;

use rustix::fs::{FileType, Mode, Stat};

use crate::git::object_format::ObjectFormat;

const SIGNATURE: &[u8] = b"DIRC";
/// An entry starts with ten `stat` fields. Its id, its flags and its name follow.
const STAT_LENGTH: usize = 40;
const FLAGS_LENGTH: usize = 2;
/// Marks an entry that has a second field of flags, which only version 3 permits.
const EXTENDED_FLAG: u16 = 0x4000;
const ASSUME_UNCHANGED_FLAG: u16 = 0x8000;
const STAGE_MASK: u16 = 0x3000;
const FILE_MODE: u32 = 0o100644;
const EXECUTABLE_MODE: u32 = 0o100755;
const SYMLINK_MODE: u32 = 0o120000;
const SUBMODULE_MODE: u32 = 0o160000;

/// Seconds and nanoseconds, truncated as the index stores them.
pub type FileTime = (u32, u32);

/// The position of a `stat` field in an entry. Each has four bytes.
#[derive(Clone, Copy)]
enum StatField {
    ChangeSeconds = 0,
    ChangeNanoseconds = 1,
    ModificationSeconds = 2,
    ModificationNanoseconds = 3,
    Inode = 5,
    Mode = 6,
    Size = 9,
}

#[derive(Default)]
pub struct IndexFile<'a> {
    /// Sorted by name, and then by stage.
    pub entries: Vec<IndexEntry<'a>>,
    pub extensions: Vec<Extension<'a>>,
}

#[derive(Clone, Copy)]
pub struct IndexEntry<'a> {
    /// The whole encoded entry.
    pub bytes: &'a [u8],
    pub name: &'a [u8],
    flags: u16,
}

pub struct Extension<'a> {
    pub signature: &'a [u8; 4],
    pub data: &'a [u8],
}

impl<'a> IndexFile<'a> {
    /// Returns `None` if `bytes` is malformed, has another version, or has an extension that changes
    /// the meaning of the entries, as a split index and a sparse index do.
    pub fn decode(bytes: &'a [u8], format: ObjectFormat) -> Option<Self> {
        let hash_length = format.get_hash_length();
        let content = &bytes[..bytes.len().checked_sub(hash_length)?];
        let mut rest = content.strip_prefix(SIGNATURE)?;
        read_u32(&mut rest).filter(|version| matches!(version, 2 | 3))?;
        let mut index = Self::default();
        for _ in 0..read_u32(&mut rest)? {
            index.entries.push(IndexEntry::read(&mut rest, hash_length)?);
        }
        while !rest.is_empty() {
            let signature = rest.split_off(..4)?.first_chunk()?;
            let length = read_u32(&mut rest)? as usize;
            index.extensions.push(Extension { signature, data: rest.split_off(..length)? });
        }
        let is_optional = |extension: &Extension| extension.signature[0].is_ascii_uppercase();
        index.extensions.iter().all(is_optional).then_some(index)
    }

    pub fn encode(&self, format: ObjectFormat) -> Vec<u8> {
        let has_extended_flags = self.entries.iter().any(|entry| entry.flags & EXTENDED_FLAG != 0);
        let version: u32 = if has_extended_flags { 3 } else { 2 };
        let mut bytes = SIGNATURE.to_vec();
        bytes.extend(version.to_be_bytes());
        bytes.extend((self.entries.len() as u32).to_be_bytes());
        for entry in &self.entries {
            bytes.extend(entry.bytes);
        }
        for Extension { signature, data } in &self.extensions {
            bytes.extend(*signature);
            bytes.extend((data.len() as u32).to_be_bytes());
            bytes.extend(*data);
        }
        bytes.extend(format.compute_hash(&bytes));
        bytes
    }
}

impl<'a> IndexEntry<'a> {
    /// Removes the first entry from `bytes`.
    fn read(bytes: &mut &'a [u8], hash_length: usize) -> Option<Self> {
        let flags_offset = STAT_LENGTH + hash_length;
        let flags = u16::from_be_bytes(*bytes.get(flags_offset..)?.first_chunk()?);
        let flag_field_count = if flags & EXTENDED_FLAG == 0 { 1 } else { 2 };
        let name_offset = flags_offset + flag_field_count * FLAGS_LENGTH;
        let name = CStr::from_bytes_until_nul(bytes.get(name_offset..)?).ok()?.to_bytes();
        // The name is padded with one to eight NULs.
        let length = (name_offset + name.len() + 1).next_multiple_of(8);
        Some(Self { bytes: bytes.split_off(..length)?, name, flags })
    }

    pub fn is_unmerged(&self) -> bool {
        self.flags & STAGE_MASK != 0
    }

    /// Returns whether git has to read the file to detect a change, because it was not modified
    /// before the second `index_seconds`, in which the index was written.
    pub fn is_racy(&self, index_seconds: u32) -> bool {
        self.get_field(StatField::ModificationSeconds) >= index_seconds
    }

    /// Returns whether this is a file or a symbolic link without a flag that changes how git treats it.
    pub fn is_plain(&self) -> bool {
        self.flags & (ASSUME_UNCHANGED_FLAG | EXTENDED_FLAG | STAGE_MASK) == 0
            && self.get_field(StatField::Mode) != SUBMODULE_MODE
    }

    pub fn has_id(&self, id: &[u8]) -> bool {
        self.bytes[STAT_LENGTH..].starts_with(id)
    }

    pub fn get_size(&self) -> u32 {
        self.get_field(StatField::Size)
    }

    pub fn get_modification_time(&self) -> FileTime {
        let seconds = self.get_field(StatField::ModificationSeconds);
        (seconds, self.get_field(StatField::ModificationNanoseconds))
    }

    /// The change time covers the owner, but not the mode: with `core.fileMode=false` or `--chmod`, git
    /// stores a file's current timestamps with another mode.
    pub fn matches_stat(&self, stat: &Stat) -> bool {
        let is_executable = Mode::from_raw_mode(stat.st_mode).contains(Mode::XUSR);
        let mode = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if is_executable => EXECUTABLE_MODE,
            FileType::RegularFile => FILE_MODE,
            FileType::Symlink => SYMLINK_MODE,
            _ => return false,
        };
        let fields = [
            (StatField::ChangeSeconds, stat.st_ctime as u32),
            (StatField::ChangeNanoseconds, stat.st_ctime_nsec as u32),
            (StatField::ModificationSeconds, stat.st_mtime as u32),
            (StatField::ModificationNanoseconds, stat.st_mtime_nsec as u32),
            (StatField::Inode, stat.st_ino as u32),
            (StatField::Mode, mode),
            (StatField::Size, stat.st_size as u32),
        ];
        fields.into_iter().all(|(field, value)| self.get_field(field) == value)
    }

    fn get_field(&self, field: StatField) -> u32 {
        u32::from_be_bytes(self.bytes.as_chunks().0[field as usize])
    }
}

fn read_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?))
}
