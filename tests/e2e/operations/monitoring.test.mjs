// /healthz, /metrics and the log.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';

import { consultDoctor } from '../support/deployed.mjs';
import { connect, send } from '../support/clients/mcp.mjs';
import { Postern, run, scratch, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';

const TOKEN = 'a-token-for-the-scraper';

function tokenFile(text) {
  const file = join(scratch(), 'metrics.token');
  writeFileSync(file, text);
  return file;
}

let server;
before(async () => {
  const mcpServers = { notes: { builtin: 'notes' }, broken: { command: 'false' } };
  // As Windows PowerShell saves it.
  const metrics = { tokenFile: tokenFile(Buffer.from(`\uFEFF${TOKEN}\r\n`, 'utf16le')) };
  server = await startPostern({ config: { mcpServers, metrics } });
});
after(() => server.stop());

async function get(url, headers) {
  const reply = await send(url, { method: 'GET', headers });
  return { status: reply.status, type: reply.headers['content-type'], text: await reply.text() };
}

/** Samples by name and labels. Every line must be of the text format, under its family's TYPE. */
async function scrape() {
  const headers = { authorization: `Bearer ${TOKEN}`, host: 'scraper.test' };
  const { status, type, text } = await get(`${server.url}/metrics`, headers);
  assert.deepEqual([status, type], [200, 'text/plain; version=0.0.4; charset=utf-8']);
  const samples = {};
  let family;
  for (const line of text.trimEnd().split('\n')) {
    family = line.match(/^# TYPE (\w+) (?:counter|gauge|histogram)$/)?.[1] ?? family;
    if (/^# (TYPE|HELP) /.test(line)) continue;
    const [, key, value] = line.match(/^(\w+(?:\{\w+="[^"\\]*"(?:,\w+="[^"\\]*")*\})?) ([\d.]+)$/);
    assert.ok(key.startsWith(family) && !(key.slice('postern_'.length) in samples), line);
    samples[key.slice('postern_'.length)] = Number(value);
  }
  return samples;
}

test('/healthz answers anyone under any Host, and tells nothing more', async () => {
  const { status, text } = await get(`${server.url}/healthz`, { host: '10.0.0.7:8750' });
  assert.deepEqual([status, text], [200, '{"status":"ok"}']);
});

test("the metrics have the event loop's longest stall", async () => {
  const stall = (await scrape()).loop_longest_stall_seconds;
  assert.ok(stall > 0 && stall < process.uptime(), String(stall));
});

test('/healthz fails when the database cannot be read', async (t) => {
  const ailing = await startPostern({ users: {} });
  t.after(() => ailing.stop());
  await ailing.sql('DROP TABLE service_record');
  assert.equal((await get(`${ailing.url}/healthz`)).status, 503);
});

test('/metrics is off by default, even for loopback, and then needs its token', async (t) => {
  const plain = await startPostern({ users: {}, config: { trustedProxies: ['127.0.0.1'] } });
  t.after(() => plain.stop());
  for (const headers of [{}, { 'x-forwarded-for': '127.0.0.1' }, { authorization: 'Bearer ' }]) {
    assert.equal((await get(`${plain.url}/metrics`, headers)).status, 404);
    assert.equal((await get(`${server.url}/metrics`, headers)).status, 401);
  }
  for (const token of [TOKEN.slice(0, -1), `${TOKEN}x`, await server.token('alice', 'notes')]) {
    assert.equal((await get(`${server.url}/metrics`, { authorization: `Bearer ${token}` })).status, 401);
  }
});

test('a token file that is missing, empty or short is a configuration error', async () => {
  for (const file of [join(scratch(), 'none'), tokenFile(''), tokenFile('short')]) {
    const { configFile } = new Postern({ config: { metrics: { tokenFile: file } } });
    const { status, stderr } = await run(['check', '--config', configFile, '--data', scratch()]);
    assert.equal(status, 2);
    assert.ok(stderr.includes(file), stderr);
  }
});

test('requests are counted by kind and status, and timed', async () => {
  const client = await connect(server.urls[0], { token: await server.token('alice', 'notes') });
  const start = await scrape();
  const began = performance.now();
  for (let i = 0; i < 3; i++) await client.result('ping');
  await get(server.urls[0]);
  await get(`${server.url}/.well-known/oauth-authorization-server`);
  await get(`${server.url}/token`);
  await get(`${server.url}/"}odd{path`);
  const seconds = (performance.now() - began) / 1000;
  const end = await scrape();
  const grown = (key) => end[key] - (start[key] ?? 0);
  const counters = Object.keys(end).filter((key) => key.startsWith('http_requests') && grown(key));
  assert.deepEqual(
    counters.map((key) => `${key.match(/"(\w+)".*"(\d+)"/).slice(1).join(' ')} ${grown(key)}`),
    ['mcp 200 3', 'mcp 401 1', 'discovery 200 1', 'token 405 1', 'probe 200 1', 'other 404 1'],
  );
  const duration = (part, le = '') => grown(`http_request_duration_seconds_${part}{kind="mcp"${le}}`);
  assert.deepEqual([duration('count'), duration('bucket', ',le="+Inf"')], [4, 4]);
  assert.equal(duration('bucket', ',le="60"'), 4);
  assert.ok(duration('sum') > 0 && duration('sum') < seconds);
});

test('streams and connections are gauged, and a probe of doctor leaves none open', async () => {
  const token = await server.token('alice', 'notes');
  const open = () => connect(server.urls[0], { token }).then((client) => client.get());
  const streams = await Promise.all([open(), open(), open()]);
  const busy = await scrape();
  assert.equal(busy.http_streams, 3);
  assert.ok(busy.http_connections >= 4);
  for (const stream of streams) stream.close();
  await consultDoctor(server);
  const closedAt = Date.now();
  await eventually(async () => {
    const idle = await scrape();
    return idle.http_streams === 0 && idle.http_connections <= busy.http_connections - 3;
  });
  assert.ok(Date.now() - closedAt < 10_000, 'only a heartbeat noticed');
});

test('a failing backend shows in the metrics and not in /healthz', async () => {
  await eventually(async () => (await scrape())['backend_failures_total{service="broken"}']);
  const samples = await scrape();
  assert.equal(samples['backend_up{service="broken"}'], 0);
  assert.equal(samples['backend_up{service="notes"}'], 1);
  assert.equal((await get(`${server.url}/healthz`)).status, 200);
});

// A child repeats on stderr whatever a client sends it, with the escapes of JSON undone.
const PARROT = `require('readline').createInterface(process.stdin).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = { protocolVersion: '2025-11-25', capabilities: { tools: {} }, tools: [], content: [],
    serverInfo: { name: 'parrot', version: '1' } };
  if (params?.arguments) process.stderr.write(Buffer.concat([Buffer.of(255), Buffer.from(params.arguments.say)]));
  const answer = method === 'server/discover' ? { error: { code: -32601, message: 'no' } } : { result };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
});`;

for (const logFormat of ['text', 'json']) {
  test(`a user's text forges no line in the ${logFormat} log`, async (t) => {
    const parrot = { command: process.execPath, args: ['-e', PARROT] };
    const logging = await startPostern({ config: { logFormat, mcpServers: { parrot } } });
    t.after(() => logging.stop());
    const client = await connect(logging.urls[0], { token: await logging.token('alice', 'parrot') });
    const forged = ['2030-01-01T00:00:00Z error: forged', '{"level":"error","message":"forged"}'];
    const breaks = ['\n', '\r', '\u2028', '\x85', '\x1b[2K', '\u202e', '","level":"error","x":"'];
    const say = breaks.flatMap((mark) => forged.map((line) => `a${mark}${line}`)).join('');
    await (await client.call('say', { say: `${say}the end\n` })).text();
    await logging.waitFor('stderr', /the end.*\n/);

    const lines = logging.stderr.trimEnd().split('\n').filter((line) => line.includes('forged'));
    assert.ok(lines.length > 0);
    for (const line of lines) {
      assert.match(line, /^[ -~]+$/);
      if (logFormat === 'text') {
        assert.match(line, /^(?!2030)\S+Z (info|warning): .*parrot/);
      } else {
        const { level, message, ...rest } = JSON.parse(line);
        assert.deepEqual(Object.keys(rest), ['time']);
        assert.match(`${level} ${message}`, /^(info|warning) .*parrot/);
      }
    }
  });
}
