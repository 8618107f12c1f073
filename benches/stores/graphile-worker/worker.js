// graphile-worker as a child of the benchmark. src/child/mod.rs describes the protocol.

import { once } from "node:events";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const task = JSON.parse(process.argv[2]);
const options = {
  connectionString: process.env.BENCH_STORE_URL,
  logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
};

async function fill({ due }) {
  const utils = await makeWorkerUtils(options);
  await utils.migrate();
  const start = performance.now();
  for (let first = 0; first < due; first += task.chunk) {
    const jobs = Array.from({ length: Math.min(task.chunk, due - first) }, (_, offset) => ({
      identifier: "job",
      payload: { id: first + offset },
    }));
    await utils.addJobs(jobs);
  }
  console.log((performance.now() - start) / 1000);
  await utils.release();
}

async function drain({ concurrency, queue, delay }) {
  process.stdin.on("end", () => process.exit());
  console.log("null");
  await once(process.stdin, "data");

  let runs = 0;
  setInterval(() => {
    if (runs > 0) console.log(String(runs));
    runs = 0;
  }, task.progress_ms);
  const worker = {
    concurrentJobs: concurrency,
    maxPoolSize: concurrency + 1,
    localQueue: { size: queue },
    completeJobBatchDelay: delay,
    failJobBatchDelay: delay,
  };
  const taskList = { job: () => void runs++ };
  const runner = await run({ ...options, taskList, crontab: "", preset: { worker } });
  await runner.promise;
}

await (task.fill ? fill(task.fill) : drain(task.drain));
