// What passes between a client and a backend, in every pairing of eras and transports.
import assert from 'node:assert/strict';
import { after, afterEach, before, describe, test } from 'node:test';
import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { proves } from '../support/proves.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { Conversation, KINDS, PAIRINGS, Testbed, TWO_USERS, wantLogs } from '../support/testbed.mjs';

const LEVELS = ['debug', 'info', 'notice', 'warning', 'error', 'critical', 'alert', 'emergency'];
const FORM = { message: 'Who?', requestedSchema: { type: 'object', properties: {} } };

const testbed = new Testbed();
before(async () => {
  for (const [name, kind] of Object.entries(KINDS)) await testbed.add(name, ...kind);
  await testbed.start({ users: TWO_USERS });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

const echo = async (client, text) =>
  (await (await client.call('echo', { text })).result()).content[0].text;

/** Starts a call and waits until the backend has it: { call, reply, cancel }. */
async function begin(backend, client, { meta, id = 'open' } = {}) {
  const controller = new AbortController();
  const params = { name: 'work', arguments: {}, _meta: meta };
  const reply = client.request('tools/call', params, { id, signal: controller.signal });
  reply.catch(() => {});
  const cancel = () =>
    client.version === PER_REQUEST
      ? controller.abort()
      : client.notify('notifications/cancelled', { requestId: id });
  return { call: await backend.call(), reply, cancel };
}

for (const [service, version] of PAIRINGS) {
  describe(`a ${version} client of a ${service} backend`, () => {
    let backend;
    let client;
    before(async () => {
      backend = testbed.backends[service];
      client = await testbed.client(service, { version });
    });

    test('arguments and results arrive byte for byte', async () => {
      const big = 'é0123456'.repeat(1_200_000);
      const value = `{"a":0.1, "b":1e2,"c":18446744073709551616,"d":"\\u0000","e":"\\ud800","f":-0.0,"big":"${big}"}`;
      const envelope = { [reserved('protocolVersion')]: version, [reserved('clientCapabilities')]: {} };
      const meta = version === PER_REQUEST ? `,"_meta":${JSON.stringify(envelope)}` : '';
      const headers = version === PER_REQUEST ? { 'mcp-method': 'tools/call', 'mcp-name': 'work' } : {};
      const params = `{"name":"work","arguments":${value}${meta}}`;
      const reply = client.post(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`, { headers });
      const call = await backend.call();
      assert.ok(call.raw.includes(`"arguments":${value}`));
      call.finish(`{"result":{"content":[],"structuredContent":${value}},"jsonrpc":"2.0","id":${call.id}}`);
      assert.ok((await (await reply).text()).includes(`"structuredContent":${value}`));
    });

    test('_meta passes both ways, and the envelope is that of the backend', async (t) => {
      proves(t, 'meta:request-to-handler', 'meta:result-to-client');
      const { call, reply } = await begin(backend, client, { meta: { 'example.com/trace': [1] } });
      assert.deepEqual(call.meta['example.com/trace'], [1]);
      const stated = call.meta[reserved('protocolVersion')];
      assert.equal(stated, backend.version === PER_REQUEST ? PER_REQUEST : undefined);
      call.reply({ content: [], _meta: { 'example.com/cost': 2 } });
      assert.equal((await (await reply).result())._meta['example.com/cost'], 2);
    });

    test("a backend's errors keep their code, message and data", async (t) => {
      proves(t, 'protocol:error:method-not-found', 'protocol:error:invalid-params');
      proves(t, 'protocol:error:internal-error');
      for (const code of [-32601, -32602, -32603, 7]) {
        const reply = client.request('example/unknown', { x: 1 });
        const call = await backend.take('example/unknown');
        assert.equal(call.params.x, 1);
        call.fail(code, 'because', { why: [code] });
        const { error } = await (await reply).answer();
        assert.deepEqual(error, { code, message: 'because', data: { why: [code] } });
      }
    });

    test('equal ids and progress tokens are told apart', async (t) => {
      proves(t, 'protocol:request-id:unique', 'protocol:progress:token-unique');
      proves(t, 'protocol:progress:token-injected', 'protocol:progress:callback');
      const options = { id: 1, meta: { progressToken: 'same' } };
      const open = [await begin(backend, client, options), await begin(backend, client, options)];
      const [first, second] = open.map(({ call }) => call);
      assert.ok(Number.isInteger(first.id) && first.id !== second.id);
      assert.notEqual(first.meta.progressToken, second.meta.progressToken);
      const steps = (n) => [1, 2].map((progress) => ({ progress, total: 2, message: `call ${n}` }));
      for (const [n, { call }] of [...open.entries()].reverse()) {
        const { progressToken } = call.meta;
        for (const step of steps(n)) call.notify('progress', { progressToken, ...step });
        call.reply(textResult(`answer ${n}`));
      }
      for (const [n, { reply }] of open.entries()) {
        const messages = await (await reply).rest();
        assert.equal(messages.pop().result.content[0].text, `answer ${n}`);
        const expected = steps(n).map((step) => ({ progressToken: 'same', ...step }));
        assert.deepEqual(messages.map(({ params }) => params), expected);
      }
    });

    test('progress only rises, and stops with the answer', async (t) => {
      proves(t, 'protocol:progress:monotonic', 'protocol:progress:stops-after-completion');
      const meta = { progressToken: 7 };
      const { call, reply } = await begin(backend, client, { meta });
      const { progressToken } = call.meta;
      for (const progress of [0, 0.5, 0.5, 0.25, 3]) call.notify('progress', { progressToken, progress });
      call.reply(textResult('done'));
      const messages = await (await reply).rest();
      assert.deepEqual(messages.slice(0, -1).map(({ params }) => params.progress), [0, 0.5, 3]);

      const later = await begin(backend, client, { meta });
      later.call.notify('progress', { progressToken, progress: 4 });
      later.call.reply(textResult('done'));
      assert.equal((await (await later.reply).rest()).length, 1);
    });

    test('a cancellation reaches its call and no other', async (t) => {
      proves(t, 'protocol:cancel:abort-signal', 'protocol:cancel:abort-scoped');
      proves(t, 'protocol:cancel:handler-abort-propagates', 'protocol:cancel:server-survives');
      proves(t, 'protocol:cancel:late-response-ignored', 'protocol:cancel:sender-targeting');
      proves(t, 'protocol:cancel:in-flight');
      if (service === 'per-request-stdio') proves(t, 'protocol:cancel:stream-frame');
      const doomed = await begin(backend, client, { id: 'doomed' });
      const spared = await begin(backend, client, { id: 'spared' });
      await doomed.cancel();
      await doomed.call.cancelled();
      doomed.call.reply(textResult('too late'));
      spared.call.reply(textResult('spared'));
      assert.equal((await (await spared.reply).result()).content[0].text, 'spared');
      if (version === HANDSHAKE) assert.equal((await (await doomed.reply).answer()).error.code, -32800);

      await spared.cancel();
      assert.equal(await echo(client, 'after'), 'after');
      const cancels = backend.log.filter(({ method }) => method === 'notifications/cancelled');
      const expected = service === 'per-request-http' ? [] : [doomed.call.id];
      assert.deepEqual(cancels.map(({ params }) => params.requestId), expected);
    });

    test('notifications get no reply, and cancelling nothing does nothing', async (t) => {
      proves(t, 'protocol:notifications:no-response', 'protocol:cancel:unknown-id-ignored');
      const { call, reply } = await begin(backend, client);
      const notice = await client.notify('notifications/cancelled', { requestId: call.id });
      assert.deepEqual([notice.status, await notice.text()], [202, '']);
      call.notify('cancelled', { requestId: 'never asked' });
      call.reply(textResult('whole'));
      assert.deepEqual((await (await reply).rest()).map(({ id }) => id), ['open']);
      assert.equal(await echo(client, 'after'), 'after');
      assert.ok(backend.log.every(({ method }) => method && method !== 'notifications/cancelled'));
    });

    test('logs arrive whole, from the level that the client chose', async (t) => {
      proves(t, 'logging:message:all-levels', 'logging:message:fields', 'logging:capability:declared');
      if (version === HANDSHAKE) proves(t, 'logging:set-level', 'logging:message:filtered');
      else proves(t, 'logging:per-request:threshold');
      const { capabilities } = client.server ?? (await client.result('server/discover'));
      assert.deepEqual(capabilities.logging, {});
      for (const from of ['debug', 'error']) {
        const { call, reply } = await begin(backend, client, { meta: await wantLogs(client, from) });
        if (backend.version === PER_REQUEST) assert.equal(call.meta[reserved('logLevel')], from);
        const logs = LEVELS.map((level) => ({ level, logger: 'db', data: { rows: [level] } }));
        for (const log of logs) call.notify('message', log);
        call.reply(textResult('done'));
        const heard = (await (await reply).rest()).slice(0, -1).map(({ params }) => params);
        assert.deepEqual(heard, logs.slice(LEVELS.indexOf(from)));
      }
    });

    test('a level that does not exist is refused', async (t) => {
      const reply = await (version === HANDSHAKE
        ? client.request('logging/setLevel', { level: 'loud' })
        : client.call('echo', {}, { meta: { [reserved('logLevel')]: 'loud' } }));
      proves(t, version === HANDSHAKE ? 'logging:set-level:invalid-level' : 'logging:per-request:invalid-level');
      assert.equal((await reply.answer()).error.code, -32602);
    });

    test('changes reach a subscriber, and only those that it asked for', async () => {
      const stream = await testbed.follow(client, 'file:///watched');
      const { call, reply } = await begin(backend, client);
      const subscribed =
        backend.version === PER_REQUEST
          ? call.peer.listen.params.notifications.resourceSubscriptions
          : [(await backend.take('resources/subscribe')).params.uri];
      assert.deepEqual(subscribed, ['file:///watched']);
      for (const uri of ['file:///watched-not', 'file:///watched', 'file:///watched/part']) {
        backend.announce(call.peer, 'resources/updated', { uri });
      }
      for (let i = 0; i < 20; i++) backend.announce(call.peer, 'prompts/list_changed');
      assert.equal((await stream.next()).params.uri, 'file:///watched');
      const update = await stream.next();
      assert.equal(update.params.uri, 'file:///watched/part');
      if (version === HANDSHAKE) assert.equal(update.params._meta, undefined);
      assert.equal((await stream.next()).method, 'notifications/prompts/list_changed');
      call.reply(textResult('done'));
      assert.equal((await (await reply).rest()).length, 1);

      if (version === HANDSHAKE) await client.result('resources/unsubscribe', { uri: 'file:///watched' });
      stream.close();
      await backend.take(
        ({ method, params }) =>
          method === 'resources/unsubscribe' ||
          (method === 'subscriptions/listen' && !params.notifications.resourceSubscriptions),
      );
    });
  });
}

for (const service of Object.keys(KINDS)) {
  test(`a per-request call with no log level gets no logs from ${service}`, async (t) => {
    proves(t, 'logging:per-request:opt-in');
    const backend = testbed.backends[service];
    const client = await testbed.client(service, { version: PER_REQUEST });
    const stream = await testbed.follow(client);
    const { call, reply } = await begin(backend, client);
    assert.equal(call.meta?.[reserved('logLevel')], undefined);
    call.notify('message', { level: 'emergency', data: 'unwanted' });
    call.reply(textResult('done'));
    assert.equal((await (await reply).rest()).length, 1);
    backend.announce(call.peer, 'resources/list_changed');
    assert.equal((await stream.next()).method, 'notifications/resources/list_changed');
  });
}

test('a log outside any call goes to each session at its own level', async () => {
  const service = 'handshake-stdio';
  const [loud, quiet] = [await testbed.client(service), await testbed.client(service)];
  const streams = [await testbed.follow(loud), await testbed.follow(quiet)];
  await wantLogs(quiet, 'error');
  await echo(loud, 'start');
  const { peer } = await testbed.backends[service].call('echo');
  peer.notify('message', { level: 'info', data: 'detail' });
  peer.notify('message', { level: 'error', data: 'trouble' });
  assert.equal((await streams[0].next()).params.data, 'detail');
  assert.equal((await streams[1].next()).params.data, 'trouble');
});

test('unknown notifications pass within the handshake era, and a request in disguise does not', async () => {
  const backend = testbed.backends['handshake-stdio'];
  const client = await testbed.client('handshake-stdio');
  const { call, reply } = await begin(backend, client);
  await client.notify('tools/call', { name: 'disguised' });
  await client.notify('notifications/example/up', { n: 1 });
  assert.deepEqual((await backend.take('notifications/example/up')).params, { n: 1 });
  assert.ok(!backend.log.some(({ raw }) => raw.includes('disguised')));
  call.notify('example/down', { n: 2 });
  call.reply(textResult('done'));
  assert.deepEqual((await (await reply).rest())[0].params, { n: 2 });
});

test('capabilities that cannot cross eras are not declared to the backend', async () => {
  const capabilities = { sampling: {}, roots: {}, extensions: { 'example.com/x': {} } };
  for (const version of [HANDSHAKE, PER_REQUEST]) {
    const client = await testbed.client('per-request-stdio', { version, capabilities });
    await echo(client, 'x');
    const { meta } = await testbed.backends['per-request-stdio'].call('echo');
    const { extensions } = capabilities;
    const expected = { sampling: {}, ...(version === PER_REQUEST && { extensions }) };
    assert.deepEqual(meta[reserved('clientCapabilities')], expected);
  }
});

const browsers = Object.keys(TWO_USERS).map((user) => new Browser({ user }));

for (const service of Object.keys(KINDS)) {
  test(`two users with two clients each and equal ids never cross on ${service}`, async () => {
    const backend = testbed.backends[service];
    const parties = [];
    for (const browser of browsers) {
      for (const version of [HANDSHAKE, PER_REQUEST]) {
        const options = { browser, resource: testbed.url(service), scope: `${service}:write` };
        const token = (await obtainTokens(testbed.server, options)).access_token;
        const client = await testbed.client(service, { token, version, capabilities: { elicitation: {} } });
        const _meta = { progressToken: 1, ...(await wantLogs(client, 'info')) };
        parties.push({ client, _meta, token, who: `${browser.user} ${version}` });
      }
    }
    const conversations = parties.map(
      ({ client, _meta, who }) =>
        new Conversation(client, 'tools/call', { name: 'work', arguments: { who }, _meta }, { id: 1 }),
    );
    const calls = await Promise.all(parties.map(() => backend.call()));
    const played = calls.map(async (call) => {
      const { who } = call.params.arguments;
      assert.equal(call.peer.env?.POSTERN_USER ?? call.headers['x-forwarded-user'], who.split(' ')[0]);
      call.notify('progress', { progressToken: call.meta.progressToken, progress: 1, message: who });
      call.notify('message', { level: 'info', data: who });
      const { result } = await call.ask('elicitation/create', { ...FORM, message: who });
      call.reply(textResult(`${who} answered ${result.content.name}`));
    });
    const checked = parties.map(async ({ who }, index) => {
      const conversation = conversations[index];
      assert.equal((await conversation.question()).params.message, who);
      await conversation.answer({ action: 'accept', content: { name: who } });
      assert.equal(await conversation.text(), `${who} answered ${who}`);
      const heard = conversation.heard.map(({ params }) => params.message ?? params.data);
      assert.deepEqual(heard, [who, who]);
    });
    await Promise.all([...played, ...checked]);

    const received = JSON.stringify(backend.log.map(({ raw, headers, peer }) => [raw, headers, peer.env]));
    for (const { token } of parties) assert.ok(!received.includes(token));
  });
}
