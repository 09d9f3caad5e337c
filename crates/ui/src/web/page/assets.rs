//! The style sheet and the script modules, which are embedded in the binary.

/// One sheet, because the report inlines it.
pub const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/icons.css"),
    include_str!("../assets/run.css"),
    include_str!("../assets/task.css"),
    include_str!("../assets/diff.css"),
);

macro_rules! embed_scripts {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const SCRIPTS: &[(&str, &str)] = embed_scripts![
    "actions.js",
    "comments.js",
    "connection.js",
    "description.js",
    "diff.js",
    "dom.js",
    "drafts.js",
    "feedback.js",
    "main.js",
    "morph.js",
    "search.js",
    "shortcuts.js",
    "storage.js",
    "transcript.js",
    "updates.js",
];

pub struct Asset {
    pub content_type: &'static str,
    pub content: &'static str,
}

pub fn find_asset(name: &str) -> Option<Asset> {
    if name == "style.css" {
        return Some(Asset { content_type: "text/css; charset=utf-8", content: STYLE });
    }
    let &(_, content) = SCRIPTS.iter().find(|(script_name, _)| *script_name == name)?;
    Some(Asset { content_type: "text/javascript; charset=utf-8", content })
}
