// postern as the client of an HTTP backend.
import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { createRemoteJWKSet, decodeJwt, jwtVerify } from 'jose';
import { makeCertificate, startHttpsHost } from '../support/servers/https-host.mjs';
import { requestTokens } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST, wrapped } from '../support/clients/mcp.mjs';
import { proves } from '../support/proves.mjs';
import { textResult, tool } from '../support/servers/scripted.mjs';
import { Conversation, echo, failure, Testbed, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const event = (id, message) => `id: ${id}\ndata: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;
const resumption = (id) => (seen) => seen.headers['last-event-id'] === id;

const testbed = new Testbed();
before(async () => {
  const headers = { 'X-Api-Key': 'k3y', 'X-Empty': '', 'x-forwarded-user': 'mallory' };
  const old = await testbed.add('old', '2025-06-18', 'http', { headers });
  const { GET } = old.handlers;
  old.handlers.GET = (call) => call.headers['last-event-id'] || GET(call);
  const modern = await testbed.add('new', PER_REQUEST, 'http', { headers });
  const marked = (name, type) => ({ type, 'x-mcp-header': name });
  const properties = { a: marked('Place', 'string'), b: marked('Count', 'integer'), c: marked('Gone', 'string') };
  modern.tools.push(tool('météo', { properties }));
  await testbed.add('own', HANDSHAKE, 'http', { headers: { 'X-Home': '/srv/${user}' } });
  await testbed.add('sse', '2024-11-05', 'sse');
  const eager = await testbed.add('eager', '2024-11-05', 'sse');
  eager.intercept = ({ method, url }, response) =>
    method === 'POST' &&
    url === '/mcp' &&
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('event: endpoint\ndata: /x\n\n');
  await testbed.add('typed', '2024-11-05', 'sse', { type: 'sse' });
  const plain = await testbed.add('plain', HANDSHAKE, 'http', { idleSeconds: 1 });
  plain.handlers.GET = plain.handlers.DELETE = (call) => call.response.writeHead(405).end();
  await testbed.add('moved', HANDSHAKE, 'http');
  await testbed.start({ users: TWO_USERS, config: { limits: { messageBytes: 100_000 } } });
});
afterEach(() => testbed.reset());
after(() => testbed.stop());

test('every request of a session has the configured headers, the session and the version', async (t) => {
  proves(t, 'client-transport:http:custom-headers', 'client-transport:http:session-stored');
  proves(t, 'client-transport:http:protocol-version-header', 'client-transport:http:accept-header-post');
  const backend = testbed.backends.old;
  await echo(await testbed.client('old'));
  await backend.take('DELETE');
  const methods = new Set(backend.log.map(({ method }) => method));
  for (const method of ['initialize', 'notifications/initialized', 'GET', 'tools/call']) assert.ok(methods.has(method));
  for (const { method, headers, peer } of backend.log) {
    assert.deepEqual([headers['x-api-key'], headers['x-empty']], ['k3y', '']);
    if (method === 'GET') assert.equal(headers.accept, 'text/event-stream');
    else if (method !== 'DELETE') assert.equal(headers.accept, 'application/json, text/event-stream');
    if (method === 'server/discover') continue;
    const agreed = method === 'initialize' ? [undefined, undefined] : [peer.session, '2025-06-18'];
    assert.deepEqual([headers['mcp-session-id'], headers['mcp-protocol-version']], agreed);
    assert.equal(headers['mcp-method'], undefined);
  }
});

test('a per-request upstream gets the headers that repeat the body', async (t) => {
  proves(t, 'postern:header:encoding', 'client-transport:http:custom-headers');
  const reply = (await testbed.client('new')).call('météo', { a: ' x\r\nEvil: 1', b: 42, c: null });
  const call = await testbed.backends.new.call('météo');
  call.reply(textResult('done'));
  await (await reply).result();
  const mirrored = Object.entries(call.headers).filter(([name]) => /^(mcp-|evil|x-api)/.test(name));
  assert.deepEqual(Object.fromEntries(mirrored), {
    'x-api-key': 'k3y',
    'mcp-protocol-version': PER_REQUEST,
    'mcp-method': 'tools/call',
    'mcp-name': wrapped('météo'),
    'mcp-param-place': wrapped(' x\r\nEvil: 1'),
    'mcp-param-count': '42',
  });
});

test("an upstream learns who calls from postern alone, and never the client's headers", async () => {
  const keys = createRemoteJWKSet(new URL('/jwks.json', testbed.server.url));
  const [{ id }] = await testbed.server.sql("SELECT id FROM users WHERE name = 'bob'");
  for (const name of ['old', 'new', 'own']) {
    const backend = testbed.backends[name];
    const client = await testbed.client(name, { user: 'bob' });
    const forged = { 'x-forwarded-user': 'alice', 'x-postern-assertion': 'x', cookie: 'a=b', 'x-other': '1' };
    await (await client.call('echo', {}, { headers: forged })).result();
    const { headers } = await backend.call('echo');
    assert.equal(headers['x-forwarded-user'], 'bob');
    assert.equal(headers['x-home'], name === 'own' ? '/srv/bob' : undefined);
    assert.deepEqual([headers.authorization, headers.cookie, headers['x-other']], [undefined, undefined, undefined]);
    assert.ok(!JSON.stringify(backend.log.map((seen) => [seen.raw, seen.headers])).includes(client.token));

    const assertion = headers['x-postern-assertion'];
    const audience = `postern-backend:${backend.entry.url}`;
    const { payload } = await jwtVerify(assertion, keys, { issuer: testbed.server.url, audience, typ: 'postern-assertion+jwt' });
    assert.deepEqual([payload.sub, payload.preferred_username, payload.exp - payload.iat], [id, 'bob', 60]);
    await assert.rejects(jwtVerify(assertion, keys, { typ: 'at+jwt' }));
    await assert.rejects(jwtVerify(assertion, keys, { audience: [backend.entry.url, testbed.url(name)] }));
    client.token = assertion;
    assert.equal((await client.call('echo')).status, 401);
  }
});

test('a machine client is named as such', async () => {
  const add = ['client', 'add', 'robot', '--service', 'new', '--scope', 'new:write', '--json'];
  const { client_id, client_secret } = JSON.parse(await testbed.server.admin(add));
  const grant = { grant_type: 'client_credentials', client_id, client_secret, scope: 'new:write' };
  const { access_token: token } = await requestTokens(testbed.server, grant);
  await echo(await testbed.client('new', { token }));
  const { headers } = await testbed.backends.new.call('echo');
  assert.equal(headers['x-forwarded-user'], `client:${client_id}`);
  const { sub, azp, preferred_username } = decodeJwt(headers['x-postern-assertion']);
  assert.deepEqual([sub, azp, preferred_username], [`client:${client_id}`, client_id, undefined]);
});

test('parallel calls are parallel POSTs', async (t) => {
  proves(t, 'client-transport:http:concurrent-streams');
  for (const name of ['old', 'new']) {
    const client = await testbed.client(name);
    const replies = [0, 1, 2].map((n) => client.call('work', { n }));
    const calls = await Promise.all(replies.map(() => testbed.backends[name].call()));
    for (const call of calls.reverse()) call.reply(textResult(`${call.params.arguments.n}`));
    for (const [n, reply] of replies.entries()) assert.deepEqual(await (await reply).result(), textResult(`${n}`));
  }
});

test('a 405 to GET or DELETE is no failure, and nothing follows DELETE', async (t) => {
  proves(t, 'client-transport:http:sse-405-tolerated', 'client-transport:http:no-reconnect-after-close');
  const backend = testbed.backends.plain;
  const client = await testbed.client('plain');
  const sessions = [];
  for (let i = 0; i < 2; i++) {
    await echo(client);
    const { peer } = await backend.call('echo');
    await backend.take((seen) => seen.peer === peer && seen.method === 'DELETE');
    sessions.push(peer);
  }
  const methods = backend.log.filter(({ peer }) => peer === sessions[0]).map(({ method }) => method);
  assert.equal(methods.filter((method) => method === 'GET').length, 1);
  assert.equal(methods.at(-1), 'DELETE');
  assert.doesNotMatch(testbed.server.stderr, /plain: .*failed/);
});

test('a broken stream is resumed after its retry, and an answered one is not', async (t) => {
  proves(t, 'client-transport:http:reconnect-post-priming', 'client-transport:http:no-reconnect-after-response');
  const backend = testbed.backends.old;
  const client = await testbed.client('old');
  const first = client.call('work');
  const answered = await backend.call();
  answered.stream(`retry: 1\n${event('a1', { id: answered.id, result: textResult('first') })}`);
  answered.response.end();
  await (await first).result();

  const reply = client.call('work', {}, { meta: { progressToken: 'p' } });
  const call = await backend.call();
  call.stream('id: b1\nretry: 300\ndata:\n\n');
  const broken = Date.now();
  call.response.end();
  const second = await backend.take(resumption('b1'));
  assert.ok(Date.now() - broken >= 290);
  const params = { progressToken: call.meta.progressToken, progress: 1 };
  second.stream(`${event('b2', { method: 'notifications/progress', params })}id: b3\ndata: {"cut`);
  assert.equal((await (await reply).next()).params.progress, 1);
  second.response.destroy();
  (await backend.take(resumption('b2'))).stream(event('b3', { id: call.id, result: textResult('whole') }));
  assert.deepEqual(await (await reply).result(), textResult('whole'));
  assert.ok(!backend.log.some(resumption('a1')));
});

test('the standing streams of both eras are opened again when they break', async () => {
  for (const [name, method] of [['own', 'GET'], ['new', 'subscriptions/listen']]) {
    const backend = testbed.backends[name];
    const client = await testbed.client(name);
    const stream = await testbed.follow(client);
    await echo(client);
    const { peer } = await backend.call('echo');
    const standing = peer.listen ?? (await backend.take((seen) => seen.peer === peer && seen.method === method));
    backend.reset();
    standing.response.destroy();
    await backend.take((seen) => seen.peer === peer && seen.method === method);
    backend.announce(peer, 'prompts/list_changed');
    assert.equal((await stream.next()).method, 'notifications/prompts/list_changed');
  }
});

test('a forgotten session is replaced, and each refused call is sent once more', async (t) => {
  proves(t, 'client-transport:http:session-404-reinitialize');
  const backend = testbed.backends.old;
  const client = await testbed.client('old');
  await echo(client);
  (await backend.call('echo')).peer.forgotten = true;
  backend.reset();
  await Promise.all(['a', 'b', 'c'].map((text) => echo(client, text)));
  const count = (wanted) => backend.log.filter(({ method }) => method === wanted).length;
  assert.deepEqual([count('initialize'), count('tools/call')], [1, 3]);

  const reply = client.call('work');
  const error = { code: -32000, message: 'Bad Request: No valid session ID provided' };
  for (let i = 0; i < 2; i++) (await backend.call()).finish({ id: null, error }, 400);
  assert.match(await failure(reply), /forgets each session/);
  await echo(client);
});

test('a reply that is no answer fails its own call, which is not sent again', async (t) => {
  proves(t, 'protocol:error:connection-closed');
  for (const name of ['old', 'new']) {
    const client = await testbed.client(name);
    for (const [misbehave, why] of [
      [({ response }) => response.writeHead(500).end('<h1>Oops</h1>'), /HTTP 500$/],
      [({ response }) => response.writeHead(401, { 'www-authenticate': 'Bearer' }).end(), /HTTP 401/],
      [({ response }) => response.writeHead(202).end(), /without an answer/],
      [({ response }) => response.destroy(), /connection failed/],
      [(call) => call.finish({ id: call.id + 1000, result: {} }), /without an answer/],
      [(call) => call.reply(textResult('x'.repeat(200_000))), /messageBytes/],
      [(call) => call.send({ id: call.id, result: textResult('x'.repeat(200_000)) }), /messageBytes/],
    ]) {
      const reply = client.call('work');
      misbehave(await testbed.backends[name].call());
      assert.equal((await reply).status, 200);
      assert.match(await failure(reply), why);
    }
    assert.equal(testbed.backends[name].log.filter(({ method }) => method === 'tools/call').length, 7);
    await echo(client);
  }
});

test('a redirect is followed within its origin, and not out of it', async () => {
  const backend = testbed.backends.moved;
  const client = await testbed.client('moved');
  const redirect = (location) => (request, response) =>
    request.url === '/mcp' && response.writeHead(307, { location }).end('Moved');
  backend.intercept = redirect('/mcp/');
  await echo(client);
  backend.intercept = redirect(`${testbed.backends.old.origin}/mcp`);
  assert.match(await failure(client.call('echo')), /HTTP 307: a redirect/);
  assert.deepEqual(testbed.backends.old.log, []);
  backend.intercept = redirect('/mcp');
  assert.match(await failure(client.call('echo')), /HTTP 307: a redirect/);
  backend.intercept = undefined;
});

for (const [name, how] of [
  ['sse', 'found by probing'],
  ['eager', 'though it opens its stream for a POST too'],
  ['typed', 'named as such'],
]) {
  test(`an upstream with only HTTP+SSE works, ${how}`, async (t) => {
    proves(t, 'flow:compat:streamable-then-sse-fallback');
    const backend = testbed.backends[name];
    for (const version of [HANDSHAKE, PER_REQUEST]) {
      const client = await testbed.client(name, { version, capabilities: { elicitation: {} } });
      const conversation = new Conversation(client);
      const call = await backend.call();
      const asked = call.ask('elicitation/create', { message: 'Sure?', requestedSchema: {} });
      await conversation.question();
      await conversation.answer({ action: 'decline' });
      call.reply(textResult((await asked).result.action));
      assert.equal(await conversation.text(), 'decline');

      const lost = client.call('work');
      (await backend.call()).peer.response.end();
      assert.match(await failure(lost), /closed its event stream/);
      await echo(client);
    }
  });
}

test('an upstream that is down, is not trusted or points elsewhere fails clearly', async (t) => {
  const own = testbedFor(t);
  const down = await own.add('down', HANDSHAKE, 'http');
  down.intercept = (request) => request.socket.destroy();
  const other = await own.add('other', HANDSHAKE, 'http');
  const sly = await own.add('sly', '2024-11-05', 'sse', { type: 'sse' });
  sly.endpoint = `${other.origin}/stolen`;
  other.intercept = (request) => assert.equal(request.url, '/mcp');
  const impostor = await startHttpsHost(await makeCertificate());
  t.after(() => impostor.stop());
  own.services.impostor = { url: `${impostor.url}/mcp` };
  await own.start();
  const wary = await own.client('impostor', { version: PER_REQUEST });
  assert.match(await failure(wary.call('echo')), /certificate/);
  const client = await own.client('down', { version: PER_REQUEST });
  assert.match(await failure(client.call('echo')), /"down".*connection failed/);
  down.intercept = undefined;
  await echo(client);
  const deceived = await own.client('sly', { version: PER_REQUEST });
  assert.match(await failure(deceived.call('echo')), /outside its own origin/);
});
