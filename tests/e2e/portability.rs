//! The product and the tests that `cargo test` runs must also work with the BSD utilities and the
//! bash 3.2 of macOS, which Linux cannot run. So their source text is searched for the usual mistakes.

use std::path::Path;

use regex::Regex;

/// Commands, options and paths that macOS lacks, or that have another meaning there.
const LINUX_ONLY_PATTERNS: &[&str] = &[
    r#"["' ]/proc[/"]|/dev/(full|shm)|["' ]/bin/(true|false)\b"#,
    r"\b(setsid|flock|unshare|prlimit|tac|shuf|fallocate|sha\d+sum|md5sum) [-$\w]",
    r#"(^|[;&|("'] *)timeout (-|\d+[smh]? \w)|\$\(nproc|\bsleep (infinity|\d+[smh]\b)"#,
    r"\bsed (-\w+ )*-[a-zA-Z]*i |\bsed -[rz]\b|\bgrep -[a-zA-Z]*P|\bhead -[cn] ?-\d|\bfind .* -printf",
    r"\bstat (-c|--)|\bdate (-d|--|\S*%N)|\btouch -d|\b(cp|mv|ln) -[a-z]*T|\bdu -[a-z]*b|\becho -[en] ",
    // Given 0, the `seq` of BSD counts down from 1 instead of printing nothing.
    r#"\bseq "?\$"#,
    r"\b(mapfile|readarray|coproc) |\bdeclare -[An]|\$\{\w+(,,|\^\^)\}|&>>|;;&| wait -n|\$\(case ",
];
/// A line with this comment is exempt.
const EXEMPTION_COMMENT: &str = "Linux only";
/// An item with one of these attributes does not run under `cargo test` on macOS.
const EXEMPTION_ATTRIBUTES: [&str; 2] = ["#[cfg(target_os = \"linux\")]", "#[ignore"];
/// Files that macOS does not compile or whose tests are all ignored, and this file.
const EXEMPT_PATH_PREFIXES: [&str; 5] = [
    "crates/sys/src/process/platform/procfs.rs",
    "crates/sys/src/process/platform/linux.rs",
    "crates/sys/src/process/platform/bubblewrap.rs",
    "tests/e2e/real_",
    "tests/e2e/portability.rs",
];

/// Returns the lines of `source` that match `pattern` and are not comments or exempt.
fn find_matching_lines<'a>(source: &'a str, pattern: &Regex) -> Vec<&'a str> {
    let lines: Vec<_> = source.lines().collect();
    // An item starts with an unindented line after an empty line.
    let items = lines.chunk_by(|previous, line| !previous.is_empty() || line.starts_with(' '));
    let is_exemption =
        |line: &&str| EXEMPTION_ATTRIBUTES.iter().any(|attribute| line.starts_with(attribute));
    let is_comment =
        |line: &str| ["//", "# "].iter().any(|start| line.trim_start().starts_with(start));
    items
        .filter(|item| !item.iter().any(is_exemption))
        .flatten()
        .copied()
        .filter(|line| {
            pattern.is_match(line) && !is_comment(line) && !line.contains(EXEMPTION_COMMENT)
        })
        .collect()
}

fn build_pattern() -> Regex {
    Regex::new(&LINUX_ONLY_PATTERNS.join("|")).unwrap()
}

#[test]
fn no_source_uses_a_command_or_path_that_only_linux_has() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pattern = build_pattern();
    let mut findings = Vec::new();
    for directory in ["src", "crates", "tests/e2e", "tests/support/bin"] {
        for entry in walkdir::WalkDir::new(root.join(directory)).into_iter().map(Result::unwrap) {
            let path = entry.path().strip_prefix(root).unwrap().to_str().unwrap();
            let is_source = entry
                .path()
                .extension()
                .is_none_or(|extension| extension == "rs" || extension == "sh");
            let is_exempt = EXEMPT_PATH_PREFIXES.iter().any(|prefix| path.starts_with(prefix));
            if entry.file_type().is_file() && is_source && !is_exempt {
                let source =
                    String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned();
                findings.extend(
                    find_matching_lines(&source, &pattern)
                        .iter()
                        .map(|line| format!("{path}: {}", line.trim())),
                );
            }
        }
    }
    assert!(
        findings.is_empty(),
        "use a portable form, or compile the test only on Linux:\n{}",
        findings.join("\n")
    );
}

#[test]
fn gnu_commands_are_found_unless_their_test_is_only_for_linux() {
    let pattern = build_pattern();
    for line in [
        "sed -i s/a/b/ f",
        "a; timeout 4 sh",
        "date +%s%N",
        "cat /proc/1/stat",
        "(setsid sh &)",
        "stat -c %s f",
        "seq $count",
    ] {
        let source =
            format!("#[cfg(target_os = \"linux\")]\nfn a() {{\n\n    {line}\n}}\n\n{line}\n");
        assert_eq!(find_matching_lines(&source, &pattern), [line]);
    }
    for line in ["sed -i.bak s/a/b/ f", "plan.md --timeout 4s", "sleep 0.02", "// sed -i 1d"] {
        assert_eq!(find_matching_lines(line, &pattern), [""; 0]);
    }
}
