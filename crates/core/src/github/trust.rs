//! Decides whose text may reach an agent. Anyone can write in a public repository.

use tickoff_util::text::{strip_control_characters, truncate_middle};

use super::graphql::{Actor, CommentNode};

/// `is_collaborator` returns whether a user has write access to the repository.
pub(crate) fn is_trusted_actor(
    actor: &Option<Actor>,
    is_collaborator: &dyn Fn(&str) -> bool,
) -> bool {
    actor.as_ref().and_then(Actor::get_user_login).is_some_and(is_collaborator)
}

/// Returns whether a collaborator wrote `comment`, or tickoff with this token, and no outsider has
/// edited it. `is_marked` is whether it ends with a marker of tickoff.
pub(crate) fn is_trusted_comment(
    comment: &CommentNode,
    is_marked: bool,
    is_collaborator: &dyn Fn(&str) -> bool,
) -> bool {
    let is_trusted = |actor| is_trusted_actor(actor, is_collaborator);
    let has_trusted_author = is_trusted(&comment.author) || is_marked && comment.viewer_did_author;
    let has_trusted_editor = comment.editor.is_none() || is_trusted(&comment.editor);
    // Hiding one of tickoff's comments must not change what it records.
    has_trusted_author && has_trusted_editor && (is_marked || !comment.is_minimized)
}

/// Removes Unicode's tag characters, which a model reads as ASCII and a browser does not display.
pub(crate) fn remove_tag_characters(text: &str) -> String {
    text.replace(|character| ('\u{e0000}'..='\u{e007f}').contains(&character), "")
}

/// Returns `text` without the characters that a reader cannot see, and shortened to about `max_bytes`.
pub(super) fn sanitize_text(text: &str, max_bytes: usize) -> String {
    let text = strip_control_characters(&remove_tag_characters(text));
    truncate_middle(&text, max_bytes).into_owned()
}
