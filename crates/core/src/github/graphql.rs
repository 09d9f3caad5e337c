//! The GraphQL types that issues and pull requests share.

use serde::Deserialize;

/// Selects a [`CommentNode`] from a comment, a review or a comment on a line.
pub(crate) const COMMENT_FRAGMENT: &str = "
fragment comment on Comment {
  id body viewerDidAuthor author { ...actor } editor { ...actor }
  ... on Minimizable { isMinimized }
}
fragment actor on Actor { __typename login }";

/// Returns a query for the `fields` of the repository. `variables` follow `$owner` and `$name`.
pub(crate) fn format_repository_query(variables: &str, fields: &str) -> String {
    format!(
        "query($owner: String!, $name: String!{variables}) {{ repository(owner: $owner, name: $name) {{\n{fields}}} }}"
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection<T> {
    /// A node is `None` if the token may not read it.
    pub(crate) nodes: Vec<Option<T>>,
    page_info: Option<PageInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl<T> Default for Connection<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), page_info: None }
    }
}

impl<T> Connection<T> {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.nodes.iter().flatten()
    }

    /// Returns the cursor of the next page, if there is one.
    pub fn get_next_cursor(&self) -> Option<&str> {
        self.page_info.as_ref().filter(|info| info.has_next_page)?.end_cursor.as_deref()
    }

    pub fn append_page(&mut self, page: Self) {
        self.nodes.extend(page.nodes);
        self.page_info = page.page_info;
    }
}

#[derive(Deserialize)]
pub(crate) struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    pub login: String,
}

impl Actor {
    /// Returns `None` for a bot, whose login can equal that of a user.
    pub fn get_user_login(&self) -> Option<&str> {
        (self.kind == "User").then_some(&self.login)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommentNode {
    pub(crate) id: String,
    pub(crate) body: String,
    pub(crate) is_minimized: bool,
    pub(crate) viewer_did_author: bool,
    pub(crate) author: Option<Actor>,
    pub(crate) editor: Option<Actor>,
}
