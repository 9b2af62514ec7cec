// What /proc tells of a process that the test started.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';

const read = (pid, name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');

/** A line of /proc/PID/status as a number. Sizes are in KiB. */
export const figureOf = (pid, name) => Number(read(pid, 'status').match(`${name}:\\s*(\\d+)`)[1]);

export const childrenOf = (pid) => read(pid, `task/${pid}/children`).match(/\d+/g)?.map(Number) ?? [];

/** Only root may list the release build's descriptors, but since Linux 6.2 anyone may count them. */
export function descriptorCount(pid) {
  const directory = `/proc/${pid}/fd`;
  return statSync(directory).size || readdirSync(directory).length;
}

/** Whether the main thread is blocked. One that spins never is, however busy the machine. */
export const isAsleep = (pid) => /State:\s*S/.test(read(pid, 'status'));

/** The first truthy value of `look`, for a change that no event announces. */
export async function eventually(look) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await pause(25)) {
    const value = await look();
    if (value) return value;
  }
  return assert.fail(`never came true: ${look}`);
}
