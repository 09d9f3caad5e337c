//! The settings with which the run of a plan was started, so that it can be continued. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tickoff_util::secrets::redact;
use tickoff_util::text::remove_url_credentials;

/// The id of the setting whose URLs are credentials.
pub const NOTIFY_SETTING_ID: &str = "notify";

/// The unparsed values of each setting, by its id. A boolean setting that is off has none.
pub type SettingValues = BTreeMap<String, Vec<String>>;

/// The settings files are not included, because a continued run reads them again.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct LaunchSettings {
    /// The working directory, relative to the project root.
    pub directory: String,
    /// The plan as the user specified it.
    pub plan: String,
    pub flags: SettingValues,
    /// The settings from `TICKOFF_*` variables.
    pub variables: SettingValues,
    /// The time to which `--until` was resolved.
    pub deadline: Option<Timestamp>,
    /// The ids of the settings of which a value was not recorded.
    pub omitted_ids: BTreeSet<String>,
}

impl LaunchSettings {
    /// Removes each value that is a webhook URL or contains a secret, and notes its setting.
    pub fn omit_secrets(mut self) -> Self {
        for settings in [&mut self.flags, &mut self.variables] {
            settings.retain(|id, values| {
                let original_count = values.len();
                values.retain(|value| !is_secret(id, value));
                if values.len() == original_count {
                    return true;
                }
                self.omitted_ids.insert(id.clone());
                // Notification targets are independent of each other, unlike harness arguments.
                id == NOTIFY_SETTING_ID && !values.is_empty()
            });
        }
        self
    }
}

fn is_secret(id: &str, value: &str) -> bool {
    id == NOTIFY_SETTING_ID && value.contains("://")
        || remove_url_credentials(value) != value
        || redact(value) != value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn webhooks_and_url_credentials_are_omitted() {
        let settings: LaunchSettings = serde_json::from_str(
            r#"{"flags": {"notify": ["desktop", "https://example.invalid/hook"], "jobs": ["2"]},
                "variables": {"nats": ["nats://user:word@example.invalid"], "push": []}}"#,
        )
        .unwrap();
        assert_eq!(
            serde_json::to_string(&settings.omit_secrets()).unwrap(),
            concat!(
                r#"{"directory":"","plan":"","flags":{"jobs":["2"],"notify":["desktop"]},"#,
                r#""variables":{"push":[]},"deadline":null,"omitted_ids":["nats","notify"]}"#,
            )
        );
    }
}
