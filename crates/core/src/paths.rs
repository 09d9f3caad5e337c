//! Classifies repository paths by their components.

use tickoff_util::text::{contains_word, split_words};

pub fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Returns the file name up to its last dot, unless that dot is the first character.
pub fn get_stem(path: &str) -> &str {
    let name = get_file_name(path);
    name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name)
}

pub fn get_extension(path: &str) -> &str {
    get_file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Returns the names of the directories above `path`, innermost first.
pub fn list_directory_names(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').skip(1)
}

/// Returns the directory of `path`, which is empty for a file in the root.
pub fn get_directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// Returns `relative_path` resolved against `directory`, without `.` and `..` components. Returns
/// `None` if the result is outside the repository.
pub fn join_path(directory: &str, relative_path: &str) -> Option<String> {
    let mut components = Vec::new();
    for component in directory.split('/').chain(relative_path.split('/')) {
        match component {
            "" | "." => {}
            ".." => _ = components.pop()?,
            name => components.push(name),
        }
    }
    Some(components.join("/"))
}

/// Returns whether `path` is a test source file, or is in a directory of tests or examples.
pub fn is_fixture(path: &str) -> bool {
    const DIRECTORIES: &str = "test tests spec specs testdata testing e2e fixture fixtures \
        snapshots mocks example examples";
    const SOURCE_EXTENSIONS: &str =
        "rs py go js jsx mjs cjs ts tsx rb php exs dart c cc cpp java kt cs swift sh bats";
    let is_fixture_directory = |name: &str| {
        let name =
            name.strip_suffix("data").filter(|rest| rest.starts_with("test")).unwrap_or(name);
        split_words(name).last().is_some_and(|word| contains_word(DIRECTORIES, word))
    };
    list_directory_names(path).any(is_fixture_directory)
        || contains_word(SOURCE_EXTENSIONS, get_extension(path))
            && split_words(get_stem(path))
                .any(|word| contains_word("test tests spec conftest", word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixtures_are_recognised_by_whole_components() {
        let fixtures = "tests/a.pem src/test/resources/a.pem a/__fixtures__/a.pem test_data/a.pem \
            integration-tests/a.pem tls_test.go src/tls.spec.ts";
        let others = "latest/a.pem contest.pem attestation/a.pem counterexample/a.pem test.pem \
            .env.example .env.test test-server/a.pem src/latest.go";
        assert_eq!(fixtures.split(' ').find(|path| !is_fixture(path)), None);
        assert_eq!(others.split(' ').find(|path| is_fixture(path)), None);
    }
}
