//! Atomic writes, private files, copying and removal that do not follow symbolic links, and file locks.

mod lock;

use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use fs_err::os::unix::fs::OpenOptionsExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::lock::{FairLock, FileLock};

/// The format version of every stored record. `docs/formats.md` describes the records.
pub const FORMAT_VERSION: u32 = 1;

/// Creates or truncates a file that only the user can read, because logs and prompts can hold secrets.
pub fn create_private_file(path: &Path) -> Result<std::fs::File> {
    let mut options = fs_err::File::options();
    Ok(options.write(true).create(true).truncate(true).mode(0o600).open(path)?.into())
}

/// Creates `path` and its missing parents, accessible only by the user.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create {}", path.display()))
}

/// Creates a directory that only the user can access. Fails if `path` exists.
pub fn create_new_private_dir(path: &Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().mode(0o700).create(path)
}

/// Creates a directory that is ignored by git and by tools that follow `.gitignore`.
pub fn create_ignored_dir(path: &Path) -> Result<()> {
    fs_err::create_dir_all(path)?;
    let ignore = path.join(".gitignore");
    if !ignore.exists() {
        write_atomically(&ignore, b"*\n")?;
    }
    Ok(())
}

/// Replaces the content of `path`. A reader sees the old or the new content, never a partial write.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Closes `file`, and flushes it to the disk first if `is_durable`. Unlike a drop, this reports an
/// error, which is how a network file system reports a full disk or an exceeded quota.
pub(crate) fn close_file(file: std::fs::File, is_durable: bool) -> std::io::Result<()> {
    if is_durable {
        file.sync_all()?;
    }
    Ok(nix::unistd::close(file)?)
}

/// Writes `record` to `path` as JSON, atomically.
pub fn write_record(path: &Path, record: &impl Serialize) -> Result<()> {
    write_atomically(path, &serde_json::to_vec(record)?)
}

/// Reads the JSON record at `path`. Returns `None` if the file is missing, and fails if it cannot be parsed.
pub fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = ignore_not_found(fs_err::read(path))? else { return Ok(None) };
    serde_json::from_slice(&bytes).with_context(|| format!("cannot read {}", path.display()))
}

/// Like [`read_record`], for a caller that will overwrite `path`. A file that cannot be parsed is
/// renamed to `<name>.unreadable-<time>` and treated as missing, so that its content is not lost.
pub fn read_record_or_quarantine<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match read_record(path) {
        Err(error) if error.is::<serde_json::Error>() => {
            let suffix = format!("unreadable-{}", jiff::Timestamp::now().as_millisecond());
            let destination = path.with_added_extension(suffix);
            ignore_not_found(fs_err::rename(path, &destination))?;
            tracing::debug!(destination = %destination.display(), "quarantined an unreadable record");
            Ok(None)
        }
        result => result,
    }
}

/// Removes the file, symbolic link or directory tree at `path`, if it exists. Never follows a link.
pub fn remove_path(path: &Path) -> Result<()> {
    match ignore_not_found(fs_err::symlink_metadata(path))? {
        // Some caches, such as Go's, consist of read-only directories.
        Some(metadata) if metadata.is_dir() => fs_err::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs_err::remove_dir_all(path)
        })?,
        Some(_) => fs_err::remove_file(path)?,
        None => {}
    }
    Ok(())
}

/// Removes the files below `directory` in parallel, and ignores errors. Never follows a symbolic link.
pub fn remove_files(directory: &Path) {
    if directory.is_symlink() {
        return;
    }
    ignore::WalkBuilder::new(directory).standard_filters(false).build_parallel().run(|| {
        Box::new(|entry| {
            let file =
                entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
            if let Some(file) = file {
                _ = std::fs::remove_file(file.path());
            }
            ignore::WalkState::Continue
        })
    });
}

/// Makes `directory` and every directory below it writable by the user.
pub fn make_writable(directory: &Path) {
    _ = std::fs::set_permissions(directory, std::os::unix::fs::PermissionsExt::from_mode(0o755));
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| make_writable(&entry.path()));
}

/// Copies the file or symbolic link at `source` to `destination`, and replaces what is there.
/// Does nothing if `source` is missing or of another type.
pub fn copy_file(source: &Path, destination: &Path) -> Result<()> {
    let metadata = ignore_not_found(fs_err::symlink_metadata(source))?;
    let Some(metadata) = metadata.filter(|metadata| metadata.is_file() || metadata.is_symlink())
    else {
        return Ok(());
    };
    prepare_destination(destination)?;
    if metadata.is_symlink() {
        return Ok(fs_err::os::unix::fs::symlink(fs_err::read_link(source)?, destination)?);
    }
    reflink_copy::reflink_or_copy(source, destination)
        .with_context(|| format!("cannot copy {}", source.display()))?;
    Ok(fs_err::set_permissions(destination, metadata.permissions())?)
}

/// Copies the file `path` from `source_root` to `destination_root`, unless a symbolic link would
/// redirect it outside `destination_root`.
pub fn copy_file_within_root(
    source_root: &Path,
    destination_root: &Path,
    path: &Path,
) -> Result<()> {
    if !is_inside_root(destination_root, path) {
        return Ok(());
    }
    copy_file(&source_root.join(path), &destination_root.join(path))
}

/// Returns whether the parent directory of `path` resolves inside `root`, which must be canonical.
pub fn is_inside_root(root: &Path, path: &Path) -> bool {
    let absolute = root.join(path);
    let nearest =
        absolute.ancestors().skip(1).find(|directory| directory.symlink_metadata().is_ok());
    nearest
        .and_then(|directory| directory.canonicalize().ok())
        .is_some_and(|canonical_path| canonical_path.starts_with(root) && canonical_path.is_dir())
}

/// Returns whether `path` exists below `root` with exactly this case, also on a case-insensitive file system.
pub fn exists_with_exact_case(root: &Path, path: &Path) -> bool {
    path.ancestors().all(|prefix| {
        let Some((parent, name)) = prefix.parent().zip(prefix.file_name()) else { return true };
        let mut entries = root.join(parent).read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name() == name)
    })
}

/// Removes every entry of `directory`, or creates it.
pub fn clear_directory(directory: &Path) -> Result<()> {
    fs_err::create_dir_all(directory)?;
    fs_err::read_dir(directory)?.try_for_each(|entry| remove_path(&entry?.path()))
}

/// Removes what is at `path`, and creates its parent directory.
pub fn prepare_destination(path: &Path) -> Result<()> {
    remove_path(path)?;
    Ok(fs_err::create_dir_all(path.parent().unwrap_or(path))?)
}

/// Returns the files and symbolic links at or below `root.join(path)`, relative to `root`.
/// Directories for which `is_skipped` holds are not entered.
pub fn list_files(root: &Path, path: &Path, is_skipped: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![path.components().collect::<PathBuf>()];
    while let Some(path) = pending.pop() {
        let absolute = root.join(&path);
        match absolute.symlink_metadata() {
            Ok(metadata) if !metadata.is_dir() => files.push(path),
            Ok(_) if !is_skipped(&absolute) => {
                let entries = absolute.read_dir().into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| path.join(entry.file_name())));
            }
            _ => {}
        }
    }
    files.sort();
    files
}

/// Returns the entries of `directory` that have `extension`, or none if `directory` cannot be read.
pub fn list_files_with_extension(
    directory: &Path,
    extension: &'static str,
) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(move |path| path.extension().is_some_and(|actual| actual == extension))
}

/// Converts the error for a missing file or directory to `None`.
pub fn ignore_not_found<T>(result: std::io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => Ok(Some(result?)),
    }
}

/// Returns the device and the inode number, which together identify a file.
pub fn get_file_id(metadata: &std::fs::Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

/// Returns the metadata of standard output and standard error. On macOS, the paths `/dev/stdout` and
/// `/dev/stderr` have the device number of devfs, so the descriptors are used.
pub fn read_output_metadata() -> Vec<std::fs::Metadata> {
    let descriptors = [rustix::stdio::stdout(), rustix::stdio::stderr()]
        .map(|descriptor| descriptor.try_clone_to_owned());
    descriptors
        .into_iter()
        .flatten()
        .flat_map(|descriptor| std::fs::File::from(descriptor).metadata())
        .collect()
}
