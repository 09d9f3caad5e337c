//! Identifies the files that receive tickoff's own output, as in `tickoff plan.md | tee run.log`.

use std::collections::HashSet;
use std::os::unix::fs::FileTypeExt;
use std::process::Command;

use rustix::process::{Pid, getpgrp, getpid};
use tickoff_sys::fs::{get_file_id, read_output_metadata};
use tickoff_sys::process::{CurrentPlatform, Platform};

/// Returns the device and inode number of each file that receives standard output or error.
pub fn list_output_files() -> HashSet<(u64, u64)> {
    let streams = read_output_metadata();
    let mut files: HashSet<_> = streams.iter().map(get_file_id).collect();
    if streams.iter().any(|metadata| metadata.file_type().is_fifo()) {
        // The process group holds all commands of a shell pipeline.
        files.extend(if cfg!(target_os = "linux") {
            list_group_files_from_procfs()
        } else {
            list_group_files_with_lsof()
        });
    }
    files
}

/// Returns the files that this process group has open.
fn list_group_files_from_procfs() -> Vec<(u64, u64)> {
    let own_group = CurrentPlatform::find_process_group(getpid());
    let is_in_own_group = |process: &std::fs::DirEntry| {
        let pid = process.file_name().to_str().and_then(|name| name.parse().ok());
        pid.and_then(Pid::from_raw)
            .is_some_and(|pid| CurrentPlatform::find_process_group(pid) == own_group)
    };
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten(); // Linux only
    let directories =
        processes.filter(is_in_own_group).flat_map(|process| process.path().join("fd").read_dir());
    let files = directories.flatten().flatten().flat_map(|descriptor| descriptor.path().metadata());
    files.map(|metadata| get_file_id(&metadata)).collect()
}

/// Returns the files that this process group has open.
fn list_group_files_with_lsof() -> Vec<(u64, u64)> {
    let mut command = Command::new("/usr/sbin/lsof");
    command.args(["-n", "-P", "-F", "fDi", "-g", &getpgrp().to_string()]);
    let stdout = command.output().map(|output| output.stdout).unwrap_or_default();
    parse_lsof_fields(&String::from_utf8_lossy(&stdout))
}

/// Each line of `output` is a field. `f` starts a file, `D` is its device and `i` its inode number.
fn parse_lsof_fields(output: &str) -> Vec<(u64, u64)> {
    let parse_file = |fields: &str| {
        let find_field = |prefix: &str| fields.lines().find_map(|line| line.strip_prefix(prefix));
        Some((u64::from_str_radix(find_field("D0x")?, 16).ok()?, find_field("i")?.parse().ok()?))
    };
    output.split("\nf").filter_map(parse_file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_with_a_device_and_an_inode_are_parsed() {
        let output = "p7\ng7\nf0\nf3\nD0x1000010\ni42\np8\ng7\nf1\ni5\n";
        assert_eq!(parse_lsof_fields(output), [(0x100_0010, 42)]);
    }
}
