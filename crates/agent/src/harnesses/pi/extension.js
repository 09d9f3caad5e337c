// A pi extension that passes each edit to tickoff's edit hook. See edit_hook.rs.

import { spawnSync } from "node:child_process";

const EDIT_TOOLS = ["edit", "write"];
const DENIAL_EXIT_CODE = 2;

/** @typedef {{ toolName: string, input: object }} ToolCall */

/**
 * @param {ToolCall} call
 * @param {{ cwd: string }} context
 */
function checkToolCall(call, context) {
  const executable = process.env.TICKOFF_EDIT_HOOK;
  if (!executable || !EDIT_TOOLS.includes(call.toolName)) {
    return undefined;
  }
  const input = JSON.stringify({ cwd: context.cwd, tool_input: call.input });
  const { status, stderr } = spawnSync(executable, ["__check-edit"], { input, encoding: "utf8" });
  return status === DENIAL_EXIT_CODE ? { block: true, reason: stderr } : undefined;
}

/** @param {{ on: (event: string, handler: typeof checkToolCall) => void }} pi */
export default function registerHandlers(pi) {
  pi.on("tool_call", checkToolCall);
}
