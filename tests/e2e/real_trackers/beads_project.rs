//! A project with a Beads database.

use serde_json::Value;

use super::support::{SupportServer, install_tracker_cli};
use crate::test_project::*;

pub struct BeadsProject {
    pub database: SupportServer,
    pub project: TestProject,
}

impl BeadsProject {
    /// Runs `bd init`, with its hooks and its commit, and imports `issues`. An issue needs only an `id`.
    pub fn new(issues: &[Value]) -> Self {
        let project = TestProject::new("");
        let database = SupportServer::start("dolt_emulator", &project.home.join("database"));
        // Files that are named after a subcommand replace its next output, or make it fail.
        let prologue = format!(
            r#"export BEADS_DOLT_SERVER_PORT={}
            [ ! -f "$OUT/output-$1" ] || {{ cat "$OUT/output-$1"; exec rm "$OUT/output-$1"; }}
            [ ! -f "$OUT/fail-$1" ] || {{ echo 'Error: database is locked' >&2; exit 1; }}"#,
            database.port
        );
        install_tracker_cli(&project, "bd", &prologue);
        project.run_shell(&format!("bd init --prefix t --server-port {}", database.port));
        let beads = Self { database, project };
        beads.import_issues(issues);
        beads
    }

    pub fn import_issues(&self, issues: &[Value]) {
        let format_issue = |issue: &Value| {
            let mut record = serde_json::json!({
                "title": format!("Do {}", issue["id"].as_str().unwrap()),
                "status": "open",
                "priority": 2,
                "issue_type": "task",
            });
            record.as_object_mut().unwrap().extend(issue.as_object().unwrap().clone());
            format!("{record}\n")
        };
        self.project
            .write_file("../out/import.jsonl", issues.iter().map(format_issue).collect::<String>())
            .run_shell(r#"bd import "$OUT/import.jsonl""#);
    }

    pub fn list_closed_ids(&self) -> Vec<String> {
        let output = self.project.run_shell("bd list --json --status closed --limit 0");
        let issues: Vec<Value> = serde_json::from_str(&output).unwrap();
        let mut ids: Vec<String> =
            issues.iter().map(|issue| issue["id"].as_str().unwrap().into()).collect();
        ids.sort();
        ids
    }

    pub fn read_comments(&self, id: &str) -> String {
        self.project.run_shell(&format!("bd comments {id}"))
    }

    pub fn run_plan(&self, arguments: &str) -> ProcessOutput {
        self.project.run_tickoff(&format!(".beads {arguments}"))
    }
}
