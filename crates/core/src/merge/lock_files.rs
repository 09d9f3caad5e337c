//! The commands that regenerate lock files, and the verification of their results.

use std::collections::BTreeSet;

use crate::paths::{get_file_name, is_fixture};

/// The packages of a lock file, each as its name and its exact version.
type Pins = BTreeSet<String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockFormat {
    Cargo,
    Go,
    Npm,
    Pnpm,
    Poetry,
    Uv,
    Yarn,
}

impl LockFormat {
    pub fn from_path(path: &str) -> Option<Self> {
        let format = match get_file_name(path) {
            "Cargo.lock" => Self::Cargo,
            "go.sum" => Self::Go,
            "package-lock.json" | "npm-shrinkwrap.json" => Self::Npm,
            "pnpm-lock.yaml" => Self::Pnpm,
            "poetry.lock" => Self::Poetry,
            "uv.lock" => Self::Uv,
            "yarn.lock" => Self::Yarn,
            _ => return None,
        };
        // A fixture can be outdated on purpose.
        (!is_fixture(path)).then_some(format)
    }

    /// Returns the shell command that updates the lock file `content` to match the manifests. It
    /// keeps the existing pins, installs nothing into the project, and runs no install script.
    pub fn get_update_command(self, content: &str) -> &'static str {
        match self {
            Self::Cargo => "cargo update --workspace",
            Self::Go => "go mod tidy",
            Self::Npm => "npm install --package-lock-only --ignore-scripts --no-audit --no-fund",
            Self::Pnpm => "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
            // Poetry 2 has removed the option, and made its behaviour the default.
            Self::Poetry => {
                "case $(poetry --version) in *' 1.'*) poetry lock --no-update ;; *) poetry lock ;; esac"
            }
            Self::Uv => "uv lock --no-build",
            Self::Yarn if content.contains("\n__metadata:") => {
                "YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install --mode=update-lockfile"
            }
            // Yarn 1 cannot update the lock file without installing.
            Self::Yarn => {
                r#"modules=$(mktemp -d) && trap 'rm -rf "$modules"' EXIT && yarn install --ignore-scripts --non-interactive --modules-folder "$modules/node_modules""#
            }
        }
    }

    /// Compares the pins of `regenerated` with the three-way merge of the pins of `versions`, which
    /// are `[base, ours, theirs]`. Returns those that only one of the two has, or `None` if a file
    /// cannot be parsed. A check would notice neither a lost upgrade nor one that nobody has chosen.
    pub fn find_unexpected_pins(
        self,
        versions: [&str; 3],
        regenerated: &str,
    ) -> Option<Vec<String>> {
        let [base, ours, theirs] = versions.map(|content| self.parse_pins(content));
        let (base, ours, theirs) = (base?, ours?, theirs?);
        let is_kept =
            |pin: &&String| !base.contains(*pin) || ours.contains(*pin) && theirs.contains(*pin);
        let expected: Pins = ours.union(&theirs).filter(is_kept).cloned().collect();
        Some(expected.symmetric_difference(&self.parse_pins(regenerated)?).cloned().collect())
    }

    fn parse_pins(self, content: &str) -> Option<Pins> {
        let content = content.trim_start_matches('\u{feff}');
        match self {
            _ if content.is_empty() => Some(Pins::new()),
            Self::Cargo | Self::Poetry | Self::Uv => parse_toml_pins(content),
            Self::Go => Some(content.lines().map(str::to_owned).collect()),
            Self::Npm => parse_npm_pins(content),
            Self::Pnpm => Some(parse_pnpm_pins(content)),
            Self::Yarn => Some(parse_yarn_pins(content)),
        }
    }
}

fn parse_toml_pins(content: &str) -> Option<Pins> {
    let lock: serde_json::Value = toml::from_str(content).ok()?;
    let format_pin = |package: &serde_json::Value| {
        let [name, version] = ["name", "version"].map(|key| package[key].as_str().unwrap_or("-"));
        // The source of a git dependency has its commit.
        match package["source"].to_string() {
            source if source.contains("git+") || source.contains(r#""git""#) => {
                format!("{name} {version} {source}")
            }
            _ => format!("{name} {version}"),
        }
    };
    Some(lock["package"].as_array().into_iter().flatten().map(format_pin).collect())
}

/// Returns `None` for the format of npm 6, which a newer npm would convert.
fn parse_npm_pins(content: &str) -> Option<Pins> {
    let lock: serde_json::Value = serde_json::from_str(content).ok()?;
    let format_pin = |(path, package): (&String, &serde_json::Value)| {
        // The position in `node_modules` depends on the order of installation.
        let (_, name) = path.rsplit_once("node_modules/")?;
        let git_url = package["resolved"].as_str().filter(|url| url.starts_with("git"));
        Some(format!("{name} {}", git_url.or(package["version"].as_str())?))
    };
    Some(lock["packages"].as_object()?.iter().filter_map(format_pin).collect())
}

/// Returns the keys of the top-level mapping `packages`, which are `name@version`.
fn parse_pnpm_pins(content: &str) -> Pins {
    let mut pins = Pins::new();
    let mut is_in_packages = false;
    for line in content.lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix("  ") {
            None => is_in_packages = line == "packages:",
            Some(key) if is_in_packages && !key.starts_with(' ') => {
                pins.insert(key.trim_end_matches(':').to_owned());
            }
            Some(_) => {}
        }
    }
    pins
}

/// Returns the `resolved` URLs of Yarn 1, or the `resolution` locators of later versions.
fn parse_yarn_pins(content: &str) -> Pins {
    let values = content.lines().filter_map(|line| {
        line.strip_prefix("  resolved ").or_else(|| line.strip_prefix("  resolution: "))
    });
    values.map(|value| value.trim_matches('"').to_owned()).collect()
}
