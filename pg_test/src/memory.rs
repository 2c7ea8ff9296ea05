//! A process's memory, in bytes, as Linux reports it.

use std::time::Duration;

/// A field of /proc/PID/status.
pub fn status_bytes(pid: i32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

/// What a process holds now, which leaves out shared buffers.
pub fn private_memory(pid: i32) -> u64 {
    status_bytes(pid, "RssAnon:")
}

/// Runs `work`, and returns the most private memory that the process had meanwhile.
pub fn peak_memory(pid: i32, work: impl FnOnce() + Send) -> u64 {
    let mut peak = private_memory(pid);
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        while !working.is_finished() {
            peak = peak.max(private_memory(pid));
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    peak
}
