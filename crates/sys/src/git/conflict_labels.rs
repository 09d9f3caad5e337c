//! Gives conflict markers readable labels. `git merge-tree` labels them with its arguments. Pure.

pub const TIP_LABEL: &str = "the branch";
pub const WORK_LABEL: &str = "your work";
const BASE_LABEL: &str = "the common ancestor";

/// Replaces the revisions `tip` and `work` in the conflict markers of `content`.
pub fn relabel_content(content: &[u8], [tip, work]: [&str; 2]) -> Vec<u8> {
    let mut relabeled = Vec::with_capacity(content.len());
    let mut is_in_conflict = false;
    for line in content.split_inclusive(|&byte| byte == b'\n') {
        let marker = str::from_utf8(line).ok().and_then(|line| line.split_once(' '));
        let replacement = match marker {
            Some((symbols, label)) if symbols.starts_with('<') && label.starts_with(tip) => {
                is_in_conflict = true;
                Some([symbols, " ", TIP_LABEL, &label[tip.len()..]])
            }
            Some((symbols, label)) if symbols.starts_with('>') && label.starts_with(work) => {
                is_in_conflict = false;
                Some([symbols, " ", WORK_LABEL, &label[work.len()..]])
            }
            // With `merge.conflictStyle=diff3`, followed by an abbreviated hash.
            Some((symbols, label)) if is_in_conflict && symbols.starts_with("|||||||") => {
                let rest = label.trim_start_matches(|c: char| c.is_ascii_hexdigit());
                Some([symbols, " ", BASE_LABEL, rest])
            }
            _ => None,
        };
        match replacement {
            Some(parts) => relabeled.extend(parts.concat().bytes()),
            None => relabeled.extend(line),
        }
    }
    relabeled
}

/// Replaces `revision` in git's `messages`, except in a file name such as `name~REVISION`, under
/// which git stores a file that conflicts with a directory.
pub fn replace_label(messages: &str, revision: &str, label: &str) -> String {
    messages.replace(&format!(" {revision}"), &format!(" {label}"))
}
