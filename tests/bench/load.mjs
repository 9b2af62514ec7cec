// Load from wrk on the second core, against servers that inherit this process's first.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';

import { envelope, HANDSHAKE, McpClient, PER_REQUEST } from '../e2e/support/clients/mcp.mjs';
import { execute, scratch } from '../e2e/support/postern.mjs';

export const SECONDS = Number(process.env.BENCH_SECONDS ?? 3);

/** Ticks of the servers' core so far: [idle, in all]. Waiting for the disk does not count as idle. */
function ticks() {
  const fields = readFileSync('/proc/stat', 'utf8').match(/^cpu0 (.*)/m)[1].split(' ').slice(0, 8).map(Number);
  return [fields[3], fields.reduce((sum, field) => sum + field)];
}

/**
 * One run of a plan (see load.lua): { replies, rate, p50, p99, max, busy }. Times are in
 * milliseconds. A core that is much less than 100% `busy` shows that wrk set the pace.
 */
export async function load(plan, seconds = SECONDS) {
  const { url, connections = 32, headers = {}, tokens = [], ...fields } = plan;
  const lines = [
    ...Object.entries({ method: 'POST', status: 200, ...fields }).map((pair) => pair.join(' ')),
    ...Object.entries(headers).map((pair) => `header ${pair.join(': ')}`),
    ...tokens.map((token) => `token ${token}`),
  ];
  const file = join(scratch(), 'plan');
  writeFileSync(file, lines.join('\n'));
  const script = join(import.meta.dirname, 'load.lua');
  const options = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '20s', '-s', script];
  const before = ticks();
  const { stdout, stderr } = await execute('taskset', ['-c', '1', 'wrk', ...options, url, '--', file]);
  const [idle, all] = ticks().map((count, i) => count - before[i]);
  const result = JSON.parse(stdout.match(/^\{.*/m)?.[0] ?? assert.fail(stdout + stderr));
  assert.ok(result.replies > 0 && result.wrong === 0, `${url}: ${stdout}${stderr}`);
  return { ...result, busy: Math.round(100 - (100 * idle) / all) };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * For each function, the median of each figure over three runs, after one that warms up. The
 * functions take turns, so that a machine whose speed drifts treats them alike.
 */
export async function mediansOfThree(...runs) {
  const results = runs.map(() => []);
  for (let round = 0; round < 4; round++) {
    for (const [i, run] of runs.entries()) results[i].push(await run());
  }
  return results.map(([warmUp, ...rest]) =>
    Object.fromEntries(Object.keys(warmUp).map((key) => [key, median(rest.map((result) => result[key]))])));
}

export const measure = (...plans) => mediansOfThree(...plans.map((plan) => () => load(plan)));

/** A plan that calls a tool in one era. With `tokens`, calls take turns among them. */
export async function callPlan(url, { version, token, tokens, tool = 'echo', expect = 'pong' }) {
  const { session } = await new McpClient(url, { token: token ?? tokens?.[0], version }).connect();
  const _meta = version === PER_REQUEST ? envelope() : undefined;
  const params = JSON.stringify({ name: tool, arguments: {}, _meta });
  const headers = {
    'Content-Type': 'application/json',
    Accept: 'application/json, text/event-stream',
    'MCP-Protocol-Version': version,
    ...((token || tokens) && { Authorization: `Bearer ${token ?? '@TOKEN@'}` }),
    ...(session && { 'Mcp-Session-Id': session }),
    ...(version !== HANDSHAKE && { 'Mcp-Method': 'tools/call', 'Mcp-Name': tool }),
  };
  const body = `{"jsonrpc":"2.0","id":@ID@,"method":"tools/call","params":${params}}`;
  return { url, headers, body, expect, tokens };
}

export const FORM = { 'Content-Type': 'application/x-www-form-urlencoded' };

export const credentialsPlan = (url, { client_id, client_secret }) => ({
  url,
  headers: { ...FORM, Authorization: `Basic ${btoa(`${client_id}:${client_secret}`)}` },
  body: 'grant_type=client_credentials',
  expect: '"access_token":"ey',
});

/** A line of /proc/PID/status, in megabytes. */
export const megabytes = (pid, field = 'VmRSS') =>
  (readFileSync(`/proc/${pid}/status`, 'utf8').match(`${field}:\\s*(\\d+)`)[1] * 1024) / 1e6;

async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

/** Starts the command that `commandFor(port)` gives, runs `use(url, pid)`, and ends it. */
export async function withPeer(commandFor, use) {
  const port = await freePort();
  const [program, ...args] = commandFor(port);
  const peer = spawn(program, args, { stdio: 'ignore' });
  const closed = once(peer, 'close');
  const url = `http://127.0.0.1:${port}`;
  try {
    for (let tries = 0; !(await fetch(url).catch(() => null)); tries++) {
      assert.ok(tries < 300 && peer.exitCode === null, `${program} ${args} did not start`);
      await delay(100);
    }
    return await use(url, peer.pid);
  } finally {
    peer.kill();
    await closed;
  }
}
