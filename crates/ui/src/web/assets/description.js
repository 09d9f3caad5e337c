// Loads the task's text from the plan into `#description`. Updates omit it, because the server has
// to read the whole plan for it.

import { sendRequest } from "./connection.js";
import { getElement } from "./dom.js";

export async function loadDescription() {
  const section = document.getElementById("description");
  const response = section && (await sendRequest(section.dataset.url ?? ""));
  if (!section || !response?.isOk) return;
  const text = response.text.trim();
  // A single line is the title, which the page shows already.
  if (text.includes("\n")) getElement("p", section).textContent = text;
}
