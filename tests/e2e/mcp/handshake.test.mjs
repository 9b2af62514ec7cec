// Streamable HTTP in the handshake era: the lifecycle, sessions and the form of a request.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { obtainTokens } from '../support/clients/login.mjs';
import { connect, ERAS, HANDSHAKE, McpClient, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { CAPABILITIES, SERVER_INFO, startScripted, textResult, tool } from '../support/servers/scripted.mjs';

const BATCHING = '2025-03-26';
const TASKS = { tasks: { list: {} }, experimental: { vendor: {} } };
const PING = { jsonrpc: '2.0', id: 1, method: 'ping' };
let server, backend, modern, url, token;

before(async () => {
  backend = await startScripted({
    capabilities: { ...CAPABILITIES, ...TASKS },
    instructions: 'Pull.',
  });
  modern = await startScripted({
    version: PER_REQUEST,
    capabilities: { tools: {}, resources: {}, extensions: { [reserved('tasks')]: {} } },
    tools: [
      tool('look', { readOnlyHint: true }),
      tool('count', { readOnlyHint: true, outputSchema: { type: 'array' } }),
    ],
  });
  const empty = await startScripted({ capabilities: {} });
  server = await startPostern({
    users: { alice: {}, bob: {} },
    config: { mcpServers: { files: backend.entry, modern: modern.entry, empty: empty.entry } },
  });
  [url] = server.urls;
  token = await server.token('alice', 'files');
});
after(() => server.stop());

const connectTo = async (name, options) =>
  connect(`${server.url}/${name}/mcp`, { token: await server.token('alice', name), ...options });

async function assertNoSession(client) {
  for (const reply of [await client.request('ping'), await client.get(), await client.delete()]) {
    assert.deepEqual(await reply.failure(), [404, -32600]);
  }
}

test("initialize answers with the backend's identity and opens a session", async (t) => {
  proves(t, 'lifecycle:initialize:basic', 'lifecycle:initialize:server-info');
  proves(t, 'lifecycle:initialize:instructions', 'lifecycle:initialize:capabilities:from-handlers');
  proves(t, 'hosting:session:create', 'hosting:session:id-charset');
  const client = await connect(url, { token, clientInfo: { name: 'ünï code\n', version: '1' } });
  assert.deepEqual(client.server, {
    protocolVersion: HANDSHAKE,
    serverInfo: SERVER_INFO,
    capabilities: { ...CAPABILITIES, ...TASKS },
    instructions: 'Pull.',
  });
  assert.match(client.session, /^[\x21-\x7e]+$/);
});

test('a backend that serves nothing declares nothing', async (t) => {
  proves(t, 'lifecycle:initialize:capabilities:minimal');
  const client = await connectTo('empty');
  assert.deepEqual(client.server.capabilities, {});
  assert.ok(!('instructions' in client.server));
});

test('a version that is served is echoed, and any other is met with the latest', async (t) => {
  proves(t, 'lifecycle:version:match', 'lifecycle:version:server-fallback-latest');
  const agreed = async (version) =>
    (await (await new McpClient(url, { token, version }).initialize()).result()).protocolVersion;
  for (const version of ['2024-11-05', BATCHING, '2025-06-18', HANDSHAKE]) {
    assert.equal(await agreed(version), version);
  }
  assert.equal(await agreed('1999-01-01'), HANDSHAKE);
  const reply = await new McpClient(url, { token }).request('initialize', { protocolVersion: 7 });
  assert.deepEqual(await reply.failure(), [400, -32602]);
  assert.equal(reply.headers['mcp-session-id'], undefined);
});

test('a plain initialize is a handshake under any version header, or none', async (t) => {
  proves(t, 'hosting:http:modern:initialize-removed');
  for (const header of [PER_REQUEST, undefined]) {
    const headers = { 'mcp-protocol-version': header };
    const reply = await new McpClient(url, { token }).initialize({ headers });
    assert.ok(reply.headers['mcp-session-id']);
    assert.equal((await reply.result()).protocolVersion, HANDSHAKE);
  }
});

test("the client's identity and capabilities are remembered, across a restart too", async (t) => {
  proves(t, 'lifecycle:initialize:client-info', 'lifecycle:initialize:client-capabilities');
  proves(t, 'hosting:session:reuse');
  const clientInfo = { name: 'remembered', version: '9', title: 'Me' };
  const client = await connectTo('modern', { clientInfo, capabilities: { sampling: {} } });
  await connect(client.url, { token: client.token, capabilities: { elicitation: {} } });
  for (const restart of [false, true]) {
    if (restart) await server.restart();
    await (await client.call('look')).result();
    const { _meta } = modern.log.findLast(({ method }) => method === 'tools/call').params;
    assert.deepEqual(_meta[reserved('clientInfo')], clientInfo);
    assert.deepEqual(_meta[reserved('clientCapabilities')], { sampling: {} });
  }
});

test('an outsize greeting still gives a short id, and keeps what matters', async () => {
  const padding = 'x'.repeat(100_000);
  const client = await connectTo('modern', {
    clientInfo: { icons: [{ src: padding }], name: 'large', version: '1' },
    capabilities: { experimental: { vendor: { padding } }, sampling: {} },
  });
  assert.ok(client.session.length < 2048);
  await (await client.call('look')).result();
  const { _meta } = modern.log.findLast(({ method }) => method === 'tools/call').params;
  assert.deepEqual(_meta[reserved('clientInfo')], { name: 'large', version: '1' });
  assert.deepEqual(_meta[reserved('clientCapabilities')], { sampling: {} });
});

test('ping is answered with an empty result', async (t) => {
  proves(t, 'lifecycle:ping', 'ping:client-to-server');
  const reply = await (await connect(url, { token })).request('ping', undefined, { id: 'p' });
  assert.equal(await reply.text(), '{"jsonrpc":"2.0","id":"p","result":{}}');
});

test('initialize is refused in a live session, and served with a dead id', async (t) => {
  proves(t, 'hosting:session:reinitialize');
  const client = await connect(url, { token });
  assert.deepEqual(await (await client.initialize()).failure(), [400, -32600]);
  await client.delete();
  assert.equal((await client.initialize()).status, 200);
});

test('an id that nobody issued, or an altered one, is not found', async (t) => {
  proves(t, 'hosting:session:unknown-id');
  const { session } = await connect(url, { token });
  const [payload, seal] = session.split('.');
  const claims = Buffer.from(payload, 'base64url').toString().replace(HANDSHAKE, BATCHING);
  const altered = `${Buffer.from(claims).toString('base64url')}.${seal}`;
  for (const id of ['nonsense', payload, `${session}A`, altered]) {
    await assertNoSession(new McpClient(url, { token, session: id }));
  }
});

test("someone else's session is never found, and its id is no credential", async () => {
  const owner = await connect(url, { token });
  const { session } = owner;
  const others = [
    new McpClient(url, { session, token: await server.token('bob', 'files') }),
    new McpClient(url, { session, token: (await obtainTokens(server)).access_token }),
    new McpClient(server.urls[1], { session, token: await server.token('alice', 'modern') }),
  ];
  for (const restart of [false, true]) {
    if (restart) await server.restart();
    for (const other of others) await assertNoSession(other);
    assert.equal((await new McpClient(url, { session }).request('ping')).status, 401);
    assert.deepEqual(await owner.result('ping'), {});
  }
});

test('DELETE ends one session for good, with its calls and streams', async (t) => {
  proves(t, 'hosting:session:delete', 'hosting:session:post-termination-404');
  proves(t, 'hosting:session:isolation', 'flow:session:terminate-then-reconnect');
  const [ended, spared] = [await connect(url, { token }), await connect(url, { token })];
  const standalone = await ended.get();
  const reply = ended.call('look', { hold: 'deleted' });
  const held = await backend.held('deleted');

  assert.equal((await ended.delete()).status, 200);
  assert.deepEqual(await (await reply).failure(), [200, -32800]);
  await held.cancelled();
  assert.deepEqual(await standalone.rest(), []);
  for (const restart of [false, true]) {
    if (restart) await server.restart();
    await assertNoSession(ended);
    assert.deepEqual(await spared.result('ping'), {});
  }
  const former = ended.session;
  assert.notEqual((await ended.connect()).session, former);
  assert.deepEqual(await (await ended.call('look')).result(), textResult('ran look'));
});

test('the record of ended sessions is bounded for each user, and drops the expired', async () => {
  await server.sql(`DELETE FROM ended_session;
    INSERT INTO ended_session SELECT 'old' || value, id, value, unixepoch() + 60
    FROM generate_series(1, 10000) AS value, users WHERE name = 'alice';
    INSERT INTO ended_session
    VALUES ('kept', 'other', 1, unixepoch() + 60), ('past', 'other', 2, 1)`);
  await (await connect(url, { token })).delete();
  const rows = await server.sql(`SELECT count(*) AS count, min(position) AS first
    FROM ended_session GROUP BY subject ORDER BY count`);
  assert.deepEqual(rows, [
    { count: 1, first: 1 },
    { count: 10000, first: 2 },
  ]);
});

test('requests with no session are served on their tokens, many at once', async (t) => {
  proves(t, 'hosting:session:missing-id', 'transport:streamable-http:stateless');
  proves(t, 'hosting:stateless:no-session-id', 'hosting:stateless:concurrent-clients');
  const tokens = [token, token, await server.token('bob', 'files')];
  const replies = tokens.map((token, i) =>
    new McpClient(url, { token }).call('look', { hold: `bare ${i}` }),
  );
  const held = await Promise.all(tokens.map((_, i) => backend.held(`bare ${i}`)));
  for (const i of [2, 1, 0]) held[i].replyText(`answer ${i}`);
  for (const [i, reply] of (await Promise.all(replies)).entries()) {
    assert.equal(reply.headers['mcp-session-id'], undefined);
    assert.deepEqual(await reply.result(), textResult(`answer ${i}`));
  }
  const bare = new McpClient(url, { token });
  for (const reply of [await bare.get(), await bare.delete()]) assert.equal(reply.status, 405);
});

test("a call with no session reaches its grant's child, which cannot ask", async (t) => {
  proves(t, 'transport:streamable-http:stateless-restrictions');
  const own = { token: await server.token('bob', 'files'), capabilities: { sampling: {} } };
  const first = (await connect(url, own)).call('look', { hold: 'with session' });
  const { peer: child } = await backend.held('with session');
  (await backend.held('with session')).replyText('');
  await (await first).result();

  const launches = () => backend.log.filter(({ method }) => method === 'initialize').length;
  const launched = launches();
  for (let i = 0; i < 3; i++) await (await new McpClient(url, own).initialize()).result();
  const reply = new McpClient(url, own).call('look', { hold: 'without' });
  const held = await backend.held('without');
  assert.equal(held.peer, child);
  assert.equal(launches(), launched);
  assert.ok((await child.ask('sampling/createMessage', { messages: [], maxTokens: 1 })).error);
  held.replyText('alone');
  assert.equal((await (await reply).rest()).length, 1);
});

test('a service answers with and without a trailing slash', async () => {
  const client = await connect(`${url}/`, { token });
  client.url = url;
  assert.deepEqual(await client.result('ping'), {});
});

test('other verbs, media types and Accept headers are refused', async (t) => {
  proves(t, 'hosting:http:method-405', 'hosting:http:content-type-415', 'hosting:http:accept-406');
  for (const version of ERAS) {
    const client = await connect(url, { token, version });
    const statusWith = async (headers) => (await client.call('look', {}, { headers })).status;
    for (const method of ['PUT', 'PATCH', 'HEAD', 'OPTIONS']) {
      const reply = await client.send({ method });
      assert.deepEqual([reply.status, reply.headers.allow], [405, 'GET, POST, DELETE']);
    }
    for (const type of [undefined, 'text/plain', 'application/jsonp']) {
      assert.equal(await statusWith({ 'content-type': type }), 415);
    }
    assert.equal(await statusWith({ 'content-type': 'Application/JSON; charset="UTF-8"' }), 200);
    for (const accept of ['text/html', 'application/json;q=0, text/event-stream;q=0']) {
      assert.equal(await statusWith({ accept }), 406);
    }
    const get = await client.send({ method: 'GET', headers: { accept: 'application/json' } });
    assert.equal(get.status, 406);
  }
});

test('the reply takes a form that Accept allows', async (t) => {
  proves(t, 'hosting:http:json-response-mode', 'transport:streamable-http:json-response');
  const [json, stream] = ['application/json', 'text/event-stream'];
  for (const [accept, type] of [
    [json, json],
    ['*/*', json],
    [undefined, json],
    [stream, stream],
  ]) {
    const headers = { accept };
    const client = new McpClient(url, { token });
    const opened = await client.initialize({ headers });
    client.session = opened.headers['mcp-session-id'];
    const other = new McpClient(url, { token, version: PER_REQUEST });
    const calls = [client, other].map((caller) => caller.call('look', {}, { headers }));
    for (const reply of [opened, ...(await Promise.all(calls))]) {
      assert.equal(reply.headers['content-type'], type, accept);
      await reply.result();
    }
  }
});

test('broken JSON and what is not JSON-RPC get 400, and the session goes on', async (t) => {
  proves(t, 'hosting:http:parse-error-400');
  const client = await connect(url, { token });
  const broken = ['', '{', '{"jsonrpc":"2.0",}', `${JSON.stringify(PING)} 1`, '['.repeat(100_000)];
  for (const body of [...broken, Buffer.from([0x22, 0xff, 0x22])]) {
    assert.deepEqual(await (await client.send({ body })).failure(), [400, -32700]);
  }
  for (const body of [7, {}, [], { ...PING, jsonrpc: '1.0' }, { ...PING, id: null }]) {
    assert.deepEqual(await (await client.post(body)).failure(), [400, -32600]);
  }
  assert.deepEqual(await client.result('ping'), {});
});

test('a version header that is not served is refused in words that clients look for', async (t) => {
  proves(t, 'hosting:http:protocol-version-400', 'hosting:http:protocol-version-rejection-literal');
  proves(t, 'hosting:http:modern:legacy-fallthrough');
  const client = await connect(url, { token });
  for (const version of ['1999-01-01', 'latest']) {
    client.version = version;
    const notified = await client.notify('notifications/initialized');
    for (const reply of [
      await client.post(PING),
      notified,
      await client.get(),
      await client.delete(),
    ]) {
      assert.equal(reply.status, 400);
      assert.match((await reply.answer()).error.message, /Unsupported protocol version/);
    }
  }
  client.version = HANDSHAKE;
  assert.deepEqual(await client.result('ping'), {});
});

test('a notification or a response is acknowledged with an empty 202', async (t) => {
  proves(t, 'hosting:http:notifications-202');
  const client = await connect(url, { token });
  const cancel = await client.notify('notifications/cancelled', { requestId: 99 });
  for (const reply of [cancel, await client.respond('never asked', {})]) {
    assert.deepEqual([reply.status, await reply.text()], [202, '']);
  }
});

test('a batch is served in 2025-03-26, the default, and refused later', async (t) => {
  proves(t, 'hosting:http:batch', 'hosting:http:protocol-version-default');
  const notification = { jsonrpc: '2.0', method: 'notifications/initialized' };
  const batch = [PING, notification, { ...PING, id: 2 }];
  const answers = [1, 2].map((id) => ({ jsonrpc: '2.0', id, result: {} }));
  const headers = { 'mcp-protocol-version': undefined };
  const old = await connect(url, { token, version: BATCHING });
  assert.deepEqual(await (await old.post(batch)).answer(), answers);
  assert.deepEqual(
    await (await new McpClient(url, { token }).post(batch, { headers })).answer(),
    answers,
  );
  const streamed = await old.post(batch, { headers: { accept: 'text/event-stream' } });
  assert.deepEqual(await streamed.rest(), answers);
  assert.equal((await old.post([notification])).status, 202);

  for (const refused of [
    await old.post([PING, { ...PING, method: 'initialize' }]),
    await old.post([PING, [PING]]),
    await old.post(Array(129).fill(PING)),
    await (await connect(url, { token })).post(batch, { headers }),
    await new McpClient(url, { token, version: '2025-06-18' }).post(batch),
    await new McpClient(url, { token, version: PER_REQUEST }).post(batch),
  ]) {
    assert.deepEqual(await refused.failure(), [400, -32600]);
  }
});

test('nothing of the per-request era reaches a handshake client', async (t) => {
  proves(t, 'hosting:http:legacy-no-modern-vocabulary', 'lifecycle:stateless:unpinned-legacy-wire');
  const client = await connectTo('modern');
  assert.deepEqual(client.server.capabilities, { tools: {}, resources: {} });
  const stamps = {
    ttlMs: 5,
    cacheScope: 'public',
    _meta: { [reserved('serverInfo')]: SERVER_INFO },
  };
  const read = (reply) => client.request('resources/read', { uri: 'a:b', reply });
  assert.deepEqual(await (await read({ result: { contents: [], ...stamps } })).result(), {
    contents: [],
  });
  const reply = { result: { ...textResult(''), _meta: { ...stamps._meta, 'vendor/key': 1 } } };
  const called = await client.call('look', { reply });
  assert.deepEqual(await called.result(), { ...textResult(''), _meta: { 'vendor/key': 1 } });
  assert.deepEqual(
    Object.keys(called.headers).filter((name) => name.startsWith('mcp-')),
    [],
  );

  const data = { supported: [PER_REQUEST] };
  for (const [code, translated] of [
    [-32602, -32002],
    [-32021, -32600],
    [-32020, -32603],
  ]) {
    const answer = await (await read({ error: { code, message: 'no' } })).answer();
    assert.equal(answer.error.code, translated);
  }
  const unsupported = await read({ error: { code: -32022, message: PER_REQUEST, data } });
  assert.doesNotMatch(await unsupported.text(), /2026|32022/);
  for (const method of ['server/discover', 'subscriptions/listen', 'tasks/get']) {
    assert.deepEqual(await (await client.request(method, {})).failure(), [200, -32601]);
  }
});

test('structured output that is no object is wrapped for a handshake client', async () => {
  const client = await connectTo('modern');
  assert.deepEqual((await client.result('tools/list')).tools, [
    tool('look', { readOnlyHint: true }),
    tool('count', { readOnlyHint: true }),
  ]);
  const reply = { result: { content: [], structuredContent: [1, 2] } };
  const { structuredContent } = await (await client.call('count', { reply })).result();
  assert.deepEqual(structuredContent, { result: [1, 2] });
});
