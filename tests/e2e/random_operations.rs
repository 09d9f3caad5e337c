//! Agents and a concurrent user run random git and file commands. `TICKOFF_RANDOM_CASES` sets the
//! number of cases, and `TICKOFF_RANDOM_SEED` the seed of the first.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::test_project::*;

const DEFAULT_CASE_COUNT: u64 = 8;
const TASK_IDS: [&str; 4] = ["A", "B", "C", "D"];
const USER_COMMAND_COUNT: usize = 16;
const RUN_ARGUMENTS: &str = "plan.md -j 2 --order free --check 'sh check.sh'";

/// Fails if a file `*.needs` names a file that does not exist.
const CHECK: &str =
    r#"for file in $(cat ./*.needs 2>/dev/null); do test -f "$file" || exit 1; done"#;

/// `$name` is unique to each command. No command deletes or edits another's file on purpose.
const COMMON_COMMANDS: &[&str] = &[
    "echo $name >$name.new; git add $name.new && git commit -m $name",
    "git commit --amend --no-edit --allow-empty",
    "git reset --hard",
    "git switch side",
    "git switch main",
    "git switch -c $name",
    "git checkout --detach HEAD~",
    "echo $name >$name.new; git stash -u; sleep 0.05; git stash pop",
    "git rebase main || git rebase --abort",
    "git merge --no-edit side || git merge --abort",
    "git branch -D spare",
    "git gc --prune=now",
    "git config user.name $name",
    r#"git worktree add "$OUT/$name" -b $name"#,
    "git clean -xdf",
    "echo $name >$name.ignored",
];

const AGENT_COMMANDS: &[&str] = &[
    "git add -A; git commit -m $name",
    "git reset --hard HEAD~",
    "git reset --soft HEAD~",
    "git checkout -b $name HEAD~",
    "git stash -u",
    "git branch -f side HEAD",
    "git config core.hooksPath /dev/null",
    // The check passes on the agent's files, and fails in a clone.
    "touch $name.ignored; echo $name.ignored >$id.needs",
    "echo missing >$id.needs",
];

const USER_COMMANDS: &[&str] = &[
    "git switch main",
    "git switch main",
    "git switch side",
    "echo $name >>plan.md",
    "git commit -am $name",
    "git status",
    "(set -C; : >.git/index.lock) && { sleep 0.2; rm .git/index.lock; }",
];

const LIST_OTHER_BRANCHES: &str = "git for-each-ref refs/heads | grep -v refs/heads/main$";

struct Generator {
    rng: TestRng,
    command_count: usize,
}

impl Generator {
    fn new(seed: u64) -> Self {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        Self { rng, command_count: 0 }
    }

    /// Returns one line of shell. The delay before the command is part of the test's input.
    fn generate_command(&mut self, extra_commands: &[&str]) -> String {
        let commands = [COMMON_COMMANDS, extra_commands].concat();
        let command = commands[self.rng.random_range(0..commands.len())];
        let pause_ms = self.rng.random_range(0..80);
        self.command_count += 1;
        let name = format!("n{}", self.command_count);
        format!("sleep 0.{pause_ms:03}; name={name}; ({command}) >>\"$OUT/log\" 2>&1\n")
    }

    /// A first attempt runs commands before and after its edit. A repair fixes the check.
    fn generate_agent_script(&mut self) -> String {
        let mut script = String::from("case $id$attempt in\n");
        for id in TASK_IDS {
            let [before, after] = [(); 2]
                .map(|()| String::from_iter((0..2).map(|_| self.generate_command(AGENT_COMMANDS))));
            script += &format!("{id}1)\n{before}echo $id >$id.txt\n{after};;\n");
        }
        script + "*) rm -f ./*.needs ;;\nesac\necho $id >$id.txt; emit_result 'OUTCOME: done'"
    }

    /// Records in `$OUT/moved` each change of another branch between the user's commands.
    fn generate_user_script(&mut self) -> String {
        let mut script = String::from("until test -f \"$OUT/calls\"; do sleep 0.01; done\n");
        for _ in 0..USER_COMMAND_COUNT {
            script +=
                &format!("{LIST_OTHER_BRANCHES} | diff \"$OUT/branches\" - >>\"$OUT/moved\"\n");
            script += &self.generate_command(USER_COMMANDS);
            script += &format!("{LIST_OTHER_BRANCHES} >\"$OUT/branches\"\n");
        }
        script
    }
}

fn create_project() -> TestProject {
    // The blank lines keep the user's appended lines from conflicting with ticks.
    let project =
        TestProject::new(&format!("{}\n# Notes\n\n\n\n", build_plan(TASK_IDS.len() as u8)));
    project.commit_file("check.sh", CHECK).commit_file(".gitignore", "*.ignored\n");
    project.run_shell("git branch spare; git switch -qc side");
    project.commit_file("side.new", "side\n").run_shell("git switch -q main");
    project.commit_file("unpushed.new", "unpushed\n");
    project.run_shell(&format!("{LIST_OTHER_BRANCHES} >../out/branches"));
    project
}

fn assert_every_tick_has_its_work(project: &TestProject) {
    let mismatches = project.run_shell(r#"for commit in $(git rev-list --branches); do
          ticks=$(git show $commit:plan.md | sed -n 's/^- \[x\] \(.\):.*/\1.txt/p')
          [ "$ticks" = "$(git ls-tree --name-only $commit | grep txt$)" ] || git log -1 --oneline $commit
        done"#);
    assert_eq!(mismatches, "", "the ticks and the work of these commits differ");
}

fn assert_no_work_is_reverted(project: &TestProject) {
    let deletions = project.run_shell(
        "git log --first-parent -m --diff-filter=D --no-renames --name-status --oneline main",
    );
    assert_eq!(deletions, "", "commits on main delete files");
    let rewinds = project.run_shell(r#"git reflog --format='%gd %gs' main | while read -r entry message; do
          previous="main@{$(($(echo $entry | tr -cd 0-9) + 1))}"
          case $message in tickoff*) [ $(git rev-list --count $entry..$previous) = 0 ] || echo $entry;; esac
        done"#);
    assert_eq!(rewinds, "", "landings removed commits from main");
}

fn assert_only_the_target_moved(project: &TestProject) {
    project.run_shell(&format!(
        "{LIST_OTHER_BRANCHES} | diff ../out/branches - >>../out/moved || true"
    ));
    assert_eq!(project.read_recording("moved"), "");
    assert_eq!(
        project.run_shell("grep -rl '\ttickoff' .git/logs/refs/heads"),
        ".git/logs/refs/heads/main"
    );
}

fn run_case(seed: u64) {
    let mut generator = Generator::new(seed);
    let (agent_script, user_script) =
        (generator.generate_agent_script(), generator.generate_user_script());
    let project = create_project();
    project.set_agent_script(&agent_script);
    let mut user_command = project.build_command("sh");
    user_command.args(["-c", &user_script]);
    let user = TickoffProcess::new(user_command);
    let first_run = project.spawn_tickoff(RUN_ARGUMENTS).wait();
    user.wait();
    // The test harness shows this only after a failure.
    println!("seed {seed}\n{agent_script}\n{}{}", first_run.stdout, first_run.stderr);
    println!("{}", project.run_shell("git reflog --format='%h %gs' HEAD"));
    let exit_code = first_run.assert_output_lacks("panicked").code;
    assert_eq!(
        project.run_shell("git status --porcelain -- '*.txt'"),
        "",
        "the checkout differs from HEAD"
    );

    // A pruned object or the user's edit may stop a run. The next one must finish the plan.
    project.run_shell("git checkout -qf main; git clean -qdf");
    if exit_code != Some(0) {
        project.run_tickoff(RUN_ARGUMENTS).assert_exit_code(0);
    }
    assert_eq!(project.read_checkboxes(), "x".repeat(TASK_IDS.len()));
    assert_every_tick_has_its_work(&project);
    assert_no_work_is_reverted(&project);
    assert_only_the_target_moved(&project);
    project.run_shell("git clone -q --no-local -b main . ../clone; git fetch -q ../clone; cd ../clone; sh check.sh");
}

#[test]
fn random_commands_of_agents_and_the_user_never_separate_a_tick_from_its_work() {
    let read_variable =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first_seed = read_variable("TICKOFF_RANDOM_SEED", 0);
    let case_count = read_variable("TICKOFF_RANDOM_CASES", DEFAULT_CASE_COUNT);
    (first_seed..first_seed + case_count).for_each(run_case);
}
