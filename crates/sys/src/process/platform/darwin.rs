//! Reads the process table of macOS through libproc, and waits for forks through kqueue.

use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use libproc::bsd_info::BSDInfo;
use libproc::file_info::{PIDFDInfo, PIDFDInfoFlavor, pidfdinfo};
use libproc::net_info::{ProcFileInfo, VInfoStat};
use libproc::proc_pid::pidinfo;
use libproc::processes::{ProcFilter, pids_by_type};
use nix::libc::{SSTOP, SZOMB};
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::time::TimeSpec;
use rustix::process::{Pid, getsid};

use crate::process::table::{ProcessId, ProcessInfo};

const MICROSECONDS_PER_SECOND: u64 = 1_000_000;
/// Further events stay in the queue for the next wait.
const MAX_EVENTS_PER_WAIT: usize = 64;

pub fn list_pids() -> Vec<Pid> {
    pids_by_type(ProcFilter::All).into_iter().flatten().filter_map(convert_pid).collect()
}

/// Returns `None` for a process that has exited or belongs to another user.
pub fn read_process(pid: Pid) -> Option<ProcessInfo> {
    let info: BSDInfo = pidinfo(pid.as_raw_pid(), 0).ok()?;
    let start_time = info.pbi_start_tvsec * MICROSECONDS_PER_SECOND + info.pbi_start_tvusec;
    (info.pbi_status != SZOMB).then(|| ProcessInfo {
        id: ProcessId { pid, start_time },
        parent_pid: convert_pid(info.pbi_ppid),
        session_id: getsid(Some(pid)).ok(),
        is_stopped: info.pbi_status == SSTOP,
    })
}

fn convert_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// `struct vnode_fdinfo` of `<sys/proc_info.h>`, which libproc does not declare.
#[derive(Default)]
#[repr(C)]
struct VnodeDescriptorInfo {
    file: ProcFileInfo,
    _status: VInfoStat,
    _type_and_file_system_id: [i32; 4],
}

impl PIDFDInfo for VnodeDescriptorInfo {
    fn flavor() -> PIDFDInfoFlavor {
        PIDFDInfoFlavor::VNodeInfo
    }
}

/// Returns `None` unless the process `pid` has a file open as `descriptor`.
pub fn read_file_offset(pid: Pid, descriptor: RawFd) -> Option<u64> {
    let info: VnodeDescriptorInfo = pidfdinfo(pid.as_raw_pid(), descriptor).ok()?;
    info.file.fi_offset.try_into().ok()
}

/// The kernel neither names the child of a fork nor watches it, because it rejects `NOTE_TRACK`.
pub struct ForkWatcher(Kqueue);

impl ForkWatcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Kqueue::new()?))
    }

    /// Watches `pid` until it exits, also across `exec`. Does nothing if it has exited already.
    pub fn watch_process(&self, pid: Pid) {
        _ = self.0.kevent(&[build_fork_event(pid)], &mut [], None);
    }

    /// Returns once a watched process has called `fork` or `posix_spawn` since the previous wait, or
    /// after `timeout`. A signal ends the wait early.
    pub fn wait_for_fork(&self, timeout: Duration) {
        let mut events = [build_fork_event(Pid::INIT); MAX_EVENTS_PER_WAIT];
        _ = self.0.kevent(&[], &mut events, Some(*TimeSpec::from_duration(timeout).as_ref()));
    }
}

fn build_fork_event(pid: Pid) -> KEvent {
    KEvent::new(
        pid.as_raw_pid().cast_unsigned() as usize,
        EventFilter::EVFILT_PROC,
        EvFlags::EV_ADD | EvFlags::EV_CLEAR,
        FilterFlag::NOTE_FORK,
        0,
        0,
    )
}
