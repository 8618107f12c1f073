// graphile-worker as a child of the benchmark. ../protocol/src/lib.rs describes its roles.

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const settings = JSON.parse(process.argv[3]);
const options = {
  connectionString: process.env.BENCH_STORE_URL,
  logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
};

// In microseconds, on a clock that all processes share.
const now = () => Number(process.hrtime.bigint() / 1000n);

function start(job, concurrency) {
  const worker = {
    concurrentJobs: concurrency,
    maxPoolSize: concurrency + 1,
    localQueue: { size: settings.queue },
    completeJobBatchDelay: settings.delay,
    failJobBatchDelay: settings.delay,
  };
  return run({ ...options, taskList: { job }, crontab: "", preset: { worker } });
}

function signal() {
  process.stdin.on("end", () => process.exit());
  console.log("null");
  return once(process.stdin, "data");
}

async function fill({ jobs: due }) {
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  const began = performance.now();
  for (let first = 0; first < due; first += settings.chunk) {
    const jobs = Array.from({ length: Math.min(settings.chunk, due - first) }, (_, offset) => ({
      identifier: "job",
      payload: { id: first + offset },
    }));
    await utils.addJobs(jobs);
  }
  console.log((performance.now() - began) / 1000);
  await utils.release();
}

async function drain({ slow }) {
  await signal();
  let runs = 0;
  setInterval(() => {
    if (runs > 0) console.log(String(runs));
    runs = 0;
  }, settings.progress_ms);
  const count = () => void runs++;
  const job = slow ? () => sleep(slow.millis).then(count) : count;
  const runner = await start(job, slow?.at_once ?? settings.concurrency);
  await runner.promise;
}

async function record() {
  const starts = [];
  const job = ({ id, sent }) => void starts.push({ job: id, slot: sent, lateness: now() - sent });
  const runner = await start(job, settings.concurrency);
  await signal();
  await runner.stop();
  process.stdout.write(`${JSON.stringify(starts)}\n`, () => process.exit());
}

async function produce({ calls, period }) {
  const utils = await makeWorkerUtils(options);
  console.log("null");
  const began = now();
  const adding = [];
  for (let id = 0; id < calls; id++) {
    const wait = began + id * period - now();
    if (wait > 0) await sleep(wait / 1000);
    const sent = now();
    adding.push(utils.addJob("job", { id, sent }).then(() => now() - sent));
  }
  console.log(JSON.stringify(await Promise.all(adding)));
  await utils.release();
}

const task = JSON.parse(process.argv[2]);
await { fill, drain, record, produce }[task.role](task);
