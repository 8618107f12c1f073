// A job's policies in words. The API leaves out those that are at their usual value.

export const POLICIES = [
  { name: "timeout", label: "Timeout", usual: "None", isDuration: true, isMain: true },
  { name: "retries", label: "Retries", usual: "0", isCount: true, isMain: true },
  {
    name: "overlap",
    label: "If still running",
    usual: "As its trigger decides",
    choices: { skip: "Skip the new run", queue: "Queue the new run", allow: "Run both" },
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
  { name: "misfire_grace", label: "Misfire grace", usual: "1m", isDuration: true },
  { name: "max_catch_up", label: "Most to catch up", usual: "100", isCount: true },
  {
    name: "recovery",
    label: "If a node dies",
    usual: "Run it again",
    choices: { abandon: "Abandon the run" },
  },
];
