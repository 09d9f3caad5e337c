// Records the results of `node --test`, which runs each test file in a child process.
//
// Each child writes a record, because only it knows whether all of its tests have finished. The
// events come from the stream that feeds the reporters, so the project's reporters are unchanged.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { Readable } = require("node:stream");
const {
  RECORDS_DIRECTORY,
  RunRecord,
  Settings,
  formatError,
  interceptEmitter,
} = require("./record.cjs");

/** The diagnostic for an uncaught error that fails the file, and belongs to no running test. */
const LATE_ERROR_PATTERN = /^Error: .* generated asynchronous activity after /;

/** @param {(stream: Readable) => void} onFound */
function interceptEventStream(onFound) {
  const isEventStream = (/** @type {any} */ stream) => stream.constructor.name === "TestsStream";
  interceptEmitter(Readable.prototype, isEventStream, onFound);
}

function instrumentTestFile(/** @type {string} */ file) {
  if (!new Settings().isSelected(file)) {
    process.exit(0);
  }
  const record = RunRecord.start(`node --test ${file}`);
  if (!record) {
    return;
  }
  const results = new FileResults(record, file);
  interceptEventStream((stream) => results.observe(stream));
  // The listener that reports unfinished tests and sets the exit code is added after this one.
  const emit = /** @type {any} */ (process).emit;
  /** @type {any} */ (process).emit = function (/** @type {unknown[]} */ ...args) {
    const result = emit.apply(this, args);
    if (args[0] === "exit") {
      results.finish(Number(process.exitCode ?? args[1]));
    }
    return result;
  };
}

class FileResults {
  /** @type {string[]} The titles of the test that is being reported and of its ancestors. */
  titles = [];
  hasStarted = false;
  hasEnded = false;

  /** @param {RunRecord} record @param {string} file */
  constructor(record, file) {
    this.record = record;
    this.file = file;
  }

  observe(/** @type {Readable} */ stream) {
    this.hasStarted = true;
    stream.on("test:start", (test) => this.titles.splice(test.nesting, Infinity, test.name));
    for (const event of ["test:pass", "test:fail"]) {
      stream.on(event, (test) => this.record.abandonOnError(() => this.addResult(test)));
    }
    stream.on("test:diagnostic", ({ message }) => {
      if (LATE_ERROR_PATTERN.test(message)) {
        this.record.addError(`${this.file}: ${message}`);
      }
    });
    stream.on("test:plan", (plan) => {
      this.hasEnded ||= plan.nesting === 0;
    });
  }

  addResult(/** @type {any} */ test) {
    const { record, file } = this;
    const titles = [...this.titles.slice(0, test.nesting), test.name];
    const { error, type } = test.details;
    const failure = error ? formatError(error.cause ?? error) : "";
    const isSkipped = test.skip !== undefined || test.todo !== undefined;
    if (type === "suite" || error?.failureType === "cancelledByParent") {
      if (error && !isSkipped && error.failureType !== "subtestsFailed") {
        record.addError(`node --test did not finish ${[file, ...titles].join(" > ")}: ${failure}`);
      }
    } else if (isSkipped) {
      record.addCase(file, titles, "skipped");
    } else {
      record.addCase(file, titles, error ? "failed" : "passed", failure);
    }
  }

  finish(/** @type {number} */ exitCode) {
    const { record, file } = this;
    if (this.hasStarted && !this.hasEnded) {
      record.addError(`${file} exited before its tests had finished`);
    } else if (exitCode !== 0 && !record.hasFailures) {
      record.addError(`${file} exited with code ${exitCode}`);
    } else if (!this.hasStarted) {
      // A script that does not use `node:test` counts as one test.
      record.addCase(file, [path.basename(file)], "passed");
    }
    record.finish(record.hasFailures && !record.settings.continuesAfterFailures);
  }
}

/** Returns whether every child has finished its tests, and there was at least one child. */
function haveChildrenFinished() {
  const records = fs
    .readdirSync(RECORDS_DIRECTORY)
    .filter((name) => name.startsWith(`${process.pid}-`))
    .map((name) => fs.readFileSync(path.join(RECORDS_DIRECTORY, name), "utf8"));
  const isComplete = (/** @type {string} */ record) =>
    /^\{"end":/m.test(record) && !/^\{"error":/m.test(record);
  return records.length > 0 && records.every(isComplete);
}

function instrumentParent() {
  if (!new Settings().continuesAfterFailures) {
    return;
  }
  let isThresholdMissed = false;
  interceptEventStream((stream) => {
    stream.on("test:coverage", ({ summary: { totals, thresholds } }) => {
      isThresholdMissed =
        totals.coveredLinePercent < thresholds?.line ||
        totals.coveredBranchPercent < thresholds?.branch ||
        totals.coveredFunctionPercent < thresholds?.function;
    });
  });
  process.on("exit", () => {
    if (!isThresholdMissed && haveChildrenFinished()) {
      process.exitCode = 0;
    }
  });
}

module.exports = { instrumentParent, instrumentTestFile };
