// The entry point of the dashboard's script. The server renders and escapes all HTML. The modules
// insert any other text with `textContent`.

import { initActions } from "./actions.js";
import { initComments } from "./comments.js";
import { subscribeToUpdates } from "./connection.js";
import { loadDescription } from "./description.js";
import { initDiff } from "./diff.js";
import { initDrafts } from "./drafts.js";
import { initFeedback } from "./feedback.js";
import { initSearch } from "./search.js";
import { initShortcuts } from "./shortcuts.js";
import { initTranscript } from "./transcript.js";
import { refreshPage } from "./updates.js";

initFeedback();
initDrafts();
initComments();
initActions();
initSearch();
initShortcuts();
initDiff();
initTranscript();
loadDescription();
subscribeToUpdates(refreshPage);
