// A server for the tests of limits, and helpers that send it many requests at once.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';

import { execute, startPostern } from './postern.mjs';

/** In MiB, for a release build: the sanitizers reserve more than any cap allows. */
export const MEMORY_CAP = Number(process.env.POSTERN_MEMORY_CAP ?? 0);

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** Puts a running server under MEMORY_CAP, if there is one. */
export async function capMemory(server) {
  if (!MEMORY_CAP) return;
  const cap = `--data=${MEMORY_CAP * 2 ** 20}:`;
  assert.equal((await execute('prlimit', [`--pid=${server.pid}`, cap])).status, 0);
}

/** As startPostern(). It trusts X-Forwarded-For, and stop() fails if the cap ended it. */
export async function startLimited({ config, ...options }) {
  const server = await startPostern({
    ...options,
    config: { trustedProxies: ['127.0.0.1/32'], ...config },
  });
  await capMemory(server);
  return server;
}

export function stopLimited(server) {
  if (MEMORY_CAP) {
    const [, peak] = readFileSync(`/proc/${server.pid}/status`, 'utf8').match(/VmHWM:\s*(\d+)/);
    console.log(`peak RSS: ${Math.ceil(peak / 1024)} MiB`);
  }
  return server.stop();
}

/** The header that makes a request come from the `number`th of many addresses. */
export const from = (number) => ({ 'x-forwarded-for': `10.0.${number >> 8}.${number & 255}` });

/** Posts over at most `sockets` connections: post(url, body, headers) is { status, headers, body }. */
export function flooder(t, sockets) {
  const agent = new Agent({ keepAlive: true, maxSockets: sockets });
  t.after(() => agent.destroy());
  return async (url, body, headers) => {
    const isForm = body instanceof URLSearchParams;
    const type = isForm ? 'application/x-www-form-urlencoded' : 'application/json';
    const options = { method: 'POST', agent, headers: { 'content-type': type, ...headers } };
    const sent = request(url, options).end(isForm ? String(body) : JSON.stringify(body));
    const [response] = await once(sent, 'response');
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
}

/** Resolves with the first `count` of the promises to be fulfilled. */
export function firstOf(count, promises) {
  const values = [];
  return new Promise((resolve, reject) => {
    const take = (value) => values.push(value) === count && resolve([...values]);
    for (const promise of promises) promise.then(take, reject);
  });
}

/**
 * Holds the write lock, so that whatever writes has to wait. Returns a function that releases it,
 * after any statements that it is given.
 */
export async function holdWriteLock(t, server) {
  const shell = server.shell();
  const closed = once(shell, 'close');
  const release = (ending = 'ROLLBACK') => (shell.stdin.writableEnded || shell.stdin.end(`${ending};\n`)) && closed;
  t.after(() => release());
  shell.stdin.write(server.database ? "BEGIN; SELECT take_write_lock(), 'held';\n" : "BEGIN IMMEDIATE; SELECT 'held';\n");
  await once(shell.stdout, 'data');
  return release;
}
