//! Converts sandbox rules to `bwrap` options. Pure.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::process::PathAccess;
use crate::process::sandbox_rules::ResolvedRules;

/// Each is replaced by an empty directory. They hold the sockets of SSH agents, Docker, D-Bus and
/// tmux, and a socket accepts connections even if it is mounted read-only. `/dev/shm` is replaced
/// with the rest of `/dev`.
const PRIVATE_DIRECTORIES: [&str; 4] = ["/dev/shm", "/run", "/tmp", "/var/tmp"];

/// Returns the options. `required_paths` stay readable even inside [`PRIVATE_DIRECTORIES`].
pub fn build_options(
    rules: &ResolvedRules,
    required_paths: &[PathBuf],
    directory: &Path,
    is_dir: impl Fn(&Path) -> bool,
) -> Vec<OsString> {
    let mut mounts: BTreeMap<&Path, PathAccess> =
        rules.iter().map(|(path, &access)| (path.as_path(), access)).collect();
    for path in required_paths.iter().filter_map(|path| find_required_mount(path)) {
        if !path.ancestors().any(|ancestor| mounts.contains_key(ancestor)) {
            mounts.insert(path, PathAccess::Read);
        }
    }
    for path in PRIVATE_DIRECTORIES.map(Path::new).into_iter().filter(|path| is_dir(path)) {
        mounts.entry(path).or_insert(PathAccess::Hidden);
    }

    // Root keeps its capabilities unless they are dropped, and can write to /proc/sys without any.
    let base_options = "--unshare-pid --unshare-ipc --as-pid-1 --cap-drop ALL --setenv TMPDIR /tmp \
        --ro-bind / / --dev /dev --proc /proc --ro-bind /proc/sys /proc/sys";
    let mut options: Vec<OsString> = base_options.split(' ').map(Into::into).collect();
    for (path, access) in mounts {
        let (option, source) = match access {
            PathAccess::Write => ("--bind", Some(path)),
            PathAccess::Read => ("--ro-bind", Some(path)),
            PathAccess::Hidden if is_dir(path) => ("--tmpfs", None),
            // An empty file causes no error in a tool that reads its settings from it.
            PathAccess::Hidden => ("--dev-bind", Some(Path::new("/dev/null"))),
        };
        options.push(option.into());
        options.extend(source.into_iter().chain([path]).map(Into::into));
    }
    options.extend(["--chdir".into(), directory.into(), "--".into()]);
    options
}

/// Returns the path to mount for `path`, if it is in a private directory. A program in a temporary
/// directory needs its sibling files, but in `/run` the siblings would be sockets.
fn find_required_mount(path: &Path) -> Option<&Path> {
    let private =
        PRIVATE_DIRECTORIES.map(Path::new).into_iter().find(|private| path.starts_with(private))?;
    let mut inside = path.ancestors().take_while(|&ancestor| ancestor != private);
    if private == "/run" { inside.next() } else { inside.last() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_are_mounted_first_and_private_directories_expose_only_required_paths() {
        let rules = [
            ("/tmp/p/slot/.git", PathAccess::Read),
            ("/tmp/p/slot", PathAccess::Write),
            ("/home/.netrc", PathAccess::Hidden),
        ];
        let rules = rules.map(|(path, access)| (path.into(), access)).into();
        let required_paths =
            ["/usr/bin", "/tmp", "/tmp/p/slot/bin", "/run/user/1/bin"].map(PathBuf::from);
        let is_dir = |path: &Path| !path.ends_with(".netrc") && path != "/var/tmp";
        let options = build_options(&rules, &required_paths, Path::new("/tmp/p/slot"), is_dir)
            .join(" ".as_ref());
        assert_eq!(
            options.to_str().unwrap().rsplit("/proc/sys ").next().unwrap(),
            "--tmpfs /dev/shm --dev-bind /dev/null /home/.netrc \
             --tmpfs /run --ro-bind /run/user/1/bin /run/user/1/bin \
             --tmpfs /tmp --ro-bind /tmp/p /tmp/p --bind /tmp/p/slot /tmp/p/slot \
             --ro-bind /tmp/p/slot/.git /tmp/p/slot/.git --chdir /tmp/p/slot --"
        );
    }
}
