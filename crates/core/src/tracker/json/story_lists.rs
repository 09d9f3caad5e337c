//! Finds the lists of stories in a `prd.json`. The file has no schema, so each ralph script and each
//! model that writes one chooses its own names and nesting.

use jsonc_parser::ast::{Array, Object, Value};
use tickoff_util::text::contains_word;

use super::reader::{JsonReader, get_member};

pub const STORIES_MEMBER: &str = "userStories";
pub const PASSES_MEMBER: &str = "passes";
/// The names of the lists whose objects are stories if they have a `status`, even without `passes`.
const STORY_LIST_NAMES: &str = "userStories user_stories stories";
/// The name of a list that is the whole file.
const ROOT_LIST_NAME: &str = "stories";
/// The members around the stories that are not instructions for an agent.
const METADATA_MEMBERS: [&str; 2] = ["branchName", "metadata"];

pub struct StoryList<'a> {
    /// The name of the list's member.
    pub name: &'a str,
    pub array: &'a Array<'a>,
}

#[derive(Default)]
pub struct StoryLists<'a> {
    /// In file order.
    pub lists: Vec<StoryList<'a>>,
    /// The other members of each object that contains a list, outermost first.
    pub descriptions: Vec<String>,
}

impl<'a> StoryLists<'a> {
    pub fn find(reader: &JsonReader<'a>, root: &'a Value<'a>) -> Self {
        let mut result = Self::default();
        result.visit_value(reader, ROOT_LIST_NAME, root);
        result
    }

    /// Returns the name of the lists that are run. A list such as `futureStories` beside them is not.
    pub fn select_main_name(&self) -> Option<&'a str> {
        let mut names = self.lists.iter().map(|list| list.name);
        names.clone().find(|name| contains_word(STORY_LIST_NAMES, name)).or(names.next())
    }

    /// Returns whether `value`, which is in the member `name`, is or contains a list of stories.
    fn visit_value(
        &mut self,
        reader: &JsonReader<'a>,
        name: &'a str,
        value: &'a Value<'a>,
    ) -> bool {
        let list_count = self.lists.len();
        match value {
            Value::Array(array) if is_story_list(name, array) => {
                self.lists.push(StoryList { name, array });
            }
            // The lists inside a task of Task Master are its text.
            Value::Array(array) if name != "tasks" => {
                for object in array.elements.iter().filter_map(Value::as_object) {
                    self.visit_object(reader, object);
                }
            }
            Value::Object(object) => self.visit_object(reader, object),
            _ => {}
        }
        self.lists.len() > list_count
    }

    fn visit_object(&mut self, reader: &JsonReader<'a>, object: &'a Object<'a>) {
        let index = self.descriptions.len();
        let mut omitted_names = Vec::new();
        for member in &object.properties {
            if self.visit_value(reader, member.name.as_str(), &member.value) {
                omitted_names.push(member.name.as_str());
            }
        }
        if !omitted_names.is_empty() {
            omitted_names.extend(METADATA_MEMBERS);
            self.descriptions.insert(index, reader.format_members(object, &omitted_names).0);
        }
    }
}

fn is_story_list(name: &str, array: &Array) -> bool {
    let objects = || array.elements.iter().filter_map(Value::as_object);
    let has_member = |name: &str| objects().any(|object| get_member(object, name).is_some());
    if name == STORIES_MEMBER {
        return objects().next().is_some() || array.elements.is_empty();
    }
    if contains_word(STORY_LIST_NAMES, name) && has_member("status") {
        return true;
    }
    let is_task_master_list = name == "tasks" && has_member("status") && has_member("subtasks");
    has_member(PASSES_MEMBER) && !is_task_master_list
}
