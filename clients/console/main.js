// Starts the console: the sign-in form, or the frame and its pages.
import { get } from "./lib/api.js";
import { startLive } from "./lib/live.js";
import { startRouter } from "./lib/router.js";
import { token } from "./lib/session.js";
import { filesPage } from "./pages/files.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { processesPage } from "./pages/processes.js";
import { runPage } from "./pages/run.js";
import { signInPage } from "./pages/sign_in.js";
import { usersPage } from "./pages/users.js";
import { frame } from "./parts/frame.js";
import { failure } from "./parts/notices.js";
import { applyTheme } from "./parts/theme.js";

/** @type {[RegExp, import("./lib/types.js").Page][]} */
const PAGES = [
  [/^\/(files|data)(\/|$)/, filesPage],
  [/^\/run$/, processesPage],
  [/^\/run\/[^/]+$/, runPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/[^/]+$/, jobPage],
  [/^\/jobs\/[^/]+\/results\/[^/]+$/, filesPage],
  [/^\/users$/, usersPage],
];

/** @returns {Promise<void>} */
async function start() {
  if (!token()) {
    document.body.replaceChildren(signInPage(start));
    return;
  }
  const me = await get("/me");
  startRouter(frame(me), PAGES, me, failure);
  startLive();
}

// A file that is dropped beside its target would otherwise take the page's place.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (/** @type {DragEvent} */ (event).dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}
applyTheme();
start().catch((error) => document.body.replaceChildren(failure(error)));
