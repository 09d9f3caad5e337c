// Detects a test runner, and loads the module that records it. Every Node process of a check runs
// this file.
// biome-ignore-all lint/style/useNodejsImportProtocol: Node 12 also has to load this file.
"use strict";

const fs = require("fs");
const Module = require("module");
const path = require("path");

const RECORDER_DIRECTORY = path.dirname(__dirname);

/** Puts the shims back on PATH, from which the shim that started this process removed them. */
function restoreShims() {
  const shimDirectory = path.join(RECORDER_DIRECTORY, "bin");
  if (process.env.PATH && !process.env.PATH.split(path.delimiter).includes(shimDirectory)) {
    process.env.PATH = shimDirectory + path.delimiter + process.env.PATH;
  }
}

/** Jest is detected by its modules, because tools such as react-scripts run it as a library. */
function watchForJest() {
  const loader = /** @type {any} */ (Module);
  const load = loader._load;
  /** @param {string} request @param {unknown[]} rest */
  loader._load = function (request, ...rest) {
    const exports = load.call(this, request, ...rest);
    const isJest = request === "@jest/core" || request === "@jest/reporters";
    return isJest ? require("./jest.cjs").instrument(exports) : exports;
  };
}

function getScriptPath() {
  try {
    return fs.realpathSync.native(process.argv[1]);
  } catch {
    return "";
  }
}

function instrumentRunner() {
  const scriptPath = getScriptPath();
  if (process.env.NODE_TEST_CONTEXT) {
    require("./node-test.cjs").instrumentTestFile(scriptPath);
  } else if (process.execArgv.includes("--test")) {
    require("./node-test.cjs").instrumentParent();
  } else if (scriptPath.endsWith("/vitest/vitest.mjs")) {
    require("./vitest.cjs").instrument(scriptPath);
  } else if (/\/mocha\/(bin\/_?mocha|lib\/cli\/cli)(\.c?js)?$/.test(scriptPath)) {
    require("./mocha.cjs").instrument();
  } else {
    watchForJest();
  }
}

// The variable names another directory in a tickoff run that is nested in a check.
const isRecording = process.env.TICKOFF_RECORD_DIRECTORY === RECORDER_DIRECTORY;
const isSupported = Number.parseInt(process.versions.node, 10) >= 16;
if (isRecording && isSupported && require("worker_threads").isMainThread) {
  restoreShims();
  instrumentRunner();
}
