//! The sample repository of the demo: a calculator in shell scripts.

use std::path::Path;

use anyhow::Result;
use tickoff_sys::git::Git;

pub const PLAN: &str = "\
# A calculator

Each operation is a shell script in ops/, with a test case in cases/.

- [ ] T1 [P] Add subtraction, and list it in the manual
- [ ] T2 [P] Add multiplication, and list it in the manual
- [ ] T3 [P] Add division
- [ ] T4 List division in the manual
  - _Depends: T1, T2, T3_
";

const TEST_SCRIPT: &str = r#"for case in cases/*; do
  read -r a b expected <"$case"
  actual=$(sh "ops/${case#cases/}" "$a" "$b")
  [ "$actual" = "$expected" ] || { echo "FAIL: $case gave $actual, not $expected"; exit 1; }
done
"#;

pub const MANUAL_FILE: &str = "MANUAL.md";
/// The start of the manual's only line, on which the edits of two tasks conflict.
pub const OPERATIONS_PREFIX: &str = "Operations:";

/// Creates the repository in the empty `directory`, with one commit.
pub async fn create_repository(directory: &Path) -> Result<()> {
    let files = [
        ("plan.md", PLAN.into()),
        ("test.sh", TEST_SCRIPT.into()),
        ("ops/add", format_operation_script('+')),
        ("cases/add", "6 3 9\n".into()),
        (MANUAL_FILE, format!("{OPERATIONS_PREFIX} add\n")),
    ];
    for (name, content) in files {
        let path = directory.join(name);
        fs_err::create_dir_all(path.parent().unwrap_or(directory))?;
        fs_err::write(path, content)?;
    }
    let git = Git::new(directory);
    git.command(["init", "--quiet", "--template=", "--initial-branch=main"]).run().await?;
    // The demo must neither require the user's git configuration nor trigger their hooks or signing.
    for (key, value) in [
        ("user.name", "tickoff demo"),
        ("user.email", "demo@example.invalid"),
        ("commit.gpgSign", "false"),
        ("core.hooksPath", ".git/hooks"),
        ("core.autocrlf", "false"),
        ("core.excludesFile", "/dev/null"),
    ] {
        git.command(["config", key, value]).run().await?;
    }
    git.command(["add", "--all"]).run().await?;
    git.command(["commit", "--quiet", "--message", "Start a calculator"]).run().await
}

pub fn format_operation_script(operator: char) -> String {
    format!("echo $(($1 {operator} $2))\n")
}
