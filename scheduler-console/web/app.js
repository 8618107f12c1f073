// Starts the page, and picks the view for the address.

import { Problem, setToken } from "./api.js";
import { keepFresh } from "./live.js";
import { route, takeToken } from "./route.js";
import { isUnlocked, redraw, refresh, show, tick } from "./screen.js";
import { enqueue } from "./views/enqueue.js";
import { form } from "./views/form.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { limits } from "./views/limits.js";
import { nodes } from "./views/nodes.js";
import { overview } from "./views/overview.js";
import { pending } from "./views/pending.js";
import { run } from "./views/run.js";
import { runs } from "./views/runs.js";
import { workflow } from "./views/workflow.js";

const VIEWS = new Map(
  Object.entries({
    "": overview,
    jobs,
    job,
    runs,
    pending,
    run,
    enqueue,
    workflow,
    limits,
    nodes,
    new: form,
    edit: form,
  }),
);
const main = document.getElementById("main");
let shown;

const missing = () => ({
  title: "Not found",
  load: () => Promise.reject(new Problem(404, "not_found", "There is no such page.")),
});

async function navigate() {
  const token = takeToken();
  if (token) setToken(token);
  const { name, params } = route();
  const [before, place] = [shown, `${name} ${params.id}`];
  shown = place;
  if (place === before) {
    redraw();
    return refresh();
  }
  document.getElementById("dialog").close();
  // A screen reader then starts on the new view, and so does Tab.
  if (before) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  await show((VIEWS.get(name) ?? missing)(params));
}

function search(event) {
  const isTyping = event.target.closest?.("input:not([type=checkbox]), textarea, select, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping || !isUnlocked()) return;
  event.preventDefault();
  if (!document.getElementById("search")) {
    history.pushState(null, "", "#/jobs");
    // The box is drawn before the jobs come, so that no key is lost.
    navigate();
  }
  document.getElementById("search")?.focus();
  document.getElementById("search")?.select();
}

addEventListener("hashchange", navigate);
addEventListener("keydown", search);
// A key that is held repeats, and each Enter would press the button or send the form again.
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat && event.target.localName !== "textarea")
    event.preventDefault();
});
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});

navigate().then(() => keepFresh(() => refresh({ isBackground: true }), isUnlocked));
// Relative times move on between refreshes.
setInterval(() => document.hidden || tick(), 1000);
