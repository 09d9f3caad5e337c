//! Converts sandbox rules to `sandbox-exec` options. Pure.

use std::ffi::OsString;

use crate::process::PathAccess;
use crate::process::sandbox_rules::ResolvedRules;

/// The subdirectory of the user's temporary and cache directories that `BASE_PROFILE` makes writable.
/// The directories themselves hold the sockets and caches of programs outside the sandbox.
pub const USER_DIRECTORY_SUFFIX: &str = "tickoff-sandbox";

/// The last matching rule takes precedence. Apple events, Launch Services, launchd and sockets would
/// each let a sandboxed process act through another process. The one allowed socket resolves DNS names.
/// `process-info*` and `kern.procargs2` would reveal the environment of other processes.
const BASE_PROFILE: &str = r#"(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/[0CT]/tickoff-sandbox(/|$)"))
(allow file-write-data (regex #"^/dev/(null|zero|tty|ttys[0-9]+|ptmx|dtracehelper|fd/[0-9]+)$"))
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
"#;

/// Returns the options. Paths are passed as parameters, so that none is parsed as part of the profile.
pub fn build_options(rules: &ResolvedRules) -> Vec<OsString> {
    let mut options = Vec::new();
    let mut profile = BASE_PROFILE.to_owned();
    for (number, (path, access)) in rules.iter().enumerate() {
        let mut definition = OsString::from(format!("P{number}="));
        definition.push(path);
        options.extend(["-D".into(), definition]);

        let (read, write) = match access {
            PathAccess::Hidden => ("deny", "deny"),
            PathAccess::Read => ("allow", "deny"),
            PathAccess::Write => ("allow", "allow"),
        };
        let path = format!(r#"(param "P{number}")"#);
        profile += &format!("({read} file-read* (subpath {path}))\n");
        profile += &format!("({write} file-write* (subpath {path}))\n");
        if *access == PathAccess::Write {
            profile += &format!("(allow network-outbound (remote unix-socket (subpath {path})))\n");
            // Replacing the path with a symbolic link would apply the rule to another path.
            profile += &format!("(deny file-write-unlink (literal {path}))\n");
        }
    }
    options.extend(["-p".into(), profile.into()]);
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directories_with_the_suffix_are_writable() {
        assert!(BASE_PROFILE.contains(&format!("/[0CT]/{USER_DIRECTORY_SUFFIX}(/|$)")));
    }

    #[test]
    fn specific_rules_come_last_and_paths_are_parameters() {
        let rules = [
            ("/a\")/.git", PathAccess::Read),
            ("/a\")", PathAccess::Write),
            ("/b", PathAccess::Hidden),
        ];
        let mut options = build_options(&rules.map(|(path, access)| (path.into(), access)).into());
        let profile = options.pop().unwrap();
        assert_eq!(options, ["-D", "P0=/a\")", "-D", "P1=/a\")/.git", "-D", "P2=/b", "-p"]);
        assert_eq!(
            profile.to_str().unwrap().strip_prefix(BASE_PROFILE).unwrap(),
            r#"(allow file-read* (subpath (param "P0")))
(allow file-write* (subpath (param "P0")))
(allow network-outbound (remote unix-socket (subpath (param "P0"))))
(deny file-write-unlink (literal (param "P0")))
(allow file-read* (subpath (param "P1")))
(deny file-write* (subpath (param "P1")))
(deny file-read* (subpath (param "P2")))
(deny file-write* (subpath (param "P2")))
"#
        );
    }
}
