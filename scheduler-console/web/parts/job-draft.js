// A job as it stands in the form: what to send for it, and how it takes up someone else's edit.

import { isSame, parse, stringify } from "../json.js";
import { Draft, Mistake, textsOf } from "./draft.js";
import { POLICIES, policyTexts, readPolicies } from "./policies.js";
import { triggerEditor } from "./trigger-editor.js";

/** @import { Change, Spec } from "./draft.js" */
/** @typedef {Record<string, any>} Job A job as `api/job` gives it. */

/** @type {Spec[]} */
const BASICS = [
  { name: "id", label: "Id" },
  { name: "handler", label: "Handler" },
  { name: "group", label: "Group" },
  { name: "data", label: "Data" },
];

/**
 * @param {Job} job
 * @returns {Record<string, string>}
 */
function basicTexts(job) {
  const data = job.given_data == null ? "" : stringify(job.given_data, 2);
  return textsOf({ ...job, data }, BASICS);
}

/**
 * @param {Job} job
 * @returns {Job["triggers"]} Each with its own `local_dates`.
 */
const triggersOf = (job) =>
  job.triggers.map((own) => ({ ...own, local_dates: job.local_dates[own.id] }));

/**
 * @param {string} text
 * @returns {unknown} Null if it is blank.
 */
export function readData(text) {
  try {
    return text.trim() ? parse(text) : null;
  } catch (error) {
    throw new Mistake("data", `The data is not JSON: ${error.message}`);
  }
}

export class JobDraft {
  /**
   * @param {Job | undefined} old The job to edit, if it isn't a new one.
   * @param {string[]} handlers
   * @param {string} zone That of a trigger that names none.
   */
  constructor(old, handlers, zone) {
    Object.assign(this, { old, handlers, zone });
    this.discard();
  }

  /** Drops all that has been typed. */
  discard() {
    const { old, handlers, zone } = this;
    this.basics = new Draft(basicTexts(old ?? { handler: handlers[0] }));
    this.policies = new Draft(policyTexts(old?.policies ?? {}));
    const triggers = old?.why_not_editable ? [] : old ? triggersOf(old) : [undefined];
    this.triggers = triggers.map((own) => triggerEditor(own, zone));
    this.discardsSavedData = false;
  }

  /** @returns {Job} The body that makes the job. */
  whole() {
    const { id, handler, group, data } = this.basics.typed;
    const job = { id, handler, group, data: readData(data) };
    const triggers = this.triggers.map((own, index) => own.read(`triggers[${index}].`));
    return { ...job, triggers, policies: { ...this.old?.policies, ...this.#changedPolicies() } };
  }

  /** @returns {Job} The body of a `PATCH`. */
  patch() {
    const { handler, group, data, triggers } = this.whole();
    const oldTriggers = this.old.triggers.map((own) => own.definition);
    return {
      ...(this.basics.isChanged("handler") && { handler }),
      ...(this.basics.isChanged("group") && { group }),
      ...((this.discardsSavedData || !isSame(data, this.old.given_data)) && { data }),
      ...(!isSame(triggers, oldTriggers) && { triggers }),
      policies: this.#changedPolicies(),
    };
  }

  /** @returns {Record<string, unknown>} */
  #changedPolicies() {
    const changed = POLICIES.filter(({ name }) => this.policies.isChanged(name));
    return readPolicies(this.policies, changed);
  }

  /**
   * The field that a refusal names, if the form has it.
   * @param {string} [path]
   * @returns {{ texts: object, name: string, label: string } | undefined}
   */
  locate(path = "") {
    const [, index, policies, name] = path.match(/^(?:triggers\[(\d+)\]\.|(policies)\.)?(.*)$/s);
    if (index) {
      const found = this.triggers[index]?.locate(name);
      return found && { ...found, label: `Trigger ${Number(index) + 1}, ${found.label}` };
    }
    const [draft, specs] = policies ? [this.policies, POLICIES] : [this.basics, BASICS];
    const label = specs.find((own) => own.name === name)?.label;
    return label && { texts: draft.typed, name, label };
  }

  /**
   * Takes up the job as it is now, keeping all that has been changed here.
   * @param {Job} theirs
   * @returns {Change[]}
   */
  rebase(theirs) {
    // Data that was only laid out anew must not count as a change, and undo theirs.
    if (isSame(readData(this.basics.typed.data), this.old.given_data)) {
      this.basics.typed.data = this.basics.opened.data;
    }
    const changes = [
      ...this.basics.rebase(basicTexts(theirs), BASICS),
      ...this.#rebaseTriggers(triggersOf(theirs)),
      ...this.policies.rebase(policyTexts(theirs.policies), POLICIES),
    ];
    this.handlers = [...new Set([...this.handlers, theirs.handler])];
    this.old = theirs;
    return changes;
  }

  /**
   * @param {Job["triggers"]} theirs
   * @returns {Change[]}
   */
  #rebaseTriggers(theirs) {
    const before = new Map(this.old.triggers.map((own) => [own.id, own]));
    const [unmatched, changes] = [new Set(this.triggers), []];
    const take = (isWanted) => [...unmatched].find((own) => isWanted(own) && unmatched.delete(own));
    this.triggers = [];

    for (const trigger of theirs) {
      const [old, label] = [before.get(trigger.id), `Trigger ${this.triggers.length + 1}`];
      const editor = old && take((own) => own.id() === trigger.id);
      if (editor) {
        changes.push(...editor.rebase(trigger, label));
        this.triggers.push(editor);
      } else if (!old) {
        // A save whose answer was lost comes back as someone else's, and must not add it twice.
        take((own) => !before.has(own.id()) && own.isLike(trigger));
        changes.push({ label, text: `they added it (${trigger.description})` });
        this.triggers.push(triggerEditor(trigger, this.zone));
      } else if (!isSame(old.definition, trigger.definition)) {
        const text = `they changed it (${trigger.description}), and it is still removed here`;
        changes.push({ label: "A trigger that you removed", text });
      }
    }
    for (const editor of unmatched) {
      const old = before.get(editor.id());
      if (old && !editor.isChanged()) {
        changes.push({ label: "A trigger", text: `they removed it (${old.description})` });
        continue;
      }
      this.triggers.push(editor);
      const text = "they removed it, and the form keeps it because you changed it";
      if (old) changes.push({ label: `Trigger ${this.triggers.length}`, text });
    }
    return changes;
  }
}
