//! The built-in harnesses, and the registry that finds a harness by name.
//!
//! # Adding a harness
//!
//! 1. Create `NAME.rs` in this directory and declare the module below. Implement [`Harness`] to build
//!    the command line, and [`OutputParser`](crate::OutputParser) to convert the output to events.
//!    `codex.rs` is a short example, with tests that replay output captured in `tests/streams/`.
//! 2. Add one line to [`list_built_in_harnesses`], and one to the conformance suite in
//!    `tests/e2e/real_harnesses/`.
//! 3. If the CLI reads its own instruction or settings files from a project, add them to
//!    `AGENT_CONFIGURATION` in the engine's `slots/documents.rs`.
//!
//! Also name it in the help of `--harness` and in the template of `tickoff init`, and update
//! `docs/commands.md` with `UPDATE_DOCS=1 cargo test --lib reference`.
//!
//! A CLI that prints plain text or implements ACP needs no code:
//! the user defines it under `[harnesses.NAME]` in `tickoff.toml`, which `custom.rs` reads.

mod acp;
mod claude;
mod codex;
mod copilot;
mod custom;
mod gemini;
mod opencode;
mod option_probes;
mod pi;
mod plain_text;
mod qwen;
pub mod scripted;

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::diagnostic::error_with_hint;

pub use self::claude::MessageQueue;
use self::custom::CustomHarness;
pub use self::custom::CustomHarnessConfig;
use crate::agent::Agent;
use crate::harness::Harness;
use crate::options::AgentOptions;

/// The name, the command line and the installation hint of each built-in ACP agent.
const ACP_PRESETS: [(&str, &str, &str); 4] = [
    ("cursor", "cursor-agent acp", "install it as https://cursor.com/docs/cli describes"),
    ("droid", "droid exec --output-format acp", "install it with `npm install -g droid`"),
    ("goose", "goose acp", "install it as https://block.github.io/goose describes"),
    ("kiro", "kiro-cli acp", "install it as https://kiro.dev/docs/cli describes"),
];
/// The order in which harnesses replace a default one that is not installed. Unrelated programs are
/// also named `copilot` and `pi`, so those are last. `goose` is usually a database migration tool.
const DETECTION_ORDER: [&str; 9] =
    ["codex", "opencode", "gemini", "qwen", "cursor", "droid", "kiro", "copilot", "pi"];

/// Returns each built-in harness with the name that selects it in `--harness`.
pub fn list_built_in_harnesses() -> Vec<(&'static str, Rc<dyn Harness>)> {
    let mut harnesses: Vec<(&'static str, Rc<dyn Harness>)> = vec![
        ("claude", Rc::new(claude::Claude)),
        ("codex", Rc::new(codex::Codex)),
        ("copilot", Rc::new(copilot::Copilot)),
        ("gemini", Rc::new(gemini::Gemini)),
        ("opencode", Rc::new(opencode::Opencode::default())),
        ("pi", Rc::new(pi::Pi)),
        ("qwen", Rc::new(qwen::Qwen)),
        (scripted::NAME, Rc::new(scripted::Scripted)),
    ];
    for (name, command, install_hint) in ACP_PRESETS {
        harnesses.push((name, Rc::new(CustomHarness::for_acp_preset(name, command, install_hint))));
    }
    harnesses
}

/// The harnesses by name. The default value has the built-in ones.
#[derive(Clone)]
pub struct HarnessRegistry {
    harnesses: BTreeMap<String, Rc<dyn Harness>>,
}

impl Default for HarnessRegistry {
    fn default() -> Self {
        let built_in = list_built_in_harnesses().into_iter();
        Self { harnesses: built_in.map(|(name, harness)| (name.into(), harness)).collect() }
    }
}

impl HarnessRegistry {
    /// Registers a harness from `tickoff.toml`, replacing any other harness with the same `name`.
    pub fn register_custom(&mut self, name: &str, config: CustomHarnessConfig) {
        self.harnesses.insert(name.into(), Rc::new(CustomHarness::new(name, config)));
    }

    pub fn iter_sandbox_requirements(&self) -> impl Iterator<Item = SandboxRequirements> {
        self.harnesses.values().map(|harness| harness.sandbox_requirements())
    }

    /// Fails if no harness is registered as `harness_name`.
    pub fn create_agent(&self, harness_name: &str, options: AgentOptions) -> Result<Agent> {
        let harness = self.harnesses.get(harness_name).cloned().ok_or_else(|| {
            let names =
                self.harnesses.keys().map(String::as_str).filter(|&name| name != scripted::NAME);
            error_with_hint(
                format!("there is no harness `{harness_name}`"),
                format!(
                    "choose one of {}, or define it under [harnesses.NAME] in tickoff.toml",
                    names.collect::<Vec<_>>().join(", ")
                ),
            )
        })?;
        Ok(Agent { harness_name: harness_name.into(), harness, options })
    }

    /// Returns an agent of another harness whose program is installed, unless that of
    /// `default_agent` is.
    pub fn find_installed_replacement(&self, default_agent: &Agent) -> Option<Agent> {
        default_agent.ensure_installed().err()?;
        DETECTION_ORDER
            .into_iter()
            .filter_map(|name| self.create_agent(name, default_agent.options.clone()).ok())
            .find(|agent| agent.ensure_installed().is_ok())
    }

    /// Parses `choice`, which is `HARNESS`, `HARNESS:MODEL`, or a model for the harness of `base_agent`.
    pub fn parse_agent_choice(&self, choice: &str, base_agent: &Agent) -> Result<Agent> {
        let (name, model) = choice.split_once(':').unwrap_or((choice, ""));
        if self.harnesses.contains_key(name) {
            let mut agent = self.derive_agent(base_agent, Some(name), None)?;
            agent.options.model = Some(model.to_owned()).filter(|model| !model.is_empty());
            return Ok(agent);
        }
        // A name within one edit of a harness name is a typo, unless it resembles a model such as
        // `qwen3` or `phi`.
        let is_similar = |candidate: &&String| {
            candidate.len() > 2
                && !name.ends_with(|character: char| character.is_ascii_digit())
                && strsim::damerau_levenshtein(candidate, name) == 1
        };
        match self.harnesses.keys().find(is_similar) {
            Some(registered_name) => Err(error_with_hint(
                format!("there is no harness `{name}`"),
                format!("did you mean `{registered_name}`?"),
            )),
            None => self.derive_agent(base_agent, None, Some(choice)),
        }
    }

    /// Returns `base_agent` with `harness` and `model` applied. Changing the harness discards the model
    /// and the arguments of `base_agent`.
    pub fn derive_agent(
        &self,
        base_agent: &Agent,
        harness: Option<&str>,
        model: Option<&str>,
    ) -> Result<Agent> {
        let mut agent = match harness {
            Some(name) => self.create_agent(name, base_agent.options.clone())?,
            None => base_agent.clone(),
        };
        if !Rc::ptr_eq(&agent.harness, &base_agent.harness) {
            agent.options.model = None;
            agent.options.arguments.clear();
        }
        agent.options.model = model.map(str::to_owned).or(agent.options.model);
        Ok(agent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_choice_names_a_harness_a_model_or_both() {
        let registry = HarnessRegistry::default();
        let options = AgentOptions { arguments: vec!["-x".into()], ..AgentOptions::default() };
        let base_agent = registry.create_agent("opencode", options).unwrap();
        let describe = |choice| {
            let agent = registry.parse_agent_choice(choice, &base_agent).unwrap();
            (agent.format_name(), agent.options.arguments.len())
        };
        assert_eq!(describe("codex"), ("Codex".into(), 0));
        assert_eq!(describe("claude:sonnet"), ("Claude Code, model sonnet".into(), 0));
        assert_eq!(describe("qwen3:8b"), ("opencode, model qwen3:8b".into(), 1));
        assert_eq!(describe("qwen:7b"), ("Qwen Code, model 7b".into(), 0));
        assert_eq!(describe("opencode:qwen:7b"), ("opencode, model qwen:7b".into(), 1));
        assert_eq!(describe("ollama/qwen:7b"), ("opencode, model ollama/qwen:7b".into(), 1));
    }
}
