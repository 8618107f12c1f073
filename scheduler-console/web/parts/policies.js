// A job's policies in words. The API leaves out those that are at their usual value.

import { textsOf } from "./draft.js";

export const POLICIES = [
  { name: "timeout", label: "Timeout", usual: "None", isDuration: true, isMain: true },
  { name: "retries", label: "Retries", usual: "0", isCount: true, isMain: true },
  {
    name: "overlap",
    label: "If still running",
    usual: "As its trigger decides",
    choices: {
      skip: "Skip the new run",
      queue: "Queue the new run",
      allow: "Run both",
      replace: "Cancel the old run",
      queue_all: "Queue every run",
    },
    isMain: true,
  },
  {
    name: "misfire",
    label: "If runs are missed",
    usual: "Run once",
    choices: { skip: "Skip them", catch_up: "Catch up" },
    isMain: true,
  },
  { name: "backoff", label: "First backoff", usual: "1s", isDuration: true },
  { name: "max_backoff", label: "Longest backoff", usual: "1h", isDuration: true },
  { name: "max_concurrent", label: "Most runs at once", usual: "", isCount: true },
  { name: "max_queued", label: "Most runs queued", usual: "100", isCount: true },
  { name: "misfire_grace", label: "Misfire grace", usual: "1m", isDuration: true },
  { name: "max_catch_up", label: "Most to catch up", usual: "100", isCount: true },
  {
    name: "recovery",
    label: "If a node dies",
    usual: "Run it again",
    choices: { abandon: "Abandon the run" },
  },
  { name: "priority", label: "Priority", usual: "0", hint: "Higher goes first", isSigned: true },
  {
    name: "on_failure",
    label: "Alert handler",
    usual: "Default",
    hint: "A handler's name, or - for none",
    isVerbatim: true,
  },
  { name: "expect_success_within", label: "Expect success within", usual: "None", isDuration: true },
  {
    name: "limit",
    label: "Under limits",
    usual: "None",
    hint: "One on each line, as in mail-api or tenant = acme",
    tag: "textarea",
    attributes: { rows: 2 },
    isVerbatim: true,
  },
];

/**
 * The texts of the fields. That of `limit` stands for the API's `limit_by` too.
 *
 * @param {Record<string, any>} policies
 * @returns {Record<string, string>}
 */
export function policyTexts(policies) {
  const keyed = Object.entries(policies.limit_by ?? {}).flatMap(([name, keys]) =>
    [keys].flat().map((key) => `${name} = ${key}`),
  );
  const limit = [policies.limit ?? [], keyed].flat().join("\n");
  return textsOf({ ...policies, limit }, POLICIES);
}

/**
 * These fields of a draft, for the API.
 *
 * @param {import("./draft.js").Draft} draft
 * @param {import("./draft.js").Spec[]} specs
 * @returns {Record<string, unknown>}
 */
export function readPolicies(draft, specs) {
  const policies = Object.fromEntries(specs.map((own) => [own.name, draft.read(own, "policies.")]));
  if (!("limit" in policies)) return policies;
  const [limit, keyed] = [[], new Map()];
  for (const line of (policies.limit ?? "").split("\n").filter((own) => own.trim())) {
    const [name, key] = line.split(/=(.*)/s, 2).map((part) => part.trim());
    if (key === undefined) limit.push(name);
    else keyed.set(name, [...(keyed.get(name) ?? []), key]);
  }
  return { ...policies, limit, limit_by: Object.fromEntries(keyed) };
}
