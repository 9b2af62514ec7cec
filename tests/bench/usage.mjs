// The memory and processor time that a process uses.
import { readFileSync } from 'node:fs';

import { figureOf } from '../e2e/support/process.mjs';

/** Its RSS. */
export const megabytes = (pid) => (figureOf(pid, 'VmRSS') * 1024) / 1e6;

/** [The highest RSS seen while `work` runs, its result]. The kernel's own peak would hold a sign-in's password hash. */
export async function withPeak(pid, work, everyMs = 100) {
  let peak = megabytes(pid);
  const sampler = setInterval(() => (peak = Math.max(peak, megabytes(pid))), everyMs);
  const result = await work().finally(() => clearInterval(sampler));
  return [peak, result];
}

/** With that of the children that it has waited for. */
export function processorSeconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return fields.slice(11, 15).reduce((ticks, field) => ticks + Number(field), 0) / 100;
}
