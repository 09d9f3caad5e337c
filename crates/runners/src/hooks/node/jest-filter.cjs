// The module for Jest's `--filter` option, which keeps the files of the selected tests.
"use strict";

const { Settings } = require("./record.cjs");

module.exports = (/** @type {string[]} */ files) => {
  const settings = new Settings();
  const selectedFiles = files.filter((file) => settings.isSelected(file));
  // Jest 30 expects paths and earlier versions expect objects. Each ignores the other form.
  return { filtered: selectedFiles.flatMap((file) => [file, { test: file }]) };
};
