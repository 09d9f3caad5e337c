//! Reads the files of a plan from the disk or from a commit, and replaces them atomically. It knows
//! no format.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{Metadata, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use tickoff_core::plan::{FileEdit, MAX_PLAN_BYTES, PlanFiles, SINGLE_FILE};
use tickoff_sys::fs::ignore_not_found;
use tickoff_sys::git::{Oid, Repo};
use tracing::debug;

/// The coarsest timestamp resolution of a file system. A more recent file can change again without
/// a change of its metadata.
pub const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);
/// The same for a file system whose timestamps have fractions of a second. They advance at least
/// every 16 ms, and the rest is a margin for the clock of a file server.
const SUBSECOND_TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(100);
/// The time between two scans for modification times, as a multiple of the duration of one.
const SCAN_INTERVAL_FACTOR: u32 = 200;
const TASK_FILE_SUFFIX: &str = ".md";

pub struct FileStore {
    /// The plan's only file, or the directory to which file names are relative.
    base: PathBuf,
    /// The names of the files to read, and of the directories whose Markdown files to read.
    inputs: &'static [&'static str],
    /// The files that were last read from the disk, by name.
    disk_cache: RefCell<HashMap<String, CachedFile>>,
    /// The files that were last read from a commit, by object id.
    blob_cache: RefCell<HashMap<Oid, Rc<Vec<u8>>>>,
    last_scan: Cell<Option<DirectoryScan>>,
}

#[derive(Clone, Copy)]
struct DirectoryScan {
    modified_at: Option<SystemTime>,
    expires_at: Instant,
}

struct CachedFile {
    /// `None` if the file was too recent for its metadata to identify its content.
    version: Option<FileVersion>,
    content: Rc<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    changed_at: SystemTime,
}

impl FileVersion {
    fn from_metadata(metadata: &Metadata) -> Self {
        let since_epoch = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        Self { inode: metadata.ino(), size: metadata.len(), changed_at: UNIX_EPOCH + since_epoch }
    }

    /// Returns whether every write after `time` gives the file another version.
    fn is_stable_at(self, time: SystemTime) -> bool {
        let since_epoch = self.changed_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let resolution = match since_epoch.subsec_nanos() {
            0 => TIMESTAMP_RESOLUTION,
            _ => SUBSECOND_TIMESTAMP_RESOLUTION,
        };
        self.changed_at + resolution < time
    }
}

impl FileStore {
    pub fn for_file(path: PathBuf) -> Self {
        Self::for_directory(path, &[SINGLE_FILE])
    }

    pub fn for_directory(base: PathBuf, inputs: &'static [&'static str]) -> Self {
        Self {
            base,
            inputs,
            disk_cache: RefCell::default(),
            blob_cache: RefCell::default(),
            last_scan: Cell::default(),
        }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        if name == SINGLE_FILE { self.base.clone() } else { self.base.join(name) }
    }

    /// Returns the name of the file at the absolute `path`, unless it is outside the plan.
    pub fn get_name<'a>(&self, path: &'a Path) -> Option<&'a str> {
        path.strip_prefix(&self.base).ok()?.to_str()
    }

    /// Returns the files on the disk. Only those whose metadata has changed are read again.
    pub fn read_files(&self) -> Result<PlanFiles> {
        let start_time = SystemTime::now();
        let mut previous = self.disk_cache.take();
        let mut cache = HashMap::with_capacity(previous.len());
        let mut files = Vec::with_capacity(previous.len());
        for (name, metadata) in self.list_files()? {
            let version = FileVersion::from_metadata(&metadata);
            let content = match previous.remove(&name) {
                Some(cached) if cached.version == Some(version) => cached.content,
                cached => {
                    let content = read_file(&self.get_path(&name), metadata.len())?;
                    let unchanged = cached.filter(|cached| *cached.content == content);
                    unchanged.map_or_else(|| Rc::new(content), |cached| cached.content)
                }
            };
            let version = version.is_stable_at(start_time).then_some(version);
            cache.insert(name.clone(), CachedFile { version, content: content.clone() });
            files.push((name, content));
        }
        self.disk_cache.replace(cache);
        Ok(files.into_iter().collect())
    }

    fn list_files(&self) -> Result<Vec<(String, Metadata)>> {
        let mut files = Vec::new();
        for &input in self.inputs {
            let path = self.get_path(input);
            let metadata = match ignore_not_found(path.metadata())? {
                Some(metadata) if metadata.is_dir() && input != SINGLE_FILE => {
                    list_directory(&path, input, &mut files)?;
                    continue;
                }
                metadata => metadata.filter(Metadata::is_file),
            };
            files.extend(metadata.map(|metadata| (input.to_owned(), metadata)));
        }
        Ok(files)
    }

    /// Returns the last time at which a file was written, added or removed. A file that is rewritten in
    /// place in a large directory is noticed late, so that polling takes a bounded share of the CPU.
    pub fn read_modification_time(&self) -> Option<SystemTime> {
        let start = Instant::now();
        if self.last_scan.get().is_none_or(|scan| scan.expires_at <= start) {
            let files = self.list_files().ok()?;
            let modified_at =
                files.iter().filter_map(|(_, metadata)| metadata.modified().ok()).max();
            let expires_at = start + start.elapsed() * SCAN_INTERVAL_FACTOR;
            self.last_scan.set(Some(DirectoryScan { modified_at, expires_at }));
        }
        let inputs = self.inputs.iter().filter_map(|input| self.get_path(input).metadata().ok());
        let newest_input = inputs.filter_map(|metadata| metadata.modified().ok()).max()?;
        let newest_file = self.last_scan.get().and_then(|scan| scan.modified_at);
        Some(newest_file.map_or(newest_input, |time| time.max(newest_input)))
    }

    /// Returns the files that `commit` has. The plan must be inside the root of `repo`.
    pub async fn read_committed_files(&self, repo: &Repo, commit: &Oid) -> Result<PlanFiles> {
        let mut files = PlanFiles::new();
        let mut blobs = HashMap::new();
        for &input in self.inputs {
            let absolute_path = self.get_path(input);
            let Ok(path) = absolute_path.strip_prefix(&repo.root) else { continue };
            let Some(entry) = repo.objects.find_entry(commit, path).await? else { continue };
            if !entry.is_directory() {
                let content = repo.git.read_file_at(commit, path).await?;
                files.extend(content.map(|content| (input.to_owned(), Rc::new(content))));
                continue;
            }
            let empty_tree = repo.objects.write_empty_tree()?;
            for change in repo.objects.diff_trees(&empty_tree, &entry.oid).await? {
                let name = format!("{input}/{}", change.path.display());
                if !change.new.is_file() || !name.ends_with(TASK_FILE_SUFFIX) {
                    continue;
                }
                let cached = self.blob_cache.borrow().get(&change.new.oid).cloned();
                let content = match cached {
                    Some(content) => content,
                    None => Rc::new(repo.objects.read_object(&change.new.oid).await?),
                };
                blobs.insert(change.new.oid, content.clone());
                files.insert(name, content);
            }
        }
        self.blob_cache.replace(blobs);
        Ok(files)
    }

    /// Applies `edit` if its file has the content `expected`, where `None` means that it does not
    /// exist. Returns whether it was applied.
    pub fn compare_and_swap(&self, edit: &FileEdit, expected: Option<&[u8]>) -> Result<bool> {
        let path = self.get_path(&edit.name);
        let Some(expected) = expected else { return create_file(&path, &edit.content) };
        // The target of a symbolic link is replaced, and not the link.
        let Some(path) = ignore_not_found(path.canonicalize())? else { return Ok(false) };
        let metadata = path.metadata()?;
        let file = write_temporary_file(&path, &edit.content, metadata.permissions())?;
        // Only root may change the owner, and only root needs to.
        if let Err(error) =
            std::os::unix::fs::fchown(&file, Some(metadata.uid()), Some(metadata.gid()))
        {
            debug!(path = %path.display(), %error, "cannot preserve the owner of the plan");
        }
        file.as_file().set_permissions(metadata.permissions())?;
        let _lock = lock_directory(path.parent().unwrap_or(&path));
        if read_file(&path, metadata.len())? != expected {
            debug!(path = %path.display(), "the plan changed during a write");
            return Ok(false);
        }
        file.persist(&path)?;
        Ok(true)
    }
}

/// Adds the Markdown files in and below the directory at `path`, whose name is `name`, to `files`.
fn list_directory(path: &Path, name: &str, files: &mut Vec<(String, Metadata)>) -> Result<()> {
    for entry in path.read_dir().with_context(|| format!("cannot list {}", path.display()))? {
        let entry = entry?;
        let name = format!("{name}/{}", entry.file_name().to_string_lossy());
        let file_type = entry.file_type()?;
        if file_type.is_dir() {
            list_directory(&entry.path(), &name, files)?;
        } else if name.ends_with(TASK_FILE_SUFFIX) {
            let metadata =
                if file_type.is_symlink() { entry.path().metadata() } else { entry.metadata() };
            let metadata = ignore_not_found(metadata)?.filter(Metadata::is_file);
            files.extend(metadata.map(|metadata| (name, metadata)));
        }
    }
    Ok(())
}

/// Reads at most one byte more than [`MAX_PLAN_BYTES`], so that a huge file is rejected quickly.
fn read_file(path: &Path, expected_size: u64) -> Result<Vec<u8>> {
    let limit = MAX_PLAN_BYTES as u64 + 1;
    let mut content = Vec::with_capacity(limit.min(expected_size) as usize);
    fs_err::File::open(path)?.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

/// Excludes other tickoff processes between a comparison and a rename, even in place, where there is no
/// branch lock. Returns `None` if the file system has no such locks.
fn lock_directory(path: &Path) -> Option<std::fs::File> {
    let directory = std::fs::File::open(path).ok()?;
    directory.lock().ok()?;
    Some(directory)
}

/// Returns false if a file exists at `path`.
fn create_file(path: &Path, content: &[u8]) -> Result<bool> {
    fs_err::create_dir_all(path.parent().unwrap_or(path))?;
    match write_temporary_file(path, content, Permissions::from_mode(0o666))?
        .persist_noclobber(path)
    {
        Ok(_) => Ok(true),
        Err(failure) if failure.error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        Err(failure) => Err(failure.into()),
    }
}

/// Writes `content` to a file beside `path`, with those `permissions` that the umask allows.
fn write_temporary_file(
    path: &Path,
    content: &[u8],
    permissions: Permissions,
) -> Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_again_only_within_the_resolution_of_its_timestamp() {
        let get_time = |milliseconds| UNIX_EPOCH + Duration::from_millis(milliseconds);
        for (changed_at, read_at, expected) in [
            (5_000, 6_900, false),
            (5_000, 7_100, true),
            (5_001, 5_050, false),
            (5_001, 5_200, true),
            (5_001, 4_000, false),
        ] {
            let version = FileVersion { inode: 1, size: 1, changed_at: get_time(changed_at) };
            assert_eq!(version.is_stable_at(get_time(read_at)), expected, "{changed_at} {read_at}");
        }
    }
}
