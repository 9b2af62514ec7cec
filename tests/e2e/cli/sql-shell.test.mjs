// Administration from the stock shell, sqlite3 or psql, while the server runs.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';

import { auditLines, flushAudit, signIn } from '../support/clients/console.mjs';
import { obtainCode, obtainTokens, registerClient, requestTokens } from '../support/clients/login.mjs';
import { connect, McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, addClient, assertRefused, gateStatus, post, refresh } from '../support/clients/oauth.mjs';
import { holdWriteLock } from '../support/limits.mjs';
import { execute, ON_POSTGRES, ROOT, startPostern } from '../support/postern.mjs';

const RECIPES = join(ROOT, 'contrib/sql');
let server, database, bystander, alice;
let serial = 0;

before(async () => {
  server = await startPostern();
  database = join(server.data, 'postern.db');
  bystander = await server.token('alice', 'notes');
  alice = await signIn(server, 'alice');
});
after(() => server.stop());

const clientOf = (token) => new McpClient(server.urls[0], { token, version: PER_REQUEST });

async function newUser() {
  const user = `user${++serial}`;
  await server.addUser(user);
  const browser = await signIn(server, user);
  const tokens = await obtainTokens(server, { browser, scope: 'notes:write' });
  return { user, browser, tokens, id: tokens.client.client_id };
}

/** Calls without a pause on four connections. `stop()` returns each call's { started, status }. */
function startLoad(token, tool, args = () => ({})) {
  const calls = [];
  let stopping = false;
  const loops = Array.from({ length: 4 }, async (_, index) => {
    while (!stopping) {
      const started = performance.now();
      const reply = await clientOf(token).call(tool, args(index));
      const failed = !(await reply.answer()).result || undefined;
      calls.push({ started, status: reply.status, failed });
    }
  });
  async function stop() {
    stopping = true;
    await Promise.all(loops);
    return calls;
  }
  return Object.assign(stop, { calls });
}

const revocations = [
  ["DELETE FROM tokens WHERE user = '$user' AND kind = 'access'", 'grant.revoked'],
  ["DELETE FROM tokens WHERE user = '$user' AND kind = 'refresh'", 'grant.revoked'],
  ["DELETE FROM tokens WHERE user = '$user'", 'grant.revoked'],
  ["DELETE FROM grants WHERE user = '$user'", 'grant.revoked'],
  ["DELETE FROM users WHERE name = '$user'", 'user.removed'],
  ["DELETE FROM clients WHERE client_id = '$id'", 'client.removed'],
  ["UPDATE users SET disabled = 1 WHERE name = '$user'", 'user.disabled'],
  ["UPDATE clients SET disabled = 1 WHERE client_id = '$id'", 'client.disabled'],
  ["UPDATE tokens SET expires_at = datetime('now') WHERE user = '$user'", 'token.shortened', 2],
];
for (const [statement, event, rows = 1] of revocations) {
  test(`under load, ${statement} ends all access at once`, async (t) => {
    const { user, id, tokens } = await newUser();
    const token = tokens.access_token;
    const streams = [
      await (await connect(server.urls[0], { token })).get(),
      await clientOf(token).request('subscriptions/listen', {
        notifications: { resourcesListChanged: true },
      }),
    ];
    assert.ok(streams.every(({ isStream }) => isStream));
    const stopOthers = startLoad(bystander, 'notes_write', (n) => ({ title: `n${n}`, text: user }));
    const stopOwn = startLoad(token, 'whoami');
    do assert.equal(await gateStatus(server, token), 200);
    while (stopOwn.calls.length === 0);

    await server.sql(statement.replace('$user', user).replace('$id', id));
    const revoked = performance.now();
    const next = await gateStatus(server, token);
    await Promise.all(streams.map((stream) => stream.rest()));
    const ended = performance.now() - revoked;
    const refreshed = await refresh(server, tokens);
    const [own, others] = await Promise.all([stopOwn(), stopOthers()]);

    t.diagnostic(`streams ended after ${Math.round(ended)} ms, among ${own.length} calls`);
    assert.equal(next, 401);
    assert.ok(ended < 2000, `${ended} ms`);
    assert.match(refreshed.body.error, event.startsWith('client') ? /_client$/ : /^invalid_grant$/);
    assert.ok(own.some(({ status }) => status === 200));
    assert.ok(own.every(({ started, status }) => started < revoked || status === 401));
    assert.ok(others.length > 0 && others.every(({ failed }) => !failed));
    const whose = `(user = '${user}' OR client_id = '${id}') AND detail LIKE '%in SQL'`;
    const lines = await auditLines(server, whose);
    assert.deepEqual(
      lines.map((line) => line.split(' ')[0]),
      Array(rows).fill(event),
    );
  });
}

test('shortening one token leaves the rest of its grant', async () => {
  const { user, tokens } = await newUser();
  await server.sql(
    `UPDATE tokens SET expires_at = datetime('now') WHERE user = '${user}' AND kind = 'access'`,
  );
  assert.equal(await gateStatus(server, tokens.access_token), 401);
  assert.equal(await gateStatus(server, accepted(await refresh(server, tokens)).access_token), 200);
});

for (const [table, change] of [
  ['token_record', "scope = '' WHERE grant_id IN (SELECT id FROM grant_record WHERE client_id = '$id')"],
  ['token_record', "dpop_jkt = 'another key' WHERE grant_id IN (SELECT id FROM grant_record WHERE client_id = '$id')"],
  ['grant_record', "binding = 'another service' WHERE client_id = '$id'"],
]) {
  test(`an edit of ${table}.${change.split(' ')[0]}, which no view offers, holds from the next call`, async () => {
    const { id, tokens } = await newUser();
    const client = clientOf(tokens.access_token);
    // The gate keeps a row once the time of its last use is stored.
    await client.call('whoami', {});
    await flushAudit(server);
    assert.equal((await client.call('whoami', {})).status, 200);
    await server.sql(`UPDATE ${table} SET ${change.replace('$id', id)}`);
    assert.equal((await client.call('whoami', {})).status, 401);
  });
}

test('enabling restores tokens, but neither browser sessions nor pending codes', async () => {
  const { user, id, browser, tokens } = await newUser();
  const pending = await obtainCode(server, tokens.client, { browser });
  for (const disabled of [ON_POSTGRES ? '1' : 'true', "'0'", '0']) {
    await server.sql(`UPDATE users SET disabled = ${disabled} WHERE name = '${user}';
      UPDATE clients SET disabled = ${disabled} WHERE client_id = '${id}'`);
  }
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  assert.equal((await browser.get('/account')).url.pathname, '/login');
  assertRefused(await post(server, '/token', pending), 400, 'invalid_grant');
  const lines = await auditLines(server, `user = '${user}' AND event LIKE '%abled'`);
  assert.deepEqual(lines, ['user.disabled in SQL', 'user.enabled in SQL']);
});

test('a write that a view does not offer is refused with a reason, and changes nothing', async () => {
  const state = () =>
    server.sql(`SELECT name, admin, disabled, (SELECT max(expires_at) FROM tokens) AS latest,
      (SELECT count(*) FROM audit WHERE detail LIKE '%in SQL') AS audited FROM users ORDER BY name`);
  await registerClient(server);
  const earlier = await state();
  for (const [statement, reason] of [
    ['UPDATE users SET admin = 1 - admin', /only users.disabled/],
    ["UPDATE users SET disabled = 1, name = 'eve'", /only users.disabled/],
    ["UPDATE users SET disabled = 'yes'", /to 0 or 1|for type bigint/],
    ['UPDATE users SET disabled = NULL', /to 0 or 1/],
    ["UPDATE clients SET name = 'x'", /only clients.disabled/],
    ["UPDATE tokens SET scope = 'notes:admin'", /only tokens.expires_at/],
    ["UPDATE tokens SET expires_at = datetime('now', '+50 years')", /no later than it was/],
    ["UPDATE tokens SET expires_at = 'soon'", /must be a time|for type timestamp/],
    ['UPDATE tokens SET expires_at = unixepoch()', /must be a time|is of type timestamp/],
    ['UPDATE tokens SET expires_at = NULL', /must be a time/],
    ["UPDATE grants SET scope = 'x'", /because it is a view|cannot update view/],
    ["INSERT INTO users (name) VALUES ('eve')", /because it is a view/],
    ['DELETE FROM audit', /because it is a view/],
  ]) {
    await assert.rejects(server.sql(statement), reason, statement);
  }
  assert.deepEqual(await state(), earlier);
});

/** A view's columns, and what the shell prints of it. */
async function describeView(view) {
  if (!ON_POSTGRES) {
    const { stdout } = await execute('sqlite3', [database, `.schema ${view}`]);
    assert.match(stdout, new RegExp(`^CREATE VIEW ${view} AS SELECT\\n +-- \\w`));
    return [await server.sql(`SELECT name FROM pragma_table_info('${view}')`), stdout];
  }
  const [{ comment }] = await server.sql(`SELECT obj_description('${view}'::regclass) AS comment`);
  return [await server.sql(`SELECT attname AS name FROM pg_attribute WHERE attrelid = '${view}'::regclass ORDER BY attnum`), comment];
}

test('the schema documents each view, with examples that run', async () => {
  const promised = {
    users: 'id name admin disabled created_at',
    clients: 'client_id name kind disabled created_at',
    grants: 'id user client_id service scope created_at last_used_at',
    tokens: 'id kind grant_id user client_id service scope issued_at expires_at',
    audit: 'at event user client_id service detail',
  };
  for (const [view, columns] of Object.entries(promised)) {
    const [found, description] = await describeView(view);
    assert.ok(
      found
        .map(({ name }) => name)
        .join(' ')
        .startsWith(columns),
      view,
    );
    const examples = description.match(/(?<=-- |^)(UPDATE|DELETE) .*?;/gm) ?? [];
    assert.equal(examples.length > 0, view !== 'audit');
    for (const example of examples) await server.sql(`BEGIN ${ON_POSTGRES ? '' : 'IMMEDIATE'}; ${example} ROLLBACK`);
  }
  const [{ fresh }] = await server.sql(`SELECT max(at) BETWEEN datetime('now', '-5 minutes')
    AND datetime('now') AS fresh FROM audit`);
  assert.equal(fresh, 1);
});

test('a request that is under way when its admin is cut off changes nothing', async (t) => {
  const { user, id } = await newUser();
  const [{ grant }] = await server.sql(`SELECT id AS "grant" FROM grants WHERE user = '${user}'`);
  await server.admin(['user', 'invite', 'awaited']);
  await server.addUser('ousted', { admin: true });
  const cutOff = "UPDATE users SET disabled = 1 WHERE name = 'ousted'; COMMIT";
  for (const [path, fields] of [
    ['/admin/user', { name: 'ousted', change: 'enable' }],
    ['/admin/groups', { name: user, groups: 'staff' }],
    ['/admin/client', { id, change: 'disable' }],
    ['/admin/revoke', { grant }],
    ['/admin/withdraw', { name: 'awaited' }],
    ['/admin/invite', { username: 'accomplice' }],
  ]) {
    await server.sql("UPDATE users SET disabled = 0 WHERE name = 'ousted'");
    const ousted = await signIn(server, 'ousted');
    const release = await holdWriteLock(t, server);
    const underWay = ousted.post(path, fields);
    // Pages are begun in order, so by now that request has been admitted and waits for the lock.
    await alice.get('/account');
    await alice.get('/account');
    await release(cutOff);
    await underWay;
  }
  assert.deepEqual(await auditLines(server, "detail LIKE '%by ousted'"), []);
});

async function timed(work) {
  const started = performance.now();
  return { result: await work(), ms: performance.now() - started };
}

test('a held write lock stalls no MCP call; writers wait, then get 503', async (t) => {
  const { user, browser, tokens } = await newUser();
  const client = clientOf(tokens.access_token);
  await (await client.call('notes_write', { title: 'kept', text: 'safe' })).result();
  const release = await holdWriteLock(t, server);

  let waiting = true;
  const writers = Promise.all([
    timed(() => refresh(server, tokens)),
    timed(() => browser.post('/account/token', { service: 'notes', days: 1 })),
    timed(() => server.command(['user', 'disable', user])),
    // More than any pool has threads, so that reads cannot share one with them.
    ...Array.from({ length: 12 }, async (_, n) =>
      (await client.call('notes_write', { title: `late ${n}`, text: 'x' })).answer(),
    ),
  ]).finally(() => (waiting = false));
  const began = performance.now();
  let [reads, slowest] = [0, 0];
  for (; waiting; reads++) {
    const { result, ms } = await timed(async () =>
      (await client.call('notes_read', { title: 'kept' })).result(),
    );
    assert.match(JSON.stringify(result.content), /safe/);
    slowest = Math.max(slowest, ms);
  }
  const [token, page, command, ...notes] = await writers;
  await release();

  t.diagnostic(`${reads} reads, the slowest in ${Math.round(slowest)} ms`);
  assert.ok(slowest < 2000, `a read took ${slowest} ms`);
  assertRefused(token.result, 503, 'temporarily_unavailable');
  assert.ok(token.result.headers.has('retry-after'));
  assert.equal(page.result.status, 503);
  assert.match(command.result.stderr, /nothing was changed: another process holds/);
  assert.ok([token, page, command].every(({ ms }) => ms > 4000));
  assert.ok(performance.now() - began < 45000, 'the writes waited for the lock one after another');
  assert.ok(notes.every(({ error, result }) => error || result.isError));

  accepted(await refresh(server, tokens));
  const audited = await server.sql(`SELECT count(*) AS n FROM audit
    WHERE user = '${user}' AND event = 'tool.called' AND detail LIKE '{"tool":"notes_read",%'`);
  assert.deepEqual(audited, [{ n: reads }]);
});

test('a writer goes through when the lock is let go in time', async (t) => {
  const tokens = await obtainTokens(server, { browser: alice });
  const release = await holdWriteLock(t, server);
  const refreshed = refresh(server, tokens);
  assert.equal(await gateStatus(server, tokens.access_token), 200);
  await release();
  accepted(await refreshed);
});

test('machines get no token before it is stored, however many wait, and a stop waits for them', async (t) => {
  const machine = await addClient(server, 'waiting', '--service', 'notes', '--scope', 'notes:read');
  const ask = (length) =>
    Array.from({ length }, () => post(server, '/token', { grant_type: 'client_credentials', ...machine }));
  const release = await holdWriteLock(t, server);
  for (const reply of await Promise.all(ask(5))) assertRefused(reply, 503, 'temporarily_unavailable');

  // More than the writer and the token workers hold between them.
  const replies = ask(320);
  assert.equal(await Promise.race([...replies, delay(1500, 'none')]), 'none');
  await release();
  const tokens = (await Promise.all(replies)).map((reply) => accepted(reply).access_token);
  assert.equal(new Set(tokens).size, 320);
  for (const token of tokens) assert.equal(await gateStatus(server, token), 200);

  const releaseAgain = await holdWriteLock(t, server);
  const interrupted = Promise.allSettled(ask(5));
  await delay(500);
  await Promise.all([server.stop(), delay(500).then(() => releaseAgain()), interrupted]);
  await server.restart();
});

test('a token that waits for the lock is not issued to a user or client that is disabled meanwhile', async (t) => {
  const [person, app] = [await newUser(), await newUser()];
  const machines = [];
  for (const name of ['with a grant', 'with none']) machines.push(await addClient(server, name, '--service', 'notes'));
  const ask = (machine) => post(server, '/token', { grant_type: 'client_credentials', ...machine });
  accepted(await ask(machines[0]));
  const clients = [app.id, ...machines.map(({ client_id }) => client_id)].map((id) => `'${id}'`);

  const release = await holdWriteLock(t, server);
  const replies = [refresh(server, person.tokens), refresh(server, app.tokens), ...machines.map(ask)];
  assert.equal(await Promise.race([...replies, delay(500, 'none')]), 'none');
  await release(`UPDATE users SET disabled = 1 WHERE name = '${person.user}';
    UPDATE clients SET disabled = 1 WHERE client_id IN (${clients}); COMMIT`);
  for (const { status } of await Promise.all(replies)) assert.ok([400, 401].includes(status), `status ${status}`);

  await server.sql(`UPDATE users SET disabled = 0 WHERE name = '${person.user}'`);
  accepted(await refresh(server, person.tokens));
});

const recipesRun = new Set();
const FOR_SQLITE = { skip: ON_POSTGRES && 'the recipes are for sqlite3' };

/** Runs the command line in the recipe's own comment, with `value` for its placeholder. */
async function recipe(name, value) {
  recipesRun.add(name);
  const [, usage] = readFileSync(join(RECIPES, name), 'utf8').match(/^-- {3}(sqlite3 .*)$/m);
  const line = usage
    .replace('-box', '-json')
    .replace('postern.db', '"$DB"')
    .replace(/'\w+'/, `'${value}'`);
  const { status, stdout, stderr } = await execute('sh', ['-c', line], {
    cwd: RECIPES,
    env: { DB: database },
  });
  assert.deepEqual([status, stderr], [0, '']);
  return stdout.trim() ? JSON.parse(stdout) : [];
}

test('live-tokens.sql counts what each user holds', FOR_SQLITE, async () => {
  const { user, id, tokens } = await newUser();
  accepted(await refresh(server, tokens));
  await server.token(user, 'notes');
  const rows = (await recipe('live-tokens.sql')).filter((row) => row.user === user);
  assert.deepEqual(
    rows.map((row) => [row.client_id, row.client, row.tokens]),
    [
      [null, null, 1],
      [id, 'Test client', 3],
    ],
  );
});

test('revoke-user.sql and revoke-client.sql cut off the one that they name, for good', FOR_SQLITE, async () => {
  const [first, second] = [await newUser(), await newUser()];
  assert.deepEqual(await recipe('revoke-user.sql', 'nobody'), []);
  assert.deepEqual(await recipe('revoke-user.sql', first.user), [
    { name: first.user, disabled: 1, grants: 0 },
  ]);
  await server.admin(['user', 'enable', first.user]);
  assert.equal(await gateStatus(server, first.tokens.access_token), 401);
  assert.equal(await gateStatus(server, second.tokens.access_token), 200);
  assert.deepEqual(await recipe('revoke-client.sql', second.id), [
    { client_id: second.id, name: 'Test client', disabled: 1, grants: 0 },
  ]);
  assert.equal(await gateStatus(server, second.tokens.access_token), 401);
  assert.equal(await gateStatus(server, bystander), 200);
});

test('revoke-idle.sql revokes only what has not been used for 30 days', FOR_SQLITE, async () => {
  const { user, tokens } = await newUser();
  await server.sql(`UPDATE grant_record SET created_at = unixepoch() - 31 * 86400`);
  await server.sql(`UPDATE grant_record SET last_used_at = unixepoch()
    WHERE id NOT IN (SELECT id FROM grants WHERE user = '${user}')`);
  assert.deepEqual(
    (await recipe('revoke-idle.sql')).map((row) => row.user),
    [user],
  );
  assert.equal(await gateStatus(server, tokens.access_token), 401);
  assert.equal(await gateStatus(server, bystander), 200);
});

test('reuse-events.sql finds a race, a reused refresh token and a replayed code', FOR_SQLITE, async () => {
  const { user, browser, tokens } = await newUser();
  accepted(await refresh(server, tokens));
  accepted(await refresh(server, tokens));
  await server.sql('UPDATE token_record SET used_at_ms = 1 WHERE used_at_ms IS NOT NULL');
  assertRefused(await refresh(server, tokens), 400, 'invalid_grant');
  const redemption = await obtainCode(server, tokens.client, { browser });
  await requestTokens(server, redemption);
  assertRefused(await post(server, '/token', redemption), 400, 'invalid_grant');
  const rows = await recipe('reuse-events.sql');
  assert.deepEqual(
    rows.map((row) => [row.user, row.outcome]),
    ['revoked', 'revoked', 'in grace'].map((outcome) => [user, outcome]),
  );
});

test('tool-calls.sql says who called which tool, whatever a client calls a tool', FOR_SQLITE, async () => {
  const { user, tokens } = await newUser();
  const client = await connect(server.urls[0], { token: tokens.access_token });
  const odd = [
    'a"b\\',
    'right\u202eleft',
    '\u001b[2J',
    '\u0001'.repeat(200),
    'é'.repeat(63) + 'x😀',
  ];
  for (const name of ['whoami', 'whoami', 'notes_read', ...odd]) {
    await (await client.call(name, name === 'notes_read' ? { title: 'missing' } : {})).answer();
  }
  await flushAudit(server);
  const rows = (await recipe('tool-calls.sql')).filter((row) => row.user === user);
  const counts = Object.fromEntries(rows.map((row) => [row.tool, [row.calls, row.not_ok]]));
  assert.deepEqual(
    [counts.whoami, counts.notes_read, rows.length],
    [[2, 0], [1, 1], 2 + odd.length],
  );
  for (const { tool } of rows) assert.doesNotMatch(tool, /\p{C}/u);
});

test('every recipe is tested', FOR_SQLITE, () => {
  assert.deepEqual([...recipesRun].sort(), readdirSync(RECIPES).sort());
});
