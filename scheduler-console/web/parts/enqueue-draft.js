// A run as it stands in the form that enqueues it.

import { viewerZone } from "../time.js";
import { Draft, Mistake } from "./draft.js";
import { readData } from "./job-draft.js";
import { POLICIES, readPolicies } from "./policies.js";

/** @import { Spec } from "./draft.js" */

/** @type {Record<string, Spec & Record<string, unknown>>} */
export const FIELDS = {
  handler: { name: "handler", label: "Handler" },
  id: {
    name: "id",
    label: "Id",
    usual: "Made up",
    hint: "No second run is enqueued under it until this one ends",
    isVerbatim: true,
  },
  group: { name: "group", label: "Group", hint: "Its pause holds the run", isVerbatim: true },
  data: {
    name: "data",
    label: "Data",
    tag: "textarea",
    hint: "JSON for the handler, if it takes any",
    attributes: { class: "code", rows: 4 },
  },
  when: {
    name: "when",
    label: "Start",
    choices: { now: "Now", delay: "After a delay", at: "At a time" },
  },
  delay: { name: "delay", label: "Delay", isDuration: true },
  at: { name: "at", label: "Time", hint: "As in 2030-01-31 09:00" },
  zone: { name: "zone", label: "Zone", usual: viewerZone },
};

/**
 * The policies that apply to one run. A blank one may be the handler's own, so none shows a default.
 * @type {Spec[]}
 */
export const RUN_POLICIES = [
  ...POLICIES.filter(({ name }) =>
    ["timeout", "retries", "backoff", "max_backoff", "priority", "on_failure", "limit"].includes(
      name,
    ),
  ).map((spec) => ({ ...spec, usual: "Default" })),
  {
    name: "recovery",
    label: "If a node dies",
    usual: "Default",
    choices: { rerun: "Run it again", abandon: "Abandon the run" },
  },
];

export class EnqueueDraft extends Draft {
  /** @param {string[]} handlers */
  constructor(handlers) {
    super({ handler: handlers[0], when: "now" });
    this.handlers = handlers;
  }

  /** @returns {Record<string, unknown>} The body of the request. */
  body() {
    return {
      handler: this.typed.handler,
      id: this.read(FIELDS.id, ""),
      group: this.read(FIELDS.group, ""),
      data: readData(this.typed.data ?? ""),
      ...this.#start(),
      policies: readPolicies(this, RUN_POLICIES),
    };
  }

  /** @returns {Record<string, unknown>} */
  #start() {
    const { when } = this.typed;
    if (when === "now") return {};
    const value = this.read(FIELDS[when], "");
    // The API would take that for now.
    if (value === null) throw new Mistake(when, "fill this in, or start the run now");
    if (when === "delay") return { delay: value };
    return { at: value, zone: this.read(FIELDS.zone, "") ?? viewerZone };
  }

  /**
   * The field that a refusal names, if the form has it.
   * @param {string} [path]
   * @returns {Spec | undefined}
   */
  locate(path = "") {
    const name = path.replace(/^policies\./, "");
    return [...Object.values(FIELDS), ...RUN_POLICIES].find((spec) => spec.name === name);
  }
}
