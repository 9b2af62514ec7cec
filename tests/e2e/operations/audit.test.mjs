// The audit log: a row for everything that decides access, no secret in any, and a bound.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { flushAudit, signIn } from '../support/clients/console.mjs';
import {
  authorizationRequest,
  Browser,
  obtainCode,
  registerClient,
  requestTokens,
} from '../support/clients/login.mjs';
import { connect, ERAS } from '../support/clients/mcp.mjs';
import { accepted, addClient, gateStatus, post, refresh } from '../support/clients/oauth.mjs';
import { PASSWORD, ROOT, startPostern } from '../support/postern.mjs';

test('each step of a client’s life leaves its row, and none holds a secret or an argument', async (t) => {
  const mcpServers = { notes: { builtin: 'notes' }, other: { builtin: 'notes' } };
  const server = await startPostern({ config: { mcpServers } });
  t.after(() => server.stop());
  const secrets = [PASSWORD, 'misplaced-password', 'private-argument', 'wrong-secret'];
  const events = [];
  let last = 0;

  /** Runs `work`, which must add exactly the `expected` rows, each "event user". */
  async function step(expected, work) {
    const result = await work();
    await flushAudit(server);
    const rows = await server.sql(`SELECT * FROM audit WHERE id > ${last} ORDER BY id`);
    last = rows.pop().id;
    const found = rows.map(({ event, user }) => `${event} ${user ?? ''}`.trim());
    assert.deepEqual(found, expected, String(work));
    events.push(...rows);
    return result;
  }

  await step(['user.added alice'], () => {});
  const guess = (user, password) => new Browser({ user, password }).visit(`${server.url}/`);
  await step(['signin.failed alice'], () => guess('alice', secrets[1]));
  await step(['signin.failed'], () => guess(secrets[1], PASSWORD));
  const browser = await step(['signin.succeeded alice'], () => signIn(server, 'alice'));
  const client = await step(['client.registered'], () => registerClient(server));

  const request = (parameters) => authorizationRequest(server, client, parameters).url;
  await step(['authorization.refused alice'], () => browser.open(request({ code_challenge: '' })));
  await step(['consent.denied alice'], () => browser.authorize(request(), { decision: 'deny' }));
  const code = await step(['consent.granted alice'], () => obtainCode(server, client, { browser }));
  const first = await step(['token.issued alice'], () => requestTokens(server, code));
  const renew = async () => accepted(await refresh(server, { ...first, client }));
  const second = await step(['token.refreshed alice'], renew);
  await step(['token.refreshed_in_grace alice'], renew);

  const token = second.access_token;
  for (const version of ERAS) {
    const mcp = await connect(server.urls[0], { token, version });
    const call = async (...args) => (await mcp.call(...args)).text();
    await step(['tool.called alice'], () => call('notes_search', { query: secrets[2] }));
    await step(['tool.called alice'], () => call('notes_read', { title: secrets[2] }));
    await step(['call.refused alice'], () => call('notes_write', { title: secrets[2], text: 'x' }));
  }
  await step(['access.refused alice'], () => gateStatus(server, token, server.urls[1]));
  await step([], () => gateStatus(server, secrets[3]));

  const revoke = (token) => post(server, '/revoke', { client_id: client.client_id, token });
  await step(['token.revoked alice'], () => revoke(token));
  await step(['grant.revoked alice'], () => revoke(second.refresh_token));
  await step(['token.refused'], () => refresh(server, { ...second, client }));

  const machine = await step(['client.registered'], () =>
    addClient(server, 'nightly', '--service', 'notes'),
  );
  const grant = { grant_type: 'client_credentials', ...machine };
  const issued = await step(['token.issued'], () => requestTokens(server, grant));
  const wrong = { ...grant, client_secret: secrets[3], token };
  await step(['token.refused'], () => post(server, '/token', wrong));
  await step(['revocation.refused'], () => post(server, '/revoke', wrong));
  await step(['introspection.refused'], () => post(server, '/introspect', wrong));
  const personal = await step(['token.issued alice'], () => server.token('alice', 'notes'));
  secrets.push(...browser.cookies.values());
  await step(['signin.ended alice'], () => browser.post('/logout'));

  const calls = events.filter(({ event }) => event === 'tool.called');
  for (const [index, { detail, client_id: id, service }] of calls.entries()) {
    const { tool, outcome, ms, ...rest } = JSON.parse(detail);
    assert.deepEqual([id, service, typeof ms, rest], [client.client_id, 'notes', 'number', {}]);
    assert.deepEqual(
      [tool, outcome === 'ok'],
      index % 2 ? ['notes_read', false] : ['notes_search', true],
    );
  }
  secrets.push(code.code, code.code_verifier, machine.client_secret, issued.access_token, personal);
  secrets.push(...[first, second].flatMap((reply) => [reply.access_token, reply.refresh_token]));
  const written = JSON.stringify(events) + server.stderr;
  for (const secret of secrets) assert.ok(!written.includes(secret.slice(-12)), secret);
});

test('only the newest limits.auditRows rows are kept', async (t) => {
  const config = { limits: { auditRows: 100 }, mcpServers: { notes: { builtin: 'notes' } } };
  const server = await startPostern({ config, users: {} });
  t.after(() => server.stop());
  await server.sql(`WITH RECURSIVE series(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series LIMIT 9000)
    INSERT INTO audit_record (at, event, user, detail)
    SELECT unixepoch(), 'tool.called', 'alice', n FROM series`);
  await server.restart();
  const query = 'SELECT count(*) AS rows, min(0 + detail) AS oldest FROM audit';
  let kept;
  do [kept] = await server.sql(query);
  while (kept.rows > 100 && !t.signal.aborted);
  assert.deepEqual(kept, { rows: 100, oldest: 8901 });
});

test('the manual lists exactly the events that the source can write', () => {
  const sources = ['app', 'authz', 'mcp', 'upstream', 'store', 'migrations'].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((name) => /\.(c|sql)$/.test(name))
      .map((name) => readFileSync(join(ROOT, folder, name), 'utf8')),
  );
  const written = sources.join('').match(/(?<=["'])[a-z_]+\.[a-z_]*(ed|ed_\w+|drawn)(?=["'])/g);
  const manual = readFileSync(join(ROOT, 'docs/audit.md'), 'utf8');
  const listed = manual
    .split('## Events')[1]
    .match(/^\|[^|]*/gm)
    .flatMap((cell) => cell.match(/[a-z_]+\.[a-z_]+/g) ?? []);
  assert.deepEqual(listed.sort(), [...new Set(written)].sort());
});
