//! A task that is to be added to a plan, independent of the format that stores it.

#[derive(Clone, Debug, PartialEq)]
pub struct NewTask {
    pub title: Field,
    pub details: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// A capitalized word that has no meaning in any plan format.
    pub label: &'static str,
    /// Untrusted text. A source stores it so that it declares no task, status, dependency or option.
    pub text: String,
}
