// Enqueuing one run of a named handler.

import { get, isUncertain, mayChange, send, session } from "../api.js";
import { h } from "../dom.js";
import { Mistake, reason } from "../parts/draft.js";
import { EnqueueDraft, FIELDS, RUN_POLICIES } from "../parts/enqueue-draft.js";
import { field, markMistake } from "../parts/fields.js";
import { toast } from "../parts/notices.js";
import { withIdempotencyKey } from "../parts/run-request.js";
import { card, empty, heading } from "../parts/widgets.js";
import { href } from "../route.js";
import { redraw } from "../screen.js";

/** @typedef {{ run_id: string, job_id: string, duplicate: boolean }} Enqueued */

/**
 * @param {EnqueueDraft} draft
 * @returns {unknown} Why there is no form, if there isn't.
 */
function refusal({ handlers }) {
  if (!mayChange()) return empty("This console is read-only", "Runs can't be enqueued here.");
  const why = "A run that is enqueued here needs a handler that the program has named.";
  return !handlers.length && empty("There is no handler to run", why);
}

/**
 * @param {Enqueued} first
 * @returns {unknown}
 */
const duplicateNotice = ({ run_id: runId, job_id: id }) =>
  h(
    "div.conflict",
    h("strong", "Nothing was enqueued."),
    h("p", "A run with the id ", h("bdi.name", id), " hasn't ended, and is left as it was."),
    h("a", { href: href("run", { id: runId }) }, "Open that run"),
  );

/**
 * @param {Error & { status?: number, field?: string }} problem
 * @param {EnqueueDraft} draft
 * @returns {string} What to say. It also marks the field that is at fault.
 */
function explain(problem, draft) {
  if (isUncertain(problem)) {
    const advice = "Look at the runs before you ask again.";
    return `The run may have been enqueued, but ${problem.message}. ${advice}`;
  }
  const [spec, why] = [draft.locate(problem.field), reason(problem)];
  if (!spec) return problem.message;
  markMistake({ texts: draft.typed, name: spec.name, why });
  return problem instanceof Mistake && spec.name === "data" ? why : `${spec.label}: ${why}`;
}

/**
 * @param {EnqueueDraft} draft
 * @returns {unknown[]}
 */
function cards({ typed, handlers }) {
  const choices = Object.fromEntries(handlers.map((name) => [name, name]));
  const start = { now: [], delay: [FIELDS.delay], at: [FIELDS.at, FIELDS.zone] }[typed.when];
  /** @param {object[]} specs */
  const fields = (specs) => specs.map((spec) => field(typed, spec));
  return [
    card(
      "Run",
      null,
      h("div.fields", fields([{ ...FIELDS.handler, choices }, FIELDS.id, FIELDS.group])),
      field(typed, FIELDS.data),
    ),
    card("When", null, h("div.fields.start", field(typed, FIELDS.when, redraw), fields(start))),
    card("Policies", null, h("div.fields", fields(RUN_POLICIES))),
  ];
}

/** @returns {object} A view, as `screen.js` describes. */
export function enqueue() {
  /** @type {string | null} */
  let fault = null;
  /** @type {Enqueued | null} */
  let duplicate = null;
  let isSending = false;

  /**
   * @param {SubmitEvent} event
   * @param {EnqueueDraft} draft
   */
  async function submit(event, draft) {
    event.preventDefault();
    if (isSending) return;
    const form = event.currentTarget;
    [fault, duplicate, isSending] = [null, null, true];
    markMistake(null);
    redraw();
    try {
      const answer = await send("POST", "enqueue", {}, draft.body(), withIdempotencyKey());
      if (!answer.duplicate) {
        toast(`Enqueued ${answer.job_id}.`);
        // The form stays busy until it goes, so that a second press can't enqueue another run.
        if (form.isConnected) location.hash = href("run", { id: answer.run_id });
        else isSending = false;
        return;
      }
      duplicate = answer;
    } catch (problem) {
      fault = explain(problem, draft);
    }
    isSending = false;
    // The viewer has gone on to another page, and would otherwise believe that it worked.
    if (!form.isConnected) {
      return toast(fault ?? `Nothing was enqueued: ${duplicate.job_id} hasn't ended.`, "warn");
    }
    redraw();
    const control = form.querySelector(".mistake")?.parentElement.control;
    (control ?? form.querySelector(".outcome")).scrollIntoView({ block: "center" });
    control?.focus({ preventScroll: true });
  }

  return {
    title: "Enqueue a run",
    section: "runs",
    loadsOnce: true,

    async load() {
      // There seem to be none while the store is down or slow. This then fails, and is tried again.
      if (!session.info.handlers.length) session.info = await get("nodes").then(() => get("info"));
      return new EnqueueDraft(session.info.handlers);
    },

    /** @param {EnqueueDraft} draft */
    draw: (draft) =>
      refusal(draft) || [
        heading("Enqueue a run", "It runs once, and leaves no job behind."),
        h(
          "form",
          { onsubmit: (event) => submit(event, draft) },
          cards(draft),
          h(
            "div.outcome",
            { role: "alert" },
            duplicate && duplicateNotice(duplicate),
            h("div.faults", fault && h("p.error", fault)),
          ),
          h(
            "div.actions",
            h("button.solid", { "aria-disabled": isSending }, "Enqueue run"),
            h("a.button", { href: href("pending") }, "Cancel"),
          ),
        ),
      ],
  };
}
