// Writes the record of one invocation of a runner, in the format that `record.rs` defines.
"use strict";

// Tests can replace the functions of `fs`, so these are bound before any test runs.
const { openSync, readFileSync, unlinkSync, writeFileSync } = require("node:fs");
const path = require("node:path");

const DIRECTORY = path.dirname(__dirname);
const RECORDS_DIRECTORY = path.join(DIRECTORY, "records");
const START_DIRECTORY = process.cwd();
const MAX_MESSAGE_LENGTH = 4000;

/** @typedef {"passed" | "failed" | "skipped"} Status */

/** Shortens `text`, and replaces lone surrogates, which are not valid in UTF-8. */
function cleanText(/** @type {string} */ text) {
  return Buffer.from(text.slice(0, MAX_MESSAGE_LENGTH)).toString();
}

/** Returns the message and the stack trace of any thrown value. */
function formatError(/** @type {any} */ error) {
  const message = typeof error?.message === "string" ? error.message : "";
  const stack = typeof error?.stack === "string" ? error.stack : "";
  const text = stack.includes(message) ? stack : `${message}\n${stack}`;
  return text || require("node:util").inspect(error);
}

function removeStackFrames(/** @type {string} */ text) {
  return text.replace(/\n +at .*/g, "");
}

/** Returns the first position in `file` that the stack trace in `text` has. */
function findLocation(/** @type {string} */ text, /** @type {string} */ file) {
  // Mocha makes the paths in a stack trace relative.
  const lineNumber = Number.parseInt(text.split(`${path.relative(START_DIRECTORY, file)}:`)[1], 10);
  return lineNumber ? `${file}:${lineNumber}` : undefined;
}

class Settings {
  constructor() {
    const settings = JSON.parse(readFileSync(path.join(DIRECTORY, "settings.json"), "utf8"));
    /** @type {{suite: string}[] | null} */
    const selection = settings.selection;
    /** @type {boolean} */
    this.continuesAfterFailures = settings.continues_after_failures;
    this.hasSelection = selection !== null;
    this.disablesBail = this.continuesAfterFailures || this.hasSelection;
    this.selectedFiles = new Set(
      selection?.map((test) => path.resolve(settings.project_root, test.suite)),
    );
  }

  isSelected(/** @type {string} */ file) {
    return !this.hasSelection || this.selectedFiles.has(file);
  }
}

class RunRecord {
  /** @type {object[]} */
  entries = [];
  hasFailures = false;
  hasErrors = false;
  isAbandoned = false;

  constructor(/** @type {string} */ runner) {
    this.settings = new Settings();
    const suffix = `${process.pid}-${process.hrtime.bigint()}`;
    // The parent of `node --test` finds its children's records by the prefix.
    this.path = path.join(RECORDS_DIRECTORY, `${process.ppid}-${suffix}.jsonl`);
    this.file = openSync(this.path, "wx");
    writeFileSync(this.file, `${JSON.stringify({ start: { runner } })}\n`);
  }

  /** Starts a record and hides the recorder from tests. Returns null inside another runner. */
  static start(/** @type {string} */ runner) {
    if (!process.env.TICKOFF_RECORD_DIRECTORY) {
      return null;
    }
    let record;
    try {
      record = new RunRecord(runner);
    } catch {
      return null; // The runner has another user id, or a sandbox of its own.
    }
    delete process.env.TICKOFF_RECORD_DIRECTORY;
    const shimDirectory = path.join(DIRECTORY, "bin");
    if (process.env.PATH) {
      const paths = process.env.PATH.split(path.delimiter);
      process.env.PATH = paths.filter((entry) => entry !== shimDirectory).join(path.delimiter);
    }
    return record;
  }

  /**
   * @param {string} file The absolute path of the test file.
   * @param {string[]} titles The titles of the enclosing suites and of the test.
   * @param {Status} status
   * @param {string} failure The error's message and stack trace.
   */
  addCase(file, titles, status, failure = "") {
    this.hasFailures ||= status === "failed";
    const id = { suite: file, name: cleanText(titles.join(" > ")) };
    const message = cleanText(removeStackFrames(failure));
    this.entries.push({ case: { id, status, message, location: findLocation(failure, file) } });
  }

  addError(/** @type {string} */ message) {
    this.hasErrors = true;
    this.entries.push({ error: cleanText(removeStackFrames(message)) });
  }

  /** Leaves the verdict to the exit code if a runner's results have an unexpected form. */
  abandonOnError(/** @type {() => void} */ readResults) {
    try {
      readResults();
    } catch {
      this.isAbandoned = true;
    }
  }

  canIgnoreFailures() {
    const isComplete = !this.hasErrors && !this.isAbandoned;
    return this.settings.continuesAfterFailures && this.hasFailures && isComplete;
  }

  finish(/** @type {boolean} */ explainsExitCode) {
    if (this.isAbandoned) {
      unlinkSync(this.path);
      return;
    }
    const entries = [...this.entries, { end: { explains_exit_code: explainsExitCode } }];
    writeFileSync(this.file, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
  }
}

/**
 * Calls `onFound` with the first emitter that inherits from `prototype` and satisfies `predicate`,
 * before its event is delivered. This reaches an object that a runner does not export.
 *
 * @param {any} prototype
 * @param {(emitter: any, event: unknown) => boolean} predicate
 * @param {(emitter: any) => void} onFound
 */
function interceptEmitter(prototype, predicate, onFound) {
  const emit = prototype.emit;
  let isFound = false;
  /** @this {unknown} @param {unknown[]} args */
  function emitIntercepted(...args) {
    if (!isFound && predicate(this, args[0])) {
      isFound = true;
      // Another module may have wrapped this function in the meantime.
      if (prototype.emit === emitIntercepted) {
        prototype.emit = emit;
      }
      onFound(this);
    }
    return emit.apply(this, args);
  }
  prototype.emit = emitIntercepted;
}

exports.RECORDS_DIRECTORY = RECORDS_DIRECTORY;
exports.RunRecord = RunRecord;
exports.Settings = Settings;
exports.formatError = formatError;
exports.interceptEmitter = interceptEmitter;
