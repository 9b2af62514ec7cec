// One replica whose database stalls, goes away or is changed by others, and one that drains.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { globalAgent, request } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { obtainTokens, registerClient } from '../support/clients/login.mjs';
import { ERAS, HANDSHAKE, McpClient, PER_REQUEST, send } from '../support/clients/mcp.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { Postern, scratch } from '../support/postern.mjs';
import { childrenOf, eventually } from '../support/process.mjs';
import { psql, startCluster } from '../support/servers/postgres.mjs';
import { TcpProxy } from '../support/servers/tcp-proxy.mjs';
import { Conversation, echo, failure, Testbed, TWO_USERS } from '../support/testbed.mjs';

const cluster = await startCluster();

/** `sql` goes past the proxy. */
async function start(t, config = {}) {
  const proxy = await new TcpProxy().start(cluster.port);
  const direct = await cluster.createDatabase();
  const database = direct.replace(`:${cluster.port}`, `:${proxy.port}`);
  assert.notEqual(database, direct);
  const testbed = new Testbed();
  t.after(() => proxy.mend());
  const backend = await testbed.add('s', HANDSHAKE, 'stdio');
  config = { drainSeconds: 0, ...config, mcpServers: testbed.services };
  const server = (testbed.server = await startWithFaults(t, { config, database, users: TWO_USERS }));
  t.after(() => backend.stop());
  return { testbed, backend, server, proxy, config, sql: (statement) => psql(direct, statement) };
}

const statusOf = async (server, path) => (await send(server.url + path, { method: 'GET' })).status;
const health = (server, status) => eventually(async () => (await statusOf(server, '/healthz')) === status);

/** A made-up cookie would be turned away with no look at the database. */
async function signedInGet(server) {
  const { cookieHeader } = await signIn(server, 'alice');
  return { method: 'GET', headers: { cookie: cookieHeader } };
}

for (const fault of ['stall', 'cut']) {
  test(`after a ${fault} of the database new requests get 503, and open work goes on`, async (t) => {
    const { testbed, backend, server, proxy, sql } = await start(t);
    const [alice, bob] = [await testbed.client('s'), await testbed.client('s', { user: 'bob' })];
    const [stream, bobsStream] = [await testbed.follow(alice), await testbed.follow(bob)];
    const [first, firstCall] = [new Conversation(alice), await backend.call()];
    const [second, secondCall] = [new Conversation(alice), await backend.call()];
    const children = childrenOf(server.pid);
    const page = await signedInGet(server);

    proxy[fault]();
    let isRefused = false;
    const refusal = alice.call('echo').finally(() => (isRefused = true));
    send(`${server.url}/account`, page).catch(() => {});
    firstCall.replyText('during');
    assert.equal(await first.text(), 'during');
    assert.equal(await statusOf(server, '/.well-known/oauth-authorization-server'), 200);
    assert.equal((await new McpClient(testbed.url('s')).initialize()).status, 401);
    if (fault === 'stall') assert.ok(!isRefused, 'the loop answered those while this request waited');
    assert.equal((await refusal).status, 503);
    assert.ok((await refusal).headers['retry-after']);
    await health(server, 503);
    const form = { 'content-type': 'application/x-www-form-urlencoded' };
    const body = 'grant_type=refresh_token&refresh_token=x&client_id=x';
    if (fault === 'cut') assert.equal((await send(`${server.url}/token`, { headers: form, body })).status, 503);
    await sql(`UPDATE users SET disabled = 1 WHERE name = 'bob'`);

    proxy.mend();
    await health(server, 200);
    assert.deepEqual(await bobsStream.rest(), []);
    await echo(alice);
    secondCall.replyText('after');
    assert.equal(await second.text(), 'after');
    secondCall.peer.notify('tools/list_changed');
    assert.equal((await stream.next()).method, 'notifications/tools/list_changed');
    assert.ok(childrenOf(server.pid).every((pid) => children.includes(pid)));
  });
}

test('pages and OAuth requests do not pile up behind a database that has stalled', async (t) => {
  const { server, proxy } = await start(t);
  const page = await signedInGet(server);
  proxy.stall();
  await health(server, 503);
  const form = { 'content-type': 'application/x-www-form-urlencoded' };
  const refresh = { headers: form, body: 'grant_type=refresh_token&refresh_token=x&client_id=x' };
  const refused = { '/account': 0, '/token': 0 };
  const ask = async (path, options) => {
    const reply = await send(server.url + path, options);
    if ((await reply.text()).includes('the database does not answer') && reply.status === 503) refused[path]++;
  };
  const asked = Array.from({ length: 60 }, () => [ask('/account', page), ask('/token', refresh)]).flat();
  await eventually(() => Object.values(refused).every((count) => count >= 30));
  proxy.mend();
  await Promise.all(asked);
  await health(server, 200);
  assert.equal((await send(`${server.url}/token`, refresh)).status, 401);
});

test('a call that waits for the tools a second time does not keep a scope that is withdrawn meanwhile', async (t) => {
  const { testbed, backend, proxy, sql } = await start(t);
  const alice = await testbed.client('s');
  const stream = await testbed.follow(alice);
  const first = alice.call('work');
  const call = await backend.call();
  call.replyText('done');
  await (await first).result();
  const changeTools = async () => {
    call.peer.notify('tools/list_changed');
    assert.equal((await stream.next()).method, 'notifications/tools/list_changed');
  };
  const listings = [];
  backend.handlers['tools/list'] = (listing) => void listings.push(listing);
  backend.handlers['tools/call'] = (late) => late.replyText('ran');
  await changeTools();
  const reply = alice.call('work');
  await eventually(() => listings[0]);

  // The tools change again while the call's second check waits for the database.
  proxy.stall();
  listings[0].reply({ tools: backend.tools });
  await changeTools();
  proxy.mend();
  await eventually(() => listings[1]);
  await sql(`UPDATE token_record SET scope = 's:read'`);
  // The call should end before this, since the check after the listing has only the earlier rows.
  const listed = setTimeout(() => listings[1].reply({ tools: backend.tools }), 10_000);
  t.after(() => clearTimeout(listed));
  assert.match((await (await reply).answer()).error?.message ?? 'it ran', /no longer allows/);
});

test('a reload whose report to the database is slow does not start a second one', async (t) => {
  const { testbed, server, config } = await start(t);
  await eventually(async () => /replicas: 1$/m.test(await server.admin(['status'])));
  const release = await holdWriteLock(t, server);
  const reloaded = server.reload({ ...config, mcpServers: { ...config.mcpServers, notes: { builtin: 'notes' } } });
  await eventually(async () => (await statusOf(server, '/notes/mcp')) === 401);
  server.advanceClock(11);
  await health(server, 200);
  await release();
  await reloaded;
  await echo(await testbed.client('s'));
});

test('an outage that outlasts a minute ends open calls', async (t) => {
  const { testbed, backend, server, proxy } = await start(t);
  const reply = (await testbed.client('s', { version: PER_REQUEST })).call('work');
  await backend.call();
  proxy.cut();
  await health(server, 503);
  server.advanceClock(61);
  assert.match(await failure(reply), /database does not answer/);
});

test('a stream ends with its token during an outage, and a call goes on', async (t) => {
  const { testbed, backend, server, proxy, sql } = await start(t);
  const client = await testbed.client('s', { version: PER_REQUEST });
  await sql(`UPDATE tokens SET expires_at = now() + '30 s'`);
  const [stream, reply] = [await testbed.follow(client, 'file:///watched'), client.call('work')];
  const call = await backend.call();
  proxy.cut();
  await health(server, 503);
  server.advanceClock(31);
  assert.match((await stream.answer()).error.message, /has expired/);
  call.replyText('late');
  assert.equal((await (await reply).result()).content[0].text, 'late');
});

test('the audit row of a call is kept although the connection drops while it is written', async (t) => {
  const { testbed, server, sql } = await start(t);
  const client = await testbed.client('s');
  // A sequence is not rolled back, so only the first attempt ends its own connection.
  await sql(`CREATE SEQUENCE attempts;
    CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF nextval('attempts') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); END IF;
      RETURN new;
    END $$;
    CREATE TRIGGER hang_up BEFORE INSERT ON audit_record FOR EACH ROW EXECUTE FUNCTION hang_up()`);
  await echo(client);
  await server.waitFor('stderr', /the connection to PostgreSQL was lost/);
  await server.stop();
  assert.deepEqual(await sql("SELECT event FROM audit WHERE event LIKE 'tool%'"), [{ event: 'tool.called' }]);
});

test('a revocation holds from the next request, also for one whose body is slow', async (t) => {
  const { testbed, server, sql } = await start(t);
  for (const version of ERAS) {
    const client = await testbed.client('s', { version });
    for (const disabled of [1, 0, 1, 0]) {
      await sql(`UPDATE users SET disabled = ${disabled} WHERE name = 'alice'`);
      assert.equal((await client.call('echo')).status, disabled ? 401 : 200);
    }
  }
  const authorization = `Bearer ${await server.token('bob', 's')}`;
  const headers = { authorization, 'content-type': 'application/json', expect: '100-continue' };
  const slow = request(testbed.url('s'), { method: 'POST', headers });
  await once(slow, 'continue');
  await sql(`DELETE FROM tokens WHERE "user" = 'bob'`);
  const [reply] = await once(slow.end('{"jsonrpc":"2.0","id":1,"method":"ping"}'), 'response');
  assert.equal(reply.resume().statusCode, 401);
});

/** The status of a request whose user is disabled, and whose body comes, while the gate waits for a row. */
async function statusOfLateBody(t) {
  const { testbed, server, sql } = await start(t);
  const client = await registerClient(server, { redirect_uris: ['https://app.example/back'] });
  const { access_token: token } = await obtainTokens(server, { client });
  const body = '{"jsonrpc":"2.0","id":1,"method":"ping"}';
  const headers = {
    authorization: `Bearer ${token}`,
    'content-type': 'application/json',
    'content-length': body.length,
    origin: 'https://app.example',
  };
  const ping = async () => assert.equal((await send(testbed.url('s'), { headers, body })).status, 200);
  await ping();
  await eventually(async () => (await sql('SELECT id FROM grant_record WHERE last_used_at > 0')).length);
  await ping();

  // The token's row is now cached, and the look-up of the origin waits for this lock.
  const shell = server.shell();
  t.after(() => shell.stdin.end());
  shell.stdin.write("BEGIN; LOCK client_record; SELECT 'held';\n");
  await once(shell.stdout, 'data');
  const slow = request(testbed.url('s'), { method: 'POST', headers });
  const replied = once(slow, 'response');
  slow.flushHeaders();
  const waiting = "SELECT pid FROM pg_locks WHERE relation = 'client_record'::regclass AND NOT granted";
  await eventually(async () => (await sql(waiting)).length);
  await sql(`UPDATE user_record SET disabled = 1 WHERE name = 'alice'`);
  await once(slow.end(body), 'finish');
  assert.equal(await statusOf(server, '/.well-known/oauth-authorization-server'), 200);
  shell.stdin.write('ROLLBACK;\n');
  const [reply] = await replied;
  return reply.resume().statusCode;
}

test('a small body that comes while the gate waits for a row does not outlast a revocation', async (t) => {
  // On a slow machine the gate may give up first, with a 503 that proves nothing.
  let status = 503;
  for (let tries = 0; status === 503 && tries < 5; tries++) status = await statusOfLateBody(t);
  assert.equal(status, 401);
});

test('calls are answered while the epoch keeps moving and unknown tokens pour in', async (t) => {
  const { testbed, sql } = await start(t);
  const [known, fresh] = [await testbed.client('s'), await testbed.server.token('bob', 's')];
  let isOver = false;
  const repeat = async (step) => {
    while (!isOver) await step();
  };
  const guess = async () => {
    const reply = await new McpClient(testbed.url('s'), { token: `x${Math.random()}` }).initialize();
    await reply.text();
    assert.equal(reply.status, 401);
  };
  const move = () => sql(`UPDATE users SET disabled = 0 WHERE name = 'bob'`);
  const noise = [repeat(move), ...Array.from({ length: 48 }, () => repeat(guess))];
  try {
    const newcomer = await testbed.client('s', { token: fresh });
    for (let i = 0; i < 10; i++) await Promise.all([echo(known), echo(newcomer)]);
  } finally {
    isOver = true;
  }
  await Promise.all(noise);
});

test('a session that was ended on another replica is gone, with its stream and its call', async (t) => {
  const publicUrl = 'http://localhost:1';
  const { testbed, backend, server, config } = await start(t, { publicUrl });
  const data = join(scratch(), 'data');
  cpSync(server.data, data, { recursive: true, filter: (path) => !path.endsWith('/control') });
  const other = await new Postern({ config, data, database: server.database }).start();
  t.after(() => other.stop());
  const token = await server.token('alice', 's');
  const at = (replica, session) => {
    const client = new McpClient(`${replica.url}/s/mcp`, { token, session });
    const send = client.send.bind(client);
    client.send = (options = {}) => send({ ...options, headers: { ...options.headers, host: 'localhost:1' } });
    return client;
  };
  const [idle, busy] = [await at(server).connect(), await at(server).connect()];
  const [stream, reply] = [await testbed.follow(busy), busy.call('work')];
  await backend.call();

  assert.equal((await at(other, idle.session).delete()).status, 200);
  assert.equal((await idle.request('ping')).status, 404);
  await echo(busy);
  assert.equal((await at(other, busy.session).delete()).status, 200);
  assert.deepEqual(await stream.rest(), []);
  assert.match(await failure(reply), /ended its session/);
});

test('a replica that a balancer watches fails its health check and serves on, then stops', async (t) => {
  const { testbed, server } = await start(t, { drainSeconds: 30 });
  const client = await testbed.client('s');
  await health(server, 200);
  const ended = server.kill('SIGTERM');
  await health(server, 503);
  const reply = await client.call('echo', { text: 'still' });
  assert.equal(reply.headers.connection, 'close');
  assert.equal((await reply.result()).content[0].text, 'still');
  server.advanceClock(31);
  globalAgent.destroy();
  assert.deepEqual(await ended, [0, null]);
});
