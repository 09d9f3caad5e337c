//! Rejects check and setup commands that bypass a slot's environment.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::python::is_environment;
use super::search_paths::get_relative_path;
use super::variables::get_path_variable;
use crate::detection::{ProjectFiles, is_manifest, normalize_path};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::{contains_word, strip_control_characters};

/// Programs that do not run code from the paths that they are given.
const FILE_UTILITIES: &str = "[ cat cmp cp diff echo git grep ln ls printf rsync test touch";

/// A way in which a command bypasses the slot.
struct Violation {
    reason: String,
    hint: &'static str,
}

/// Fails if `script` would use the code of the checkout at `root`, or modify a shared environment.
/// `option` names the setting that holds `script`.
pub fn ensure_isolation(option: &str, script: &ShellCommand, root: &Path) -> Result<()> {
    let home = get_path_variable("HOME").unwrap_or_default();
    match ShellState::new(root, &script.directory, &home).find_violation(&script.command) {
        Some(Violation { reason, hint }) => Err(error_with_hint(
            strip_control_characters(&format!("{option} `{}` {reason}", script.command)),
            hint,
        )),
        None => Ok(()),
    }
}

/// The state of a shell that runs a command in a slot.
#[derive(Clone)]
struct ShellState<'a> {
    root: &'a Path,
    home: &'a Path,
    /// Represents any slot. Slots are siblings of the checkout.
    slot: PathBuf,
    working_directory: PathBuf,
    /// Whether a Python environment outside the slot has been activated.
    has_external_environment: bool,
}

impl<'a> ShellState<'a> {
    fn new(root: &'a Path, subdirectory: &Path, home: &'a Path) -> Self {
        let slot = root.with_added_extension("slot");
        let working_directory = slot.join(subdirectory);
        Self { root, home, slot, working_directory, has_external_environment: false }
    }

    fn find_violation(mut self, command: &str) -> Option<Violation> {
        let words = shlex::split(command).unwrap_or_default();
        let is_last_word = |word: &String| contains_word("&& || |", word) || word.ends_with(';');
        let mut parent_shells = Vec::new();
        for words in words.split_inclusive(is_last_word) {
            if words.first()?.starts_with('(') {
                parent_shells.push(self.clone());
            }
            let argv: Vec<_> = words
                .iter()
                .map(|word| word.trim_start_matches('(').trim_end_matches([';', ')']))
                .map(|word| expand_home(word, self.home))
                .collect();
            let argv: Vec<_> = argv.iter().map(String::as_str).collect();
            if let Some(violation) = self.apply_command(&argv) {
                return Some(violation);
            }
            let is_subshell_end =
                |word: &String| word.trim_end_matches(';').ends_with(')') && !word.contains("$(");
            if words.iter().any(is_subshell_end) {
                self = parent_shells.pop().unwrap_or(self);
            }
        }
        None
    }

    /// Updates the state for the simple command `argv`, and returns its violation.
    fn apply_command(&mut self, argv: &[&str]) -> Option<Violation> {
        self.has_external_environment |= self.is_external_activation(argv);
        let violation = find_checkout_path(argv, self)
            .or_else(|| find_shared_target_directory(argv))
            .or_else(|| find_shared_install(argv, self.has_external_environment))
            .or_else(|| find_unredirected_interpreter(argv));
        match argv {
            ["cd", path, ..] => self.working_directory = self.resolve_path(path),
            ["sh" | "bash" | "zsh", "-c" | "-ec" | "-lc", command, ..] => {
                return violation.or_else(|| self.clone().find_violation(command));
            }
            _ => {}
        }
        violation
    }

    fn is_external_activation(&self, argv: &[&str]) -> bool {
        let is_external = |path: &str| {
            !path.contains("TICKOFF_") && !self.resolve_path(path).starts_with(&self.slot)
        };
        let is_external_assignment = |word: &&str| {
            word.split_once('=').is_some_and(|(name, path)| {
                contains_word("VIRTUAL_ENV UV_PROJECT_ENVIRONMENT", name) && is_external(path)
            })
        };
        match argv {
            ["." | "source", script, ..] => script.ends_with("/activate") && is_external(script),
            ["conda" | "mamba" | "micromamba" | "pyenv", "activate", name, ..]
            | ["workon", name, ..] => !name.contains('/') || is_external(name),
            _ => argv.iter().any(is_external_assignment),
        }
    }

    fn resolve_path(&self, path: &str) -> PathBuf {
        normalize_path(&self.working_directory.join(path))
    }
}

/// Expands `~` and `$HOME` in `word`, also in the value of an assignment or option.
fn expand_home(word: &str, home: &Path) -> String {
    let expand_part = |part: &str| {
        let mut suffixes =
            ["~", "$HOME", "${HOME}"].iter().filter_map(|name| part.strip_prefix(name));
        match suffixes.find(|suffix| suffix.is_empty() || suffix.starts_with(['/', ':'])) {
            Some(suffix) => format!("{}{suffix}", home.display()),
            None => part.to_owned(),
        }
    };
    word.split_inclusive(['=', ':']).map(expand_part).collect()
}

fn find_checkout_path(argv: &[&str], shell: &ShellState) -> Option<Violation> {
    if contains_word(FILE_UTILITIES, argv.first()?) {
        return None;
    }
    let is_project_source = |path: &Path| {
        get_relative_path(path, shell.root).is_some_and(|relative| {
            let has_manifest = || {
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .any(|file| is_manifest(&file.path()))
            };
            relative.as_os_str().is_empty()
                || relative.iter().next().is_some_and(|name| {
                    contains_word("lib src test tests", &name.to_string_lossy())
                })
                || is_manifest(&relative)
                || has_manifest()
                || ProjectFiles::with_tracked_files(shell.root).has_tracked_path(&relative)
        })
    };
    let words = argv.iter().flat_map(|word| word.split(['=', ':', '[']));
    let mut paths = words.map(|word| shell.resolve_path(word));
    paths.find(|path| !path.starts_with(&shell.slot) && is_project_source(path)).map(|path| Violation {
        reason: format!("names {}, so it would use your checkout's code", path.display()),
        hint: "use a relative path inside the repository; the command runs in a separate copy of the repository",
    })
}

fn find_shared_target_directory(argv: &[&str]) -> Option<Violation> {
    const SETTINGS: &str =
        "--target-dir CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR CARGO_BUILD_BUILD_DIR";
    let words: Vec<_> = argv.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let is_shared = |path: &str| {
        ["/", "~", "$HOME", ".."].iter().any(|prefix| path.starts_with(prefix))
            && !path.contains("TICKOFF_")
    };
    let pair =
        words.windows(2).find(|pair| contains_word(SETTINGS, pair[0]) && is_shared(pair[1]))?;
    Some(Violation {
        reason: format!("builds every slot in {}, so one could run another's binaries", pair[1]),
        hint: "remove that setting from the command; each slot gets its own build directory",
    })
}

fn find_shared_install(argv: &[&str], has_external_environment: bool) -> Option<Violation> {
    let has_relative_prefix = argv
        .windows(2)
        .any(|pair| contains_word("-p --prefix", pair[0]) && !pair[1].starts_with(['/', '~']));
    if has_external_environment && is_python_install(argv) {
        return Some(Violation {
            reason: "would install into a Python environment outside the slot".into(),
            hint: "remove the activation; the slot's environment is active and has your packages",
        });
    }
    let is_shared = match argv {
        ["conda" | "mamba" | "micromamba", "install" | "update", ..]
        | ["conda" | "mamba" | "micromamba", "env", "update", ..] => !has_relative_prefix,
        ["uv", "pip", "install" | "sync", options @ ..] => {
            options.iter().any(|word| *word == "--system" || is_in_environment(word))
        }
        _ => false,
    };
    is_shared.then(|| Violation {
        reason: "would modify a Python environment outside the slot".into(),
        hint: "run that command once yourself, or install with `python3 -m pip install`, \
               which uses the slot's environment",
    })
}

fn is_python_install(argv: &[&str]) -> bool {
    const INSTALLERS: &str = "pip pip3 uv poetry pdm pipenv flit maturin setup.py";
    let is_installer =
        |word: &str| contains_word(INSTALLERS, word.rsplit('/').next().unwrap_or_default());
    let mut arguments = argv.iter().skip_while(|word| !is_installer(word));
    arguments.any(|word| contains_word("install sync add develop", word))
}

/// Finds an interpreter outside the slot that runs without the slot's `PYTHONPATH`, which is the
/// only way for it to import the slot's code.
fn find_unredirected_interpreter(argv: &[&str]) -> Option<Violation> {
    let index = argv.iter().position(|word| is_in_environment(word))?;
    let replaces_path = |word: &&str| {
        word.strip_prefix("PYTHONPATH=").is_some_and(|value| !value.contains("PYTHONPATH"))
    };
    let is_isolated_mode = argv[index].contains("/python")
        && argv.get(index + 1).is_some_and(|option| matches!(*option, "-I" | "-E"));
    (argv[..index].iter().any(replaces_path) || is_isolated_mode).then(|| Violation {
        reason: format!(
            "runs {} without the slot's PYTHONPATH, so it could import your checkout's code",
            argv[index]
        ),
        hint: "run `python3` instead, which is the slot's interpreter and has your packages",
    })
}

fn is_in_environment(word: &str) -> bool {
    word.starts_with('/') && Path::new(word).ancestors().any(is_environment)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_error(command: &str) -> Option<String> {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("app");
        for path in [".venv/pyvenv.cfg", "api/go.mod", "data/rows.csv"].map(|path| root.join(path))
        {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let command = command.replace("ROOT", root.to_str().unwrap());
        let shell = ShellState::new(&root, Path::new(""), directory.path());
        shell.find_violation(&command).map(|violation| violation.reason)
    }

    #[test]
    fn commands_that_bypass_the_slot_are_rejected() {
        for (command, expected) in [
            ("cd ROOT && make test", "your checkout's code"),
            ("true; (cd ROOT/api; go test)", "your checkout's code"),
            ("pytest ROOT/tests/test_a.py", "your checkout's code"),
            ("cargo test --manifest-path=ROOT/Cargo.toml", "your checkout's code"),
            ("pip install -e 'ROOT[test]'", "your checkout's code"),
            ("cd ~/app && make test", "your checkout's code"),
            (r#"sh -c 'make -C "$HOME/app" test'"#, "your checkout's code"),
            ("(cd api && true) && cd ../app", "your checkout's code"),
            (". ~/venv/bin/activate && uv pip install -e .", "outside the slot"),
            ("VIRTUAL_ENV=${HOME}/venv uv pip install -e .", "outside the slot"),
            ("conda activate app; poetry install", "outside the slot"),
            ("CARGO_TARGET_DIR=/shared cargo test", "another's binaries"),
            ("cargo test --target-dir ../shared", "another's binaries"),
            ("conda env update -f environment.yml", "outside the slot"),
            ("uv pip install --system -e .", "outside the slot"),
            ("PYTHONPATH=. ROOT/.venv/bin/python -m pytest", "slot's PYTHONPATH"),
            ("ROOT/.venv/bin/python -I -m pytest", "slot's PYTHONPATH"),
        ] {
            let error = get_error(command).unwrap_or_default();
            assert!(error.contains(expected), "{command}: {error}");
        }
    }

    #[test]
    fn commands_that_only_read_data_or_tools_from_the_checkout_are_accepted() {
        for command in [
            r#"PYTHONPATH="$PWD"/src${PYTHONPATH:+:$PYTHONPATH} ROOT/.venv/bin/python -m pytest"#,
            "cp ROOT/src/generated.py src && pytest --data ROOT/data",
            "cd api && pytest ../app",
            ". .venv/bin/activate && uv pip install -e .",
            ". ~/venv/bin/activate && npm install && pytest",
            "cargo test --target-dir out",
            "conda env update --prefix ./env",
        ] {
            assert_eq!(get_error(command), None);
        }
    }
}
