//! The prompts of `tickoff audit`.

use std::fmt::Write;

/// The system prompt. [`crate::audit::parse_audit_response`] enforces its format and its limit.
pub const AUDIT_INSTRUCTIONS: &str = "\
Audit this project against a plan, and change nothing. The requirements are the plan's prose, its \
ticked tasks, and the specification files that it refers to or that are beside it. Read those files, \
then find the code that meets each requirement. A tick or a note is not evidence.

Report each requirement that is `missing` from the project or `contradicted` by it. Do not report \
style, your own ideas, work that the plan calls optional or out of scope, or work that an open \
`[ ]` task already covers.

Answer with one JSON object alone, with at most 100 findings, the most important first:

{\"findings\": [{\"kind\": \"contradicted\", \"task\": \"Sort the export by name\", \"details\": \"It is sorted by id.\", \
\"requirement\": {\"file\": \"docs/spec.md\", \"line\": 12}, \"code\": {\"file\": \"src/export.rs\", \"line\": 40}}]}

`task` is a short instruction for an agent that has not seen your audit. `requirement` is the line \
that states the requirement; if its file is outside the project, cite the plan's line that refers to \
that file. `code` is the line that contradicts it, and is optional for `missing`. Paths are relative \
to the project's root, and each line is verified. The list is empty only if you have found every \
requirement to be met or covered. If you cannot complete the audit, answer {\"error\": \"the reason\"}.
";

/// Returns the prompt for the plan with the content `plan_text`, which is cited as `plan_name`.
pub fn format_audit_prompt(plan_name: &str, plan_text: &str) -> String {
    let mut prompt = format!(
        "The plan is `{plan_name}`. Cite this version of it, whose lines are numbered:\n\n<plan>\n"
    );
    for (number, line) in (1..).zip(plan_text.lines()) {
        _ = writeln!(prompt, "{number}\t{line}");
    }
    prompt + "</plan>\n"
}
