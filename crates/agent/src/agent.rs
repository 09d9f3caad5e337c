//! An agent: a harness together with the user's options for it.

use std::rc::Rc;

use tickoff_sys::process::{CancelToken, SpawnContext};
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};

use crate::account;
use crate::harness::Harness;
use crate::options::AgentOptions;
use crate::request::{LaunchRequest, SessionState};

#[derive(Clone)]
pub struct Agent {
    /// The name under which `harness` is registered.
    pub harness_name: String,
    pub harness: Rc<dyn Harness>,
    pub options: AgentOptions,
}

impl Agent {
    /// Returns the harness label and the model, for display.
    pub fn format_name(&self) -> String {
        let model = self.options.model.as_ref().map(|model| format!(", model {model}"));
        format!("{}{}", self.harness.label(), model.unwrap_or_default())
    }

    /// Returns whether `other` has the same harness and the same model.
    pub fn has_same_model(&self, other: &Self) -> bool {
        self.harness_name == other.harness_name && self.options.model == other.options.model
    }

    /// Returns a hash of the harness, the model and the login, which together have one usage limit.
    /// If `login_name` is `None`, the login is the one that the environment selects.
    pub fn compute_account_id(&self, login_name: Option<&str>) -> String {
        let login = login_name.map_or_else(|| self.identify_login(), str::to_owned);
        account::compute_account_id(self.harness.label(), self.options.model.as_deref(), &login)
    }

    /// Returns text that differs for each login that the environment can select. It contains no secret.
    pub fn identify_login(&self) -> String {
        account::identify_login(&*self.harness, |name| std::env::var_os(name))
    }

    /// Returns the variable or the setting that makes the agent bill an API key by the token.
    pub fn find_billed_key(&self) -> Option<String> {
        let variable =
            account::find_api_key_variable(&*self.harness, |name| std::env::var_os(name));
        variable.map(str::to_owned).or_else(|| self.harness.find_configured_key(&self.options))
    }

    /// Fails if the harness's program is not on `PATH`.
    pub fn ensure_installed(&self) -> anyhow::Result<()> {
        let session = SessionState::generate();
        let request = LaunchRequest::with_placeholders(&self.options, &session);
        let command = self.harness.build_launch_spec(&request).command;
        let program = command.get_program();
        if let Err(error) = which::which(program) {
            tracing::debug!(?program, %error, "cannot find the harness program");
            let label = self.harness.label();
            let message =
                format!("{label} is not installed: `{}` is not on PATH", program.display());
            return Err(error_with_hint(message, self.harness.install_hint()));
        }
        Ok(())
    }

    /// Determines the version of the harness's program, if its command line depends on that.
    pub async fn detect_version(
        &self,
        spawn_context: &SpawnContext,
        cancel_token: &CancelToken,
    ) -> anyhow::Result<()> {
        if let Some(probe) = self.harness.build_version_detection() {
            probe.run(spawn_context, cancel_token).await?;
        }
        Ok(())
    }

    /// Returns the warning that the API key in `key_source` is billed.
    pub fn format_billing_notice(&self, key_source: &str) -> String {
        let alternative = if self.harness.has_subscription() {
            "unset it to use your subscription, or "
        } else {
            ""
        };
        format_with_hint(
            format!("{key_source} is set, so that API key is billed by the token"),
            format!("{alternative}set a cap with --max-cost or --max-tokens"),
        )
    }
}
