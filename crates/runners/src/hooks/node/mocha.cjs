// Records Mocha's results from the events of its runner, because Mocha accepts only one reporter.
"use strict";

const { EventEmitter } = require("node:events");
const { RunRecord, formatError, interceptEmitter } = require("./record.cjs");

function instrument() {
  interceptEmitter(
    EventEmitter.prototype,
    (emitter, event) => event === "start" && emitter.suite?.root === true,
    observeRunner,
  );
}

/** @param {any} suite @param {import("./record.cjs").Settings} settings */
function applySettings(suite, settings) {
  if (settings.disablesBail) {
    suite.bail(false);
  }
  if (settings.hasSelection) {
    suite.tests = suite.tests.filter((/** @type {any} */ test) => settings.isSelected(test.file));
  }
  for (const child of suite.suites) {
    applySettings(child, settings);
  }
}

function observeRunner(/** @type {any} */ runner) {
  const record = RunRecord.start("Mocha");
  if (!record) {
    return;
  }
  applySettings(runner.suite, record.settings);
  const expectedCount = runner.grepTotal(runner.suite);
  let finishedCount = 0;

  /** @param {any} test @param {import("./record.cjs").Status} status */
  const addCase = (test, status, failure = "") => {
    finishedCount += 1;
    record.abandonOnError(() => record.addCase(test.file ?? "", test.titlePath(), status, failure));
  };
  runner.on("pass", (/** @type {any} */ test) => addCase(test, "passed"));
  runner.on("pending", (/** @type {any} */ test) => addCase(test, "skipped"));
  runner.on("fail", (/** @type {any} */ test, /** @type {unknown} */ error) => {
    if (test.type === "test") {
      addCase(test, "failed", formatError(error));
    } else {
      record.addError(`Mocha failed in ${test.title}: ${formatError(error)}`);
    }
  });
  // Another listener turns `failures` into the exit code.
  runner.prependOnceListener("end", () => {
    if (finishedCount < expectedCount) {
      const missingCount = expectedCount - finishedCount;
      record.addError(`Mocha stopped early, and did not finish ${missingCount} tests`);
    }
    if (record.canIgnoreFailures()) {
      runner.failures = 0;
    }
    record.finish(record.hasFailures && runner.failures > 0);
  });
}

module.exports = { instrument };
