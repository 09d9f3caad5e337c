// Records Jest's results by wrapping `runCLI`. A `--reporters` or `--testResultsProcessor` option
// would replace those of the project.
"use strict";

const path = require("node:path");
const { RunRecord, formatError } = require("./record.cjs");

/** The options with which Jest runs no tests. */
const QUERY_OPTIONS = ["clearCache", "collectTests", "listTests", "showConfig"];

/** A missed coverage threshold is a reporter's error, which the results do not include. */
let hasReporterError = false;
const instrumentedExports = new WeakMap();

/** Returns the replacement for the exports of `@jest/core` or `@jest/reporters`. */
function instrument(/** @type {any} */ exports) {
  if (!instrumentedExports.has(exports)) {
    observeReporterErrors(exports.BaseReporter?.prototype);
    instrumentedExports.set(exports, exports.runCLI ? replaceRunFunction(exports) : exports);
  }
  return instrumentedExports.get(exports);
}

function observeReporterErrors(/** @type {any} */ prototype) {
  const setError = prototype?._setError;
  if (setError) {
    prototype._setError = function (/** @type {Error} */ error) {
      hasReporterError = true;
      setError.call(this, error);
    };
  }
}

/** Returns a copy of `exports`, whose properties are read-only. */
function replaceRunFunction(/** @type {any} */ exports) {
  /** @param {any} options @param {string[]} projects */
  const runCLI = (options, projects) => runRecorded(exports.runCLI, options, projects);
  const properties = Object.getOwnPropertyDescriptors(exports);
  return Object.defineProperties(
    {},
    { ...properties, runCLI: { value: runCLI, enumerable: true } },
  );
}

/** @param {Function} runCLI @param {any} options @param {string[]} projects */
async function runRecorded(runCLI, options, projects) {
  const record = QUERY_OPTIONS.some((name) => options[name]) ? null : RunRecord.start("Jest");
  if (!record) {
    return runCLI(options, projects);
  }
  const overrides = {
    ...(record.settings.disablesBail && { bail: 0 }),
    ...(record.settings.hasSelection && {
      coverageThreshold: "{}",
      filter: path.join(__dirname, "jest-filter.cjs"),
      passWithNoTests: true,
    }),
  };
  const output = await runCLI({ ...options, ...overrides }, projects);
  const { results } = output;
  record.abandonOnError(() => {
    for (const fileResult of results.testResults) {
      addFileResult(record, fileResult);
    }
  });
  const { failure, filesRemoved, unchecked } = results.snapshot ?? {};
  const hasObsoleteSnapshots = Boolean(failure) && filesRemoved + unchecked > 0;
  const hasOtherFailure = hasReporterError || hasObsoleteSnapshots;
  if (record.canIgnoreFailures() && !hasOtherFailure) {
    results.success = true;
  }
  record.finish(record.hasFailures && !results.success && !hasOtherFailure);
  return output;
}

/** @param {RunRecord} record @param {any} fileResult */
function addFileResult(record, fileResult) {
  const { testFilePath, testExecError, displayName } = fileResult;
  if (testExecError) {
    const cause = fileResult.failureMessage || formatError(testExecError);
    record.addError(`Jest cannot run ${testFilePath}: ${cause}`);
  }
  const projectTitles = displayName?.name ? [displayName.name] : [];
  for (const test of fileResult.testResults) {
    const titles = [...projectTitles, ...test.ancestorTitles, test.title];
    if (test.status === "failed") {
      record.addCase(testFilePath, titles, "failed", test.failureMessages.join("\n"));
    } else {
      const hasPassed = test.status === "passed" && !test.failing;
      record.addCase(testFilePath, titles, hasPassed ? "passed" : "skipped");
    }
  }
}

module.exports = { instrument };
