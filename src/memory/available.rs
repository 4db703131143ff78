//! How much more memory this process can touch. `None` means that the system would not say.

#[cfg(not(target_os = "linux"))]
pub fn available() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    (system.available_memory() > 0).then(|| system.available_memory() + system.free_swap())
}

#[cfg(target_os = "linux")]
pub fn available() -> Option<u64> {
    linux::available(&|path| std::fs::read_to_string(path).ok())
}

/// sysinfo reads only the root of the control groups, and panics without `/proc/meminfo`.
#[cfg(any(test, target_os = "linux"))]
mod linux {
    use std::path::Path;

    type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

    fn field(text: &str, name: &str) -> Option<u64> {
        text.split_whitespace().skip_while(|word| *word != name).nth(1)?.parse().ok()
    }

    /// The least room in the control group on one line of `/proc/self/cgroup`, and in its
    /// ancestors.
    fn in_groups(read: Read, line: &str) -> Option<u64> {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        // Cached files give way to new pages, so only anonymous ones count as used.
        let (root, limit, used) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max", "anon"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
            _ => return None,
        };
        let room = |group: &Path| {
            let folder = Path::new(root).join(group);
            let limit: u64 = read(&folder.join(limit))?.trim().parse().ok()?;
            let used = read(&folder.join("memory.stat")).and_then(|stat| field(&stat, used));
            Some(limit.saturating_sub(used.unwrap_or(0)))
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(room).min()
    }

    pub fn available(read: Read) -> Option<u64> {
        let [info, groups] = ["/proc/meminfo", "/proc/self/cgroup"]
            .map(|path| read(Path::new(path)).unwrap_or_default());
        let swap = field(&info, "SwapFree:").unwrap_or(0);
        let free = field(&info, "MemAvailable:").filter(|&free| free > 0);
        let physical = free.map(|free| 1024 * (free + swap));
        groups.lines().filter_map(|line| in_groups(read, line)).chain(physical).min()
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        fn with(files: &[(&str, &str)]) -> Option<u64> {
            available(&|path| Some(files.iter().find(|file| Path::new(file.0) == path)?.1.into()))
        }

        #[test]
        fn the_tightest_ancestor_decides() {
            let info = ("/proc/meminfo", "MemAvailable: 8 kB\nSwapFree: 2 kB\n");
            assert_eq!(with(&[info]), Some(10_240));
            let unified = [
                info,
                ("/proc/self/cgroup", "0::/job/step\n"),
                ("/sys/fs/cgroup/job/step/memory.max", "max\n"),
                ("/sys/fs/cgroup/job/memory.max", "5000\n"),
                ("/sys/fs/cgroup/job/memory.stat", "file 900\nanon 1000\n"),
            ];
            assert_eq!(with(&unified), Some(4000));
            let older = [
                ("/proc/self/cgroup", "5:cpu:/other\n4:memory:/job\n"),
                ("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "700\n"),
            ];
            assert_eq!(with(&older), Some(700));
        }

        #[test]
        fn a_silent_system_sets_no_limit() {
            assert_eq!(with(&[]), None);
            assert_eq!(with(&[("/proc/meminfo", "MemAvailable: 0 kB\n")]), None);
        }
    }
}
