// Streamable HTTP in the per-request era: the envelope, headers, statuses, stamps and listening.
import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { connect, envelope, McpClient, PER_REQUEST, reserved, wrapped } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { CAPABILITIES, SERVER_INFO, startScripted, textResult, tool } from '../support/servers/scripted.mjs';

const STAMP = { [reserved('serverInfo')]: SERVER_INFO };
const TAG = reserved('subscriptionId');
const EXTENSIONS = { extensions: { 'example.vendor/shapes': {} } };

const marked = (type, name) => ({ type, 'x-mcp-header': name });
const withProperties = (name, properties) =>
  tool(name, { readOnlyHint: true, properties });

let server, old, modern, client, native;

before(async () => {
  old = await startScripted({
    capabilities: { ...CAPABILITIES, tasks: { list: {} } },
    instructions: 'Pull.',
    tools: [
      tool('look', { readOnlyHint: true }),
      withProperties('spaced', { region: marked('string', 'My Region') }),
      withProperties('route', {
        region: marked('string', 'Region'),
        options: { properties: { size: marked('integer', 'Size'), dry: marked('boolean', 'Dry') } },
      }),
      withProperties('nested', { list: { items: marked('string', 'Item') } }),
      tool('grüß', { readOnlyHint: true }),
    ],
  });
  modern = await startScripted({ version: PER_REQUEST, capabilities: { tools: {}, ...EXTENSIONS } });
  const mcpServers = { old: { ...old.entry, streamAfterMs: 0 }, modern: modern.entry };
  server = await startPostern({ config: { mcpServers } });
  const version = PER_REQUEST;
  client = new McpClient(server.urls[0], { version, token: await server.token('alice', 'old') });
  native = new McpClient(server.urls[1], { version, token: await server.token('alice', 'modern') });
});
after(() => server.stop());

const listWith = (_meta, headers) =>
  client.post(
    { jsonrpc: '2.0', id: 'x', method: 'tools/list', params: { _meta } },
    { headers: { 'mcp-method': 'tools/list', ...headers } },
  );

async function listen(id, notifications, listener = client) {
  const stream = await listener.request('subscriptions/listen', { notifications }, { id });
  return { stream, acknowledgement: await stream.next() };
}

test('a call needs no handshake, and its result is complete and names the server', async (t) => {
  proves(t, 'hosting:http:modern:tools-call-stateless', 'hosting:http:modern:no-session-id');
  proves(t, 'postern:result:stamp');
  for (const caller of [client, native]) {
    const headers = { 'mcp-session-id': 'ignored', 'last-event-id': 'ignored' };
    const result = { ...textResult('hello'), _meta: { 'vendor/key': 1 } };
    const reply = await caller.call('look', { reply: { result } }, { headers });
    assert.equal(reply.headers['mcp-session-id'], undefined);
    assert.deepEqual(await reply.result(), {
      ...textResult('hello'),
      resultType: 'complete',
      _meta: { 'vendor/key': 1, ...STAMP },
    });
  }
});

test('discovery gives the version, the capabilities that cross, hints and identity', async (t) => {
  proves(t, 'lifecycle:discover:basic', 'hosting:http:modern:discover-response-shape');
  assert.deepEqual(await client.result('server/discover'), {
    supportedVersions: [PER_REQUEST],
    capabilities: CAPABILITIES,
    instructions: 'Pull.',
    resultType: 'complete',
    ttlMs: 0,
    cacheScope: 'private',
    _meta: STAMP,
  });
  const { capabilities } = await native.result('server/discover');
  assert.deepEqual(capabilities, { tools: {}, ...EXTENSIONS });
  assert.deepEqual(
    await (await client.request('tasks/get', { taskId: 't' })).failure(),
    [404, -32601],
  );
});

test("each request's envelope stands alone, and needs no clientInfo", async (t) => {
  proves(t, 'lifecycle:stateless:request-envelope');
  for (const capabilities of [{ sampling: {} }, {}]) {
    const meta = { ...envelope(capabilities), [reserved('clientInfo')]: undefined };
    await (await native.call('look', {}, { meta })).result();
    const { _meta } = modern.log.findLast(({ method }) => method === 'tools/call').params;
    assert.deepEqual(_meta[reserved('clientCapabilities')], capabilities);
  }
});

test("an extension's shapes reach only a request that declares it", async (t) => {
  proves(t, 'extensions:client:capability-ad:gates-server-behaviour');
  for (const capabilities of [EXTENSIONS, {}]) {
    const hold = JSON.stringify(capabilities);
    const reply = native.call('look', { hold }, { meta: envelope(capabilities) });
    const held = await modern.held(hold);
    const data = { requiredCapabilities: EXTENSIONS };
    const declared = held.meta[reserved('clientCapabilities')].extensions;
    const error = { code: -32021, message: 'needs shapes', data };
    if (declared) held.reply({ resultType: 'shape' });
    else held.finish({ id: held.id, error });
    const answer = await (await reply).answer();
    if (capabilities.extensions) assert.equal(answer.result.resultType, 'shape');
    else assert.deepEqual([(await reply).status, answer.error], [400, error]);
  }
});

test('an envelope with a key missing or mistyped is refused by name', async (t) => {
  proves(t, 'hosting:http:modern:envelope-missing-key-status-400');
  for (const [key, value] of [
    ['protocolVersion', undefined],
    ['protocolVersion', 20260728],
    ['clientCapabilities', undefined],
    ['clientCapabilities', []],
    ['clientInfo', 'me'],
    ['logLevel', 'loud'],
  ]) {
    const reply = await listWith(
      { ...envelope(), [reserved(key)]: value },
      { 'mcp-method': 'wrong' },
    );
    const { id, error } = await reply.answer();
    assert.deepEqual([reply.status, id, error.code], [400, 'x', -32602]);
    assert.ok(error.message.includes(reserved(key)), error.message);
  }
  assert.deepEqual(await (await listWith(undefined)).failure(), [400, -32602]);
});

test('the version header must be there and agree with the envelope', async (t) => {
  proves(t, 'lifecycle:envelope:header-matches-meta');
  for (const header of [undefined, '2025-11-25', '2099-01-01']) {
    const reply = await listWith(envelope(), { 'mcp-protocol-version': header });
    assert.deepEqual(await reply.failure(), [400, -32020]);
  }
});

test('a version that is not served is refused with the one that is', async (t) => {
  proves(t, 'lifecycle:discover:retry-on-32022', 'hosting:http:protocol-version-400');
  for (const requested of ['2099-01-01', '2025-11-25']) {
    const meta = { ...envelope(), [reserved('protocolVersion')]: requested };
    const reply = await listWith(meta, { 'mcp-protocol-version': requested });
    const { code, data } = (await reply.answer()).error;
    assert.deepEqual(
      [reply.status, code, data],
      [400, -32022, { supported: [PER_REQUEST], requested }],
    );
  }
});

test('Mcp-Method and Mcp-Name must be there and say what the body says', async (t) => {
  proves(t, 'client-transport:http:body-derived-headers', 'postern:header:encoding');
  const from = old.called.length;
  for (const headers of [
    { 'mcp-method': undefined },
    { 'mcp-method': 'tools/list' },
    { 'mcp-method': 'TOOLS/CALL' },
    { 'mcp-name': undefined },
    { 'mcp-name': 'Look' },
    { 'mcp-name': wrapped('route') },
    { 'mcp-name': '=?base64?bG9vaw?=' },
  ]) {
    assert.deepEqual(await (await client.call('look', {}, { headers })).failure(), [400, -32020]);
  }
  const headers = { 'mcp-name': 'other' };
  for (const [method, params] of [
    ['resources/read', { uri: 'a:b' }],
    ['prompts/get', { name: 'p' }],
  ]) {
    assert.deepEqual(
      await (await client.request(method, params, { headers })).failure(),
      [400, -32020],
    );
  }
  await (await client.call('look', {}, { headers: { 'mcp-name': wrapped('look') } })).result();
  await (await client.call('grüß')).result();
  assert.deepEqual(old.called.slice(from), ['look', 'grüß']);
});

test('Mcp-Param headers must match the arguments that a tool marks', async (t) => {
  proves(t, 'client-transport:http:custom-param-headers', 'postern:header:encoding');
  const status = async (args, given) => {
    const headers = Object.entries(given).map(([name, value]) => [`mcp-param-${name}`, value]);
    return (await client.call('route', args, { headers: Object.fromEntries(headers) })).failure();
  };
  for (const [args, headers] of [
    [{}, { unknown: 'ignored' }],
    [{ region: null }, {}],
    [{ region: '' }, { region: '' }],
    [{ region: 'us west' }, { region: 'us west' }],
    [{ region: ' 世界\n' }, { region: wrapped(' 世界\n') }],
    [{ options: { size: 42, dry: false } }, { size: '42.0', dry: 'false' }],
  ]) {
    assert.deepEqual(await status(args, headers), [200, undefined], JSON.stringify(args));
  }
  for (const [args, headers] of [
    [{ region: 'eu' }, {}],
    [{ region: 'eu' }, { region: 'us' }],
    [{}, { region: 'eu' }],
    [{ region: 'é' }, { region: 'é' }],
    [{ region: wrapped('eu') }, { region: wrapped('eu') }],
    [{ options: { size: 42 } }, { size: '43' }],
    [{ options: { dry: true } }, { dry: 'True' }],
  ]) {
    assert.deepEqual(await status(args, headers), [400, -32020], JSON.stringify(args));
  }
});

test('a mirrored argument cannot be given twice, for the backend to read the other', async () => {
  const headers = { 'mcp-method': 'tools/call', 'mcp-name': 'route', 'mcp-param-region': 'eu' };
  for (const args of ['{"region":"us","region":"eu"}', '{"region":"eu","Region":"us"}']) {
    const params = `{"name":"route","arguments":${args},"_meta":${JSON.stringify(envelope())}}`;
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
    assert.deepEqual(await (await client.post(body, { headers })).failure(), [400, -32020]);
  }
});

test('a tool with an invalid x-mcp-header is left out, in this era alone', async (t) => {
  proves(t, 'postern:header:definitions');
  const names = async (caller) => (await caller.result('tools/list')).tools.map(({ name }) => name);
  assert.deepEqual(await names(client), ['look', 'route', 'grüß']);
  await server.waitFor('stderr', /tool "spaced" is left out: x-mcp-header is not a header name/);
  assert.deepEqual(await (await client.call('spaced')).failure(), [400, -32602]);
  assert.equal((await names(await connect(client.url, { token: client.token }))).length, 5);
});

test('the methods of the handshake era are unknown', async (t) => {
  proves(
    t,
    'hosting:http:modern:initialize-removed',
    'hosting:http:modern:removed-method-status-404',
  );
  const retired = 'initialize ping logging/setLevel resources/subscribe resources/unsubscribe';
  for (const method of [...retired.split(' '), 'tasks/result', 'tasks/list']) {
    assert.deepEqual(await (await client.request(method)).failure(), [404, -32601], method);
  }
  for (const reply of [await client.get(), await client.delete()]) assert.equal(reply.status, 405);
});

test("an error's code picks the status, whoever raised it, and its data survives", async (t) => {
  proves(t, 'hosting:http:modern:handler-error-status-via-table');
  const statuses = {
    400: [-32700, -32600, -32602, -32020, -32021, -32022],
    404: [-32601],
    200: [-32603, 7],
  };
  for (const [status, codes] of Object.entries(statuses)) {
    for (const code of codes) {
      const error = { code, message: 'raised', data: [0.1] };
      const reply = await native.call('look', { reply: { error } });
      assert.deepEqual([reply.status, (await reply.answer()).error], [Number(status), error]);
    }
  }
});

test('a missing resource is translated, with its URI', async () => {
  const error = { code: -32002, message: 'gone' };
  const reply = await client.request('resources/read', { uri: 'a:b', reply: { error } });
  assert.equal(reply.status, 400);
  assert.deepEqual((await reply.answer()).error, {
    code: -32602,
    message: 'gone',
    data: { uri: 'a:b' },
  });
});

test('a notification is acknowledged and dropped, and a response is refused', async (t) => {
  proves(t, 'hosting:http:modern:notification-post-202', 'postern:direction');
  const call = client.call('look', { hold: 'uncancelled' }, { id: 5 });
  const held = await old.held('uncancelled');
  for (const method of ['notifications/cancelled', 'notifications/vendor']) {
    const reply = await client.notify(method, { requestId: 5 });
    assert.deepEqual([reply.status, await reply.text()], [202, '']);
  }
  assert.deepEqual(await (await client.respond(1, {})).failure(), [400, -32600]);
  held.replyText('whole');
  await (await call).result();
  assert.ok(!old.log.some(({ method }) => method === 'notifications/vendor'));
});

test('the server sends no request, and never the retired URL error', async (t) => {
  proves(t, 'postern:direction');
  const meta = envelope({ sampling: {} });
  const asking = client.call('look', { hold: 'asking' }, { meta });
  const { peer: child } = await old.held('asking');
  child.ask('ping');
  child.ask('sampling/createMessage', { messages: [], maxTokens: 1 });
  const messages = await (await asking).rest();
  assert.deepEqual(
    messages.map(({ result }) => result?.resultType),
    ['input_required'],
  );

  const error = { code: -32042, message: 'visit', data: { elicitations: [] } };
  for (const method of ['tools/call', 'prompts/list']) {
    const answer = await (
      await client.request(method, { name: 'look', reply: { error } })
    ).answer();
    assert.notEqual(answer.error?.code, -32042);
  }
});

test('a reply is JSON unless something goes ahead of the result', async (t) => {
  proves(t, 'postern:http:lazy-sse');
  assert.equal((await client.call('look')).isStream, false);
  const reply = client.call('look', { hold: 'lazy' }, { meta: { progressToken: 1 } });
  const held = await old.held('lazy');
  held.progress(1);
  held.replyText('done');
  const stream = await reply;
  const [progress, answer] = await stream.rest();
  assert.deepEqual([progress.params.progress, answer.result.content], [1, textResult('done').content]);
  assert.deepEqual(stream.events.map(Object.keys), Array(2).fill(['event', 'data']));
});

test('closing a reply cancels that call and no other, before or after it streams', async (t) => {
  proves(t, 'client-transport:http:cancel-closes-stream');
  const leaving = new AbortController();
  const waiting = client.call('look', { hold: 'waiting' }, { id: 1, signal: leaving.signal });
  const streaming = client.call(
    'look',
    { hold: 'streaming' },
    { id: 1, meta: { progressToken: 1 } },
  );
  const staying = client.call('look', { hold: 'staying' }, { id: 1 });
  const held = await Promise.all(
    ['waiting', 'streaming', 'staying'].map((label) => old.held(label)),
  );
  held[1].progress(1);
  (await streaming).close();
  leaving.abort();
  await assert.rejects(waiting);
  await Promise.all([held[0].cancelled(), held[1].cancelled()]);
  held[2].replyText('stayed');
  assert.deepEqual((await (await staying).result()).content, textResult('stayed').content);
});

test('only cacheable results carry hints, private and never negative', async (t) => {
  proves(t, 'postern:cache:hints');
  const hints = async (caller, method, result) => {
    const reply = { result: { tools: [], ...result } };
    const { ttlMs, cacheScope } = await caller.result(method, { uri: 'a:b', reply });
    return [ttlMs, cacheScope];
  };
  const lists = ['tools', 'prompts', 'resources', 'resources/templates'].map(
    (kind) => `${kind}/list`,
  );
  for (const method of [...lists, 'resources/read']) {
    assert.deepEqual(await hints(client, method, {}), [0, 'private']);
    assert.deepEqual(await hints(native, method, { ttlMs: 500, cacheScope: 'public' }), [
      500,
      'private',
    ]);
    assert.deepEqual(await hints(native, method, { ttlMs: -1, nextCursor: 'c' }), [0, 'private']);
  }
  const none = [undefined, undefined];
  assert.deepEqual(await hints(native, 'completion/complete', {}), none);
  const interim = {
    resultType: 'input_required',
    requestState: 's',
    ttlMs: 5,
    cacheScope: 'public',
  };
  assert.deepEqual(await hints(native, 'resources/read', interim), none);
});

test('listening starts by acknowledging the part of the filter that is served', async (t) => {
  proves(t, 'subscriptions:listen:client:honored-surfacing');
  const served = { toolsListChanged: true, resourceSubscriptions: ['a:1'] };
  const filter = { ...served, promptsListChanged: true, resourcesListChanged: false };
  for (const [listener, notifications] of [
    [client, served],
    [native, {}],
  ]) {
    const { stream, acknowledgement } = await listen('first', filter, listener);
    assert.deepEqual(acknowledgement, {
      jsonrpc: '2.0',
      method: 'notifications/subscriptions/acknowledged',
      params: { notifications, _meta: { [TAG]: 'first' } },
    });
    stream.close();
  }
});

test('a malformed filter, or a client that takes no stream, cannot listen', async () => {
  for (const notifications of [
    undefined,
    [],
    { toolsListChanged: 1 },
    { resourceSubscriptions: [1] },
  ]) {
    const reply = await client.request('subscriptions/listen', { notifications });
    assert.deepEqual(await reply.failure(), [400, -32602]);
  }
  const headers = { accept: 'application/json' };
  assert.equal(
    (await client.request('subscriptions/listen', { notifications: {} }, { headers })).status,
    406,
  );
});

test('a listen stream gets what it asked for, tagged, then a closing result', async (t) => {
  proves(t, 'postern:listen:filter', 'subscriptions:listen:client:concurrent-demux');
  proves(t, 'subscriptions:listen:client:graceful-close');
  const lists = await listen(1, { resourcesListChanged: true });
  const updates = await listen('two', { resourceSubscriptions: ['a:wanted'] });
  await (await client.call('look')).result();
  const { peer: child } = await old.seen(({ params }) => params?.uri === 'a:wanted');
  child.notify('message', { level: 'emergency', data: 'for no call' });
  child.notify('prompts/list_changed');
  child.notify('resources/updated', { uri: 'b:other' });
  child.notify('resources/updated', { uri: 'a:wanted', _meta: { 'vendor/key': 1 } });
  child.notify('resources/list_changed');
  const changed = await lists.stream.next();
  assert.equal(changed.method, 'notifications/resources/list_changed');
  assert.deepEqual(changed.params, { _meta: { [TAG]: 1 } });
  const { params } = await updates.stream.next();
  assert.deepEqual(params, { uri: 'a:wanted', _meta: { 'vendor/key': 1, [TAG]: 'two' } });

  await server.stop();
  for (const [id, { stream }] of [
    [1, lists],
    ['two', updates],
  ]) {
    const result = { resultType: 'complete', _meta: { [TAG]: id, ...STAMP } };
    assert.deepEqual(await stream.rest(), [{ jsonrpc: '2.0', id, result }]);
  }
});
