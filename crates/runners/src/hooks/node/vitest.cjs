// Records Vitest's results with an additional reporter.
"use strict";

const { realpathSync } = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const { RunRecord, formatError } = require("./record.cjs");

const REPORTER_SOURCE = `
  import { createRequire } from "node:module";
  const path = ${JSON.stringify(__filename)};
  export default createRequire(path)(path).RecordingReporter;
`;
// Vite refuses to load a file below `.git`, and passes a data URL to Node.
const REPORTER_DATA = Buffer.from(REPORTER_SOURCE).toString("base64");
const REPORTER_OPTION = `--reporter=data:text/javascript;base64,${REPORTER_DATA}`;
/** The subcommands and options with which Vitest runs no tests. */
const QUERY_PATTERN = /^(bench|complete|init|list|--(clear-?cache|list-?tags|merge-?reports).*)$/i;

/** @param {string} scriptPath The path of Vitest's executable. */
function instrument(scriptPath) {
  const { argv } = process;
  const isSupported = !require(path.join(scriptPath, "../package.json")).version.startsWith("0.");
  if (isSupported && !argv.some((argument) => QUERY_PATTERN.test(argument))) {
    argv.splice(argv.includes("--") ? argv.indexOf("--") : argv.length, 0, REPORTER_OPTION);
  }
}

/** Creates the reporters of the project's configuration, which any `--reporter` option replaces. */
async function createConfiguredReporters(/** @type {any} */ vitest) {
  const configured = [(vitest.vite ?? vitest.server).config.test?.reporters ?? []].flat();
  const requireFromVitest = createRequire(realpathSync(process.argv[1]));
  /** @param {string} name */
  const importPackage = (name) => import(pathToFileURL(requireFromVitest.resolve(name)).href);
  const { ReportersMap } = await importPackage("vitest/node").then((exports) =>
    exports.ReportersMap ? exports : importPackage("vitest/reporters"),
  );

  /** @param {any} reference A reporter, its name or path, or that with options. */
  async function createReporter(reference) {
    const [name, options = {}] = [reference].flat();
    if (typeof name !== "string") {
      return name;
    }
    const id = name === "html" ? "@vitest/ui/reporter" : name;
    const importModule = () => (vitest.import ? vitest.import(id) : vitest.runner.executeId(id));
    const Reporter = ReportersMap[name] ?? (await importModule()).default;
    return new Reporter(options);
  }
  return Promise.all((configured.length > 0 ? configured : ["default"]).map(createReporter));
}

/** Returns the file of a test specification, which is an array before Vitest 3. */
function getSpecificationFile(/** @type {any} */ specification) {
  return specification.moduleId ?? specification[1];
}

class RecordingReporter {
  /** @type {any} */
  vitest;
  /** @type {RunRecord | null} */
  record = null;

  async onInit(/** @type {any} */ vitest) {
    this.vitest = vitest;
    if (vitest.reporters.length === 1) {
      const reporters = await createConfiguredReporters(vitest);
      vitest.reporters.unshift(...reporters);
      await Promise.all(reporters.map((reporter) => reporter.onInit?.(vitest)));
    }
    this.record = RunRecord.start("Vitest");
    if (this.record?.settings.disablesBail) {
      for (const { config } of [vitest, ...vitest.projects]) {
        config.bail = 0;
      }
    }
    if (this.record?.settings.continuesAfterFailures) {
      // Otherwise a failing test makes Vitest skip the coverage thresholds.
      vitest.config.coverage.reportOnFailure = true;
    }
    if (this.record?.settings.hasSelection) {
      this.applySelection(this.record.settings);
    }
    // Before Vitest 3, a run that finds no files exits without calling the reporters.
    process.once("exit", () => {
      if (vitest.state.getPaths?.().length === 0) {
        this.finishRecord();
      }
    });
  }

  applySelection(/** @type {import("./record.cjs").Settings} */ settings) {
    const { vitest } = this;
    const runFiles = vitest.runFiles.bind(vitest);
    vitest.config.passWithNoTests = true;
    vitest.reportCoverage = async () => {};
    /** @param {any[]} specifications @param {unknown[]} rest */
    vitest.runFiles = (specifications, ...rest) => {
      const selected = specifications.filter((specification) =>
        settings.isSelected(getSpecificationFile(specification)),
      );
      return runFiles(selected, ...rest);
    };
  }

  /** Vitest 3 and later call this. */
  onTestRunEnd() {
    this.finishRecord();
  }

  /** Vitest 3 and earlier call this. */
  onFinished() {
    this.finishRecord();
  }

  finishRecord() {
    const { record, vitest } = this;
    if (!record) {
      return;
    }
    this.record = null;
    record.abandonOnError(() => addResults(record, vitest));
    // Vitest checks the coverage thresholds later, and then sets the exit code again.
    if (record.canIgnoreFailures()) {
      process.exitCode = 0;
    }
    record.finish(record.hasFailures && !record.canIgnoreFailures());
  }
}

/** @param {RunRecord} record @param {any} vitest */
function addResults(record, vitest) {
  for (const file of vitest.state.getFiles()) {
    addSuite(record, file.filepath, file, file.projectName ? [file.projectName] : []);
  }
  if (!vitest.config.dangerouslyIgnoreUnhandledErrors) {
    for (const error of vitest.state.getUnhandledErrors()) {
      record.addError(`Vitest caught an unhandled error: ${formatError(error)}`);
    }
  }
  if (vitest.isCancelling) {
    record.addError("Vitest stopped early");
  }
}

/** @param {RunRecord} record @param {string} file @param {any} suite @param {string[]} titles */
function addSuite(record, file, suite, titles) {
  for (const error of suite.result?.errors ?? []) {
    record.addError(`Vitest cannot run ${[file, ...titles].join(" > ")}: ${formatError(error)}`);
  }
  for (const task of suite.tasks) {
    const taskTitles = [...titles, task.name];
    const state = task.result?.state ?? task.mode;
    if (task.tasks) {
      addSuite(record, file, task, taskTitles);
    } else if (state === "fail") {
      const errors = task.result.errors ?? [];
      record.addCase(file, taskTitles, "failed", errors.map(formatError).join("\n"));
    } else if (state === "pass" || state === "skip" || state === "todo") {
      record.addCase(file, taskTitles, state === "pass" && !task.fails ? "passed" : "skipped");
    } else if (suite.mode !== "run") {
      record.addCase(file, taskTitles, "skipped");
    } else {
      record.addError(`Vitest did not finish the tests in ${file}`);
    }
  }
}

module.exports = { RecordingReporter, instrument };
