// What a large result, an idle server and idle streams cost.
import assert from 'node:assert/strict';
import { setTimeout as delay } from 'node:timers/promises';

import { obtainTokens } from '../../e2e/support/clients/login.mjs';
import { connect, PER_REQUEST } from '../../e2e/support/clients/mcp.mjs';
import { execute } from '../../e2e/support/postern.mjs';
import { measured, median, report } from '../figures.mjs';
import { compare, load } from '../load.mjs';
import { servicePlan } from '../plans.mjs';
import { atEnd, startServer, tool } from '../servers.mjs';
import { megabytes, processorSeconds, withPeak } from '../usage.mjs';

export async function large() {
  const server = await startServer();
  const planFor = async (name) => ({ ...(await servicePlan(server, 'handshake', { tool: name })), connections: 1 });
  const plan = await planFor('large');
  await load(await planFor('echo'));
  const before = megabytes(server.pid);
  const [peak] = await withPeak(server.pid, () => load(plan, 1), 2);

  const { stdout: message } = await execute(tool('echo'), [], { input: '"id":1,"tools/call","large"\n' });
  const times = [];
  const [{ p50 }] = await compare([async () => {
    times.push(Number((await execute(tool('round_trip'), [], { input: message })).stdout));
    return load(plan);
  }]);
  const detail = measured`${p50} ms; jansson alone ${median(times)} ms`;
  report('A 5 MB result, end to end', median(times) / p50, '× as fast', { atLeast: 5, detail });
  const growth = peak - before;
  report('Peak memory for that result', (growth * 1e6) / message.length, '× the message', { atMost: 3, detail: measured`${growth} MB` });
}

const STREAMS = 10000;
const IDLE_SECONDS = 30;

export async function idle() {
  const server = await startServer({ limits: { callsPerUser: 2 * STREAMS } });
  report('RSS when idle', megabytes(server.pid), 'MB', { atMost: 18 });
  const { access_token: token } = await obtainTokens(server);
  await obtainTokens(server);
  const before = megabytes(server.pid);
  report('RSS after two sign-ins', before, 'MB', { atMost: 18 });

  const client = await connect(server.urls[0], { token, version: PER_REQUEST });
  const streams = [];
  atEnd(async () => streams.forEach((stream) => stream.close()));
  const open = async () => {
    const reply = await client.request('subscriptions/listen', { notifications: { resourcesListChanged: true } });
    streams.push(reply);
    assert.match((await reply.next()).method, /acknowledged/);
  };
  while (streams.length < STREAMS) await Promise.all(Array.from({ length: 100 }, open));
  const start = processorSeconds(server.pid);
  await delay(IDLE_SECONDS * 1000);
  const share = ((processorSeconds(server.pid) - start) / IDLE_SECONDS) * 100;
  const each = ((megabytes(server.pid) - before) * 1e6) / 1024 / STREAMS;
  report('10,000 idle streams', each, 'KB each', { atMost: 20, detail: measured`${share}% of a core` });
}
