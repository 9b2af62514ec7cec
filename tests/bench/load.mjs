// Load from wrk on the second core, against servers that inherit this process's first.
import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { execute, scratch } from '../e2e/support/postern.mjs';
import { keep, median, sum } from './figures.mjs';

export const TURN_SECONDS = Number(process.env.BENCH_SECONDS ?? 0.5);
export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 16);
const PATIENCE_SECONDS = 20;

const folder = scratch();
let loads = 0;
// An id has nine digits. None is used twice, since a session may still hold the last turn's calls.
let nextId = 1e8;

/**
 * Several turns as one. Its rate counts every turn's replies, so that a cost which comes only now
 * and then is in it. A core that is much less than 100% `busy` shows that something else set the pace.
 */
export function total(turns) {
  const all = (key) => turns.map((turn) => turn[key]);
  return {
    turns,
    rate: sum(all('replies')) / sum(all('seconds')),
    busy: 100 - (100 * sum(all('idleTicks'))) / sum(all('ticks')),
    p50: median(all('p50')),
    p99: median(all('p99')),
    max: Math.max(...all('max')),
  };
}

/** One turn of a plan (see load.lua): { sent, replies, seconds, p50, p99, max }. Latencies are in milliseconds. */
export async function load(plan, seconds = TURN_SECONDS) {
  const { url, connections = 32, headers = {}, tokens = [], ...fields } = plan;
  const defaults = { method: 'POST', status: 200, seconds, firstId: nextId, untimedReplies: 4 * connections };
  const lines = [
    ...Object.entries({ ...defaults, ...fields }).map((pair) => pair.join(' ')),
    ...Object.entries(headers).map((pair) => `header ${pair.join(': ')}`),
    ...tokens.map((token) => `token ${token}`),
  ];
  const file = join(folder, `plan-${loads++}`);
  writeFileSync(file, lines.join('\n'));
  const limits = [`-d${Math.ceil(seconds) + PATIENCE_SECONDS}s`, '--timeout', `${PATIENCE_SECONDS}s`];
  const options = ['-t1', `-c${connections}`, ...limits, '-s', join(import.meta.dirname, 'load.lua')];
  const { stdout, stderr } = await execute('taskset', ['-c', '1', 'wrk', ...options, url, '--', file]).finally(() => rmSync(file));
  const turn = JSON.parse(stdout.match(/^\{.*/m)?.[0] ?? assert.fail(`${url}: ${stdout}${stderr}`));
  assert.ok(turn.wrong === 0 && turn.errors === 0, `${url}: ${stdout}${stderr}`);
  nextId = 1e8 + ((nextId + turn.sent) % 8e8);
  keep({ url, connections, ...turn });
  return turn;
}

/**
 * The total() of each side: a plan, or a function that runs one turn. The machine's speed drifts
 * within seconds, so the sides take short turns, in an order that reverses every round. A first
 * round warms them up.
 */
export async function compare(sides, rounds = ROUNDS) {
  const turns = sides.map(() => []);
  const order = [...sides.entries()];
  for (let round = 0; round <= rounds; round++, order.reverse()) {
    for (const [i, side] of order) turns[i].push(await (typeof side === 'function' ? side() : load(side)));
  }
  return turns.map((all) => total(all.slice(1)));
}
