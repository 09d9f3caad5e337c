//! Parses JUnit XML. The format has no standard, so this accepts the dialects of common writers.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::limits::MAX_CASE_COUNT;
use crate::message_buffer::MessageBuffer;
use tickoff_core::testing::{TestCase, TestId, TestReport, TestStatus};
use tickoff_util::text::{compile_regex, contains_word, truncate_line};

const MAX_DEPTH: usize = 100;
/// Bounds the suite name that each test case inherits.
const MAX_SUITE_CHARACTERS: usize = 300;
/// The messages or names with which pytest, go-junit-report, jest-junit and Gradle report, as a
/// test case, that a file or package did not run.
const INCOMPLETE_RUN_MARKERS: [&str; 6] = [
    "collection failure",
    "internal error",
    "Build error",
    "Runtime error",
    "Test suite failed to run",
    "failed to execute tests",
];

/// An open element.
enum Element {
    /// A suite, with its name after those of the enclosing suites.
    Suite(String),
    Case(TestCase),
    Failure {
        summary: String,
        details: MessageBuffer,
    },
    /// Any other element, including the reruns that Surefire and nextest attach to a case.
    Other,
}

#[derive(Default)]
struct Parser {
    open_elements: Vec<Element>,
    report: TestReport,
    has_root: bool,
    declares_failures: bool,
    /// Whether the open case is a `todo` test of Node, which may fail without failing the run.
    is_todo_case: bool,
}

pub fn parse_report(bytes: &[u8]) -> Result<TestReport> {
    let text = decode_text(bytes);
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut parser = Parser::default();
    loop {
        let offset = usize::try_from(reader.buffer_position())?;
        let result = match reader.read_event() {
            Ok(Event::Eof) => return parser.finish(),
            Ok(event) => parser.apply_event(event),
            Err(error) => Err(anyhow::anyhow!("{error}")),
        };
        result.with_context(|| {
            let line_number = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            format!("invalid JUnit XML at line {line_number}")
        })?;
    }
}

/// Invalid sequences are replaced, because writers copy the tests' output without validating it.
fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    static DECLARATION: LazyLock<regex::Regex> =
        LazyLock::new(|| compile_regex(r#"^<\?xml[^>]*encoding\s*=\s*["']([\w-]+)"#));
    let encoding = match bytes {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        _ => {
            let prefix = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
            let label = DECLARATION.captures(&prefix);
            let declared = label.and_then(|label| Encoding::for_label(label[1].as_bytes()));
            // A declaration that is readable as ASCII cannot be right about UTF-16.
            declared.map_or(UTF_8, Encoding::output_encoding)
        }
    };
    // A byte order mark takes precedence.
    encoding.decode(bytes).0
}

impl Parser {
    fn apply_event(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Start(tag) => {
                ensure!(
                    self.open_elements.len() < MAX_DEPTH,
                    "elements are nested more than {MAX_DEPTH} deep"
                );
                let element = self.open_element(&tag)?;
                self.open_elements.push(element);
            }
            Event::End(_) => self.close_element()?,
            Event::Text(text) => self.push_text(&text),
            Event::CData(text) => self.push_text(&text),
            Event::GeneralRef(reference) => self.push_text(&resolve_reference(&reference)),
            Event::DocType(text) if text.contains("<!ENTITY") => {
                bail!("entity declarations are not supported")
            }
            _ => {}
        }
        Ok(())
    }

    fn open_element(&mut self, tag: &BytesStart) -> Result<Element> {
        let name = tag.local_name();
        Ok(match (name.as_ref(), self.open_elements.last_mut()) {
            ("testsuites", None | Some(Element::Suite(_))) => {
                self.open_suite(tag, String::new())?
            }
            ("testsuite", None) => self.open_suite(tag, read_attribute(tag, "name")?)?,
            ("testsuite", Some(Element::Suite(parent))) => {
                let path = [parent.clone(), read_attribute(tag, "name")?];
                let names: Vec<_> = path.into_iter().filter(|name| !name.is_empty()).collect();
                self.open_suite(tag, names.join(" > "))?
            }
            (name, None) => {
                bail!("expected <testsuites> or <testsuite>, found <{}>", truncate_line(name, 50))
            }
            (
                "testcase",
                Some(
                    Element::Suite(suite)
                    | Element::Case(TestCase { id: TestId { suite, .. }, .. }),
                ),
            ) => Element::Case(parse_case(tag, suite)?),
            ("failure", Some(Element::Case(_))) if self.is_todo_case => Element::Other,
            ("failure" | "error", Some(Element::Suite(_) | Element::Case(_))) => Element::Failure {
                summary: read_attribute(tag, "message")?,
                details: MessageBuffer::default(),
            },
            ("skipped", Some(Element::Case(case))) if case.status == TestStatus::Passed => {
                case.status = TestStatus::Skipped;
                self.is_todo_case = read_attribute(tag, "type")? == "todo";
                Element::Other
            }
            _ => Element::Other,
        })
    }

    fn open_suite(&mut self, tag: &BytesStart, name: String) -> Result<Element> {
        self.has_root = true;
        for attribute in ["failures", "errors"] {
            self.declares_failures |=
                read_attribute(tag, attribute)?.parse().is_ok_and(|count: u64| count > 0);
        }
        Ok(Element::Suite(truncate_suite(&name)))
    }

    fn close_element(&mut self) -> Result<()> {
        match (self.open_elements.pop(), self.open_elements.last_mut()) {
            (Some(Element::Case(mut case)), _) => {
                case.location = case.location.filter(|_| case.status == TestStatus::Failed);
                self.report.cases.push(case);
                self.is_todo_case = false;
            }
            (Some(Element::Failure { summary, details }), Some(parent)) => {
                let message = format_message(&summary, details.as_str());
                let is_marker = |text: &str| INCOMPLETE_RUN_MARKERS.contains(&text);
                match parent {
                    Element::Case(case) if case.message.is_empty() => {
                        if is_marker(&summary) || is_marker(&case.id.name) {
                            self.report.errors.push(format!("{} did not run: {message}", case.id));
                        }
                        case.status = TestStatus::Failed;
                        case.message = message;
                    }
                    Element::Suite(name) => {
                        self.report.errors.push(format!("the suite {name} failed: {message}"))
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        let entry_count = self.report.cases.len() + self.report.errors.len();
        ensure!(entry_count <= MAX_CASE_COUNT, "there are more than {MAX_CASE_COUNT} tests");
        Ok(())
    }

    fn push_text(&mut self, text: &str) {
        if let Some(Element::Failure { details, .. }) = self.open_elements.last_mut() {
            details.push_text(text);
        }
    }

    fn finish(mut self) -> Result<TestReport> {
        ensure!(self.has_root, "the file has no <testsuites> or <testsuite> element");
        ensure!(self.open_elements.is_empty(), "the file ends before its root element is closed");
        let has_failures = self.report.iter_with_status(TestStatus::Failed).next().is_some();
        if self.declares_failures && !has_failures && self.report.errors.is_empty() {
            self.report
                .errors
                .push("a JUnit report counts failures, but names no failing test".into());
        }
        Ok(self.report)
    }
}

fn parse_case(tag: &BytesStart, enclosing_suite: &str) -> Result<TestCase> {
    let file = read_attribute(tag, "file")?;
    let line_number = read_attribute(tag, "line")?;
    let class_name = read_attribute(tag, "classname")?;
    let suite = [&class_name, &file].into_iter().find(|name| !name.is_empty());
    let suite = suite.cloned().unwrap_or_else(|| truncate_suite(enclosing_suite));
    // GoogleTest and CTest use an attribute.
    let status = match read_attribute(tag, "status")? {
        word if contains_word("notrun disabled skipped", &word) => TestStatus::Skipped,
        word if contains_word("fail failed", &word) => TestStatus::Failed,
        _ => TestStatus::Passed,
    };
    let has_location = !file.is_empty() && line_number.parse::<u32>().is_ok();
    Ok(TestCase {
        id: TestId { suite, name: read_attribute(tag, "name")? },
        status,
        message: String::new(),
        location: has_location.then(|| format!("{file}:{line_number}")),
    })
}

fn truncate_suite(name: &str) -> String {
    name.chars().take(MAX_SUITE_CHARACTERS).collect()
}

/// Returns an empty string if `tag` lacks the attribute `name`.
fn read_attribute(tag: &BytesStart, name: &str) -> Result<String> {
    let Some(attribute) = tag.try_get_attribute(name)? else { return Ok(String::new()) };
    let value = attribute.normalized_value(XmlVersion::Implicit1_0);
    Ok(value.unwrap_or_else(|_| attribute.value.clone()).into_owned())
}

/// A reference that is unknown or not allowed in XML stays as it was written.
fn resolve_reference(reference: &BytesRef) -> String {
    match (reference.resolve_char_ref(), resolve_predefined_entity(reference)) {
        (Ok(Some(character)), _) => character.into(),
        (_, Some(text)) => text.into(),
        _ => format!("&{};", &**reference),
    }
}

/// Most writers repeat `summary` in `details`.
fn format_message(summary: &str, details: &str) -> String {
    let first_line = summary.lines().next().unwrap_or_default();
    let is_repeated = details.lines().next().unwrap_or_default().contains(first_line);
    if is_repeated { details.into() } else { format!("{summary}\n{details}").trim().into() }
}
