//! Reads secret values from configuration files, with a bound on the work for any directory size.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::formats;
use super::strength::Strength;
use super::values::{Scope, Secret, extract_secrets, is_secret_name};
use crate::text::{contains_word, split_words};

const MAX_DEPTH: usize = 3;
const MAX_DIRECTORY_COUNT: usize = 256;
const MAX_TOP_LEVEL_ENTRIES: usize = 20_000;
const MAX_ENTRIES_PER_DIRECTORY: usize = 500;
const MAX_FILE_COUNT: usize = 200;
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_SECRETS_PER_FILE: usize = 500;
/// These directories contain third-party code or build output, whose sample credentials are public.
const SKIPPED_DIRECTORIES: &str = ".git .tickoff node_modules .venv venv site-packages vendor \
    target dist build __pycache__ .next .cache .tox";
/// In files with these extensions, only a quoted value is a literal.
const SOURCE_EXTENSIONS: &str = "py js mjs cjs ts rb php go rs java kt kts swift cs exs lua gradle";
const CONFIG_EXTENSIONS: &str = "json jsonc yml yaml toml ini cfg conf config properties tfvars sh txt \
    local pem key p8 token secret";
/// Well-known files of credentials, apart from `.env*` files.
const CREDENTIAL_FILE_NAMES: &str = "master.key production.key staging.key development.key .npmrc \
    .pypirc .netrc secrets.toml secrets.yml secrets.yaml secrets.json credentials.json \
    terraform.tfvars local.settings.json settings.local.json .mcp.json";
/// An agent's configuration passes credentials in these objects, under any name.
const CREDENTIAL_OBJECTS: &str = "env environment headers";

/// Returns the secrets in the `.env*` files and other well-known files at or near `root`.
pub fn read_checkout_files(root: &Path) -> Vec<Secret> {
    let is_selected =
        |name: &str| is_dotenv_name(name) || contains_word(CREDENTIAL_FILE_NAMES, name);
    let paths = list_files(VecDeque::from([(root.to_owned(), 0)]), is_selected);
    paths.iter().take(MAX_FILE_COUNT).flat_map(|path| read_secrets(path)).collect()
}

/// Returns the secrets in the files at `paths`, and in the files under those that are directories.
pub fn read_provisioned_files(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Secret> {
    let mut paths: Vec<_> = paths.into_iter().collect();
    // The limits then drop the files that are least likely to hold credentials.
    let get_priority =
        |path: &PathBuf| (!is_credentials_name(get_file_name(path)), path.iter().count());
    paths.sort_by_cached_key(get_priority);
    let (directories, mut files): (Vec<_>, Vec<_>) =
        paths.into_iter().take(MAX_ENTRIES_PER_DIRECTORY).partition(|path| path.is_dir());
    files.retain(|path| is_config_name(get_file_name(path)) && !is_installed_package(path));
    let roots = directories.into_iter().filter(|path| !is_skipped_directory(path));
    files.extend(list_files(roots.map(|path| (path, 0)).collect(), is_config_name));
    files.sort_by_cached_key(get_priority);
    files.iter().take(MAX_FILE_COUNT).flat_map(|path| read_secrets(path)).collect()
}

/// Lists the files whose names pass `is_selected`, breadth first from `(directory, depth)` pairs.
fn list_files(
    mut queue: VecDeque<(PathBuf, usize)>,
    is_selected: fn(&str) -> bool,
) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for _ in 0..MAX_DIRECTORY_COUNT {
        let Some((directory, depth)) = queue.pop_front() else { break };
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let max_entry_count =
            if depth == 0 { MAX_TOP_LEVEL_ENTRIES } else { MAX_ENTRIES_PER_DIRECTORY };
        for entry in entries.take(max_entry_count) {
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                let path = entry.path();
                if depth < MAX_DEPTH && !is_skipped_directory(&path) {
                    queue.push_back((path, depth + 1));
                }
            } else if entry.file_name().to_str().is_some_and(is_selected) {
                files.push(entry.path());
            }
        }
    }
    files
}

fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn get_extension(file_name: &str) -> Option<&str> {
    Path::new(file_name).extension()?.to_str()
}

fn is_skipped_directory(path: &Path) -> bool {
    contains_word(SKIPPED_DIRECTORIES, get_file_name(path))
}

fn is_installed_package(path: &Path) -> bool {
    path.iter().any(|name| name == "node_modules" || name == "site-packages")
}

/// Returns whether `file_name` is `.env`, `.env.local`, `prod.env` or the like, and no template.
pub fn is_dotenv_name(file_name: &str) -> bool {
    const TEMPLATES_AND_SOURCES: &str =
        "example sample template tmpl tpl dist defaults schema ts js mjs cjs py md";
    let is_dotenv = [".env.", ".env-", ".env_"].iter().any(|prefix| file_name.starts_with(prefix))
        || file_name.ends_with(".env")
        || matches!(file_name, ".envrc" | ".dev.vars");
    is_dotenv && !split_words(file_name).any(|word| contains_word(TEMPLATES_AND_SOURCES, word))
}

fn is_credentials_name(file_name: &str) -> bool {
    is_dotenv_name(file_name) || is_secret_name(file_name)
}

fn is_config_name(file_name: &str) -> bool {
    is_dotenv_name(file_name)
        || get_extension(file_name).is_none_or(|extension| {
            contains_word(CONFIG_EXTENSIONS, extension)
                || contains_word(SOURCE_EXTENSIONS, extension)
        })
}

/// Returns the secrets in the file at `path`. An unreadable file has none, because an agent cannot
/// read it either.
fn read_secrets(path: &Path) -> Vec<Secret> {
    // Reading a named pipe, which some secret managers put at `.env`, would block.
    let is_small_file = path
        .metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES);
    let Some(content) = is_small_file.then(|| std::fs::read(path).ok()).flatten() else {
        return Vec::new();
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&content);
    let mut secrets = parse_secrets(get_file_name(path), &text);
    secrets.truncate(MAX_SECRETS_PER_FILE);
    secrets
}

fn parse_secrets(file_name: &str, text: &str) -> Vec<Secret> {
    if text.contains('\0') {
        return Vec::new();
    }
    let scope = if is_credentials_name(file_name) { Scope::NamedOrRandom } else { Scope::Named };
    let keys = formats::identify_private_keys(text).into_iter();
    let mut secrets: Vec<_> = keys
        .map(|value| Secret { name: file_name.into(), value, strength: Strength::Distinctive })
        .collect();
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
        collect_json_secrets("", &json, scope, &mut secrets);
        return secrets;
    }
    // A file such as `master.key` is one bare value, perhaps with base64 padding.
    let bare_value = text.trim();
    if !bare_value.trim_end_matches('=').contains(['=', ' ', '\n']) {
        let name = file_name.strip_suffix(".txt").unwrap_or(file_name);
        return extract_secrets(name, bare_value, scope);
    }
    let is_source = get_extension(file_name)
        .is_some_and(|extension| contains_word(SOURCE_EXTENSIONS, extension));
    for (name, value) in text.lines().filter_map(|line| parse_assignment(line, is_source)) {
        secrets.extend(extract_secrets(name, &value, scope));
    }
    if file_name.ends_with("netrc") {
        let fields: Vec<_> = text.split_whitespace().collect();
        let pairs = fields.array_windows().filter(|[name, _]| *name == "password");
        secrets.extend(pairs.flat_map(|[name, value]| extract_secrets(name, value, scope)));
    }
    secrets
}

fn collect_json_secrets(name: &str, json: &Value, scope: Scope, secrets: &mut Vec<Secret>) {
    match json {
        Value::String(value) => secrets.extend(extract_secrets(name, value, scope)),
        Value::Array(items) => {
            items.iter().for_each(|item| collect_json_secrets(name, item, scope, secrets));
            // In a command's arguments, an option such as `--api-key` names the next item.
            for [previous, item] in items.array_windows() {
                if let (Some(option), Some(value)) = (previous.as_str(), item.as_str())
                    && option.starts_with("--")
                    && !value.starts_with('-')
                {
                    secrets.extend(extract_secrets(option, value, scope));
                }
            }
        }
        Value::Object(fields) => {
            let scope =
                if contains_word(CREDENTIAL_OBJECTS, name) { Scope::NamedOrRandom } else { scope };
            fields.iter().for_each(|(name, item)| collect_json_secrets(name, item, scope, secrets));
        }
        _ => {}
    }
}

/// Returns the strength of each secret that `line` of a dotenv file assigns.
pub fn rate_assignment(line: &str) -> Vec<Strength> {
    let Some((name, value)) = parse_assignment(line, false) else { return Vec::new() };
    let secrets = extract_secrets(name, &value, Scope::Named);
    secrets.iter().map(|secret| secret.strength).collect()
}

/// Parses `name = value` or `name: value`, also in a comment, where old credentials often stay.
fn parse_assignment(line: &str, requires_quotes: bool) -> Option<(&str, String)> {
    // `.npmrc` has names such as `//host/:_authToken`.
    let separator_index = line.find('=').into_iter().chain(line.find(": ")).min()?;
    let name = line[..separator_index].split_whitespace().next_back()?.trim_matches(['"', '\'']);
    let value = line[separator_index + 1..].trim_start_matches('>').trim();
    let value = match value.chars().next()? {
        '"' => {
            let mut strings = serde_json::Deserializer::from_str(value).into_iter::<String>();
            let unescaped = strings.next().and_then(Result::ok);
            unescaped.or_else(|| value[1..].split('"').next().map(str::to_owned))?
        }
        quote @ ('\'' | '`') => value[1..].split(quote).next()?.to_owned(),
        _ if requires_quotes => return None,
        // A reference to another variable and prose in a comment are not values.
        '$' if !value.contains(char::is_lowercase) => return None,
        _ if line.trim_start().starts_with('#') && value.contains(' ') => return None,
        _ => value.split(" #").next()?.to_owned(),
    };
    Some((name.rsplit(':').next()?, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE: &str = "q7Zp2Lx9Vb4Nc8Rt1Ks6";

    fn list_values(secrets: Vec<Secret>) -> Vec<String> {
        let mut values: Vec<_> = secrets.into_iter().map(|secret| secret.value).collect();
        values.sort();
        values.dedup();
        values
    }

    #[test]
    fn values_are_read_from_common_formats() {
        for (file_name, text) in [
            (".env", "PORT=3000\nNAME=my-long-app-name\nexport API_KEY='VALUE' # Live\n"),
            (".env", "# API key: ask the team\r\n# STRIPE=\"VALUE\"\r\nTOKEN=$STRIPE_TOKEN\r\n"),
            ("prod.env", "DATABASE_URL=postgres://app:VALUE@db/app"),
            ("database.yml", "production:\n  host: db.internal\n  password: VALUE\n"),
            ("config.json", r#"{"services": [{"apiKey": "VALUE", "key": "first-service"}]}"#),
            (".npmrc", "//registry.invalid/:_authToken=VALUE\n"),
            (".netrc", "machine a.invalid login me password VALUE\n"),
            ("settings.py", "SECRET_KEY = 'VALUE'\ntoken = read_token_from(path)\n"),
            ("master.key", "VALUE\n"),
            (".mcp.json", r#"{"db": {"args": ["--no-auth", "--verbose", "--api-key", "VALUE"]}}"#),
            (".mcp.json", r#"{"db": {"env": {"STRIPE": "VALUE"}}}"#),
        ] {
            let secrets = parse_secrets(file_name, &text.replace("VALUE", VALUE));
            assert_eq!(list_values(secrets), [VALUE], "{text}");
        }
    }

    #[test]
    fn dependencies_templates_and_documents_are_not_read() {
        let root = tempfile::tempdir().unwrap();
        let paths = "apps/web/.env.local config/app.yml .env.example node_modules/a/.env spec.md";
        for (index, path) in paths.split(' ').enumerate() {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("TOKEN={VALUE}{index}\n")).unwrap();
        }
        assert_eq!(list_values(read_checkout_files(root.path())), [format!("{VALUE}0")]);
        let provisioned_paths =
            ["config", "node_modules", "node_modules/a/.env", "spec.md", "missing"];
        let secrets = read_provisioned_files(provisioned_paths.map(|path| root.path().join(path)));
        assert_eq!(list_values(secrets), [format!("{VALUE}1")]);
    }
}
