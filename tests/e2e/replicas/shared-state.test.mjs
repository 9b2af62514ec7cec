// What one process would keep in memory holds across replicas, and doctor compares them.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { after, before, describe, test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';

import { Browser } from '../support/clients/login.mjs';
import { signIn } from '../support/clients/console.mjs';
import { connect, PER_REQUEST } from '../support/clients/mcp.mjs';
import { consultDoctor } from '../support/deployed.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';
import { eventually } from '../support/process.mjs';
import { OAuthUpstream, connectUpstream } from '../support/servers/oauth-upstream.mjs';
import { startCluster } from '../support/servers/postgres.mjs';
import { startReplica, startReplicas } from './site.mjs';

// The public URL hangs up on everybody, so requests go to a replica, with its Host.
const front = createServer((socket) => socket.destroy());
await once(front.listen(0, '127.0.0.1').unref(), 'listening');
const HOST = `127.0.0.1:${front.address().port}`;
const config = { publicUrl: `http://${HOST}`, mcpServers: { notes: { builtin: 'notes' } } };
const cluster = await startCluster();
const newBrowser = () => new Browser({ headers: { host: HOST } });

const postTo = (replica, browser, path, fields) =>
  browser.send(replica.url + path, {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
    body: String(new URLSearchParams(fields)),
  });

test('every replica prints the same setup link', async (t) => {
  const [one, two] = await startReplicas(cluster, config, {});
  t.after(() => Promise.all([one.stop(), two.stop()]));
  assert.equal(two.setupLink, one.setupLink);
  assert.equal((await newBrowser().send(one.setupLink.replace(config.publicUrl, two.url))).status, 200);

  await one.sql('UPDATE setup_record SET expires_at = expires_at - 3601');
  assert.equal((await newBrowser().send(one.setupLink.replace(config.publicUrl, two.url))).status, 403);
});

test("one replica refreshes a user's login at an upstream, and one revokes it", async (t) => {
  const upstream = await new OAuthUpstream().start();
  t.after(() => upstream.stop());
  const mcpServers = { up: { url: upstream.url, oauth: true, allow: ['*'] } };
  const one = await startPostern({ config: { mcpServers }, database: await cluster.createDatabase() });
  const two = await startReplica(one, { publicUrl: one.url, mcpServers });
  t.after(() => Promise.all([one.stop(), two.stop()]));
  upstream.account = 'alice';
  await connectUpstream(await signIn(one, 'alice'), one, 'up');
  const token = await one.token('alice', 'up');
  const look = async ({ url }) => {
    const client = await connect(`${url}/up/mcp`, { token, version: PER_REQUEST });
    return (await (await client.call('look', {}, { headers: { host: new URL(one.url).host } })).result()).content[0].text;
  };

  // The upstream is slow, so that each replica has its turn while the other's request is open.
  for (const path of ['/token', '/revoke']) upstream.intercept[path] = () => pause(600);
  upstream.accessTokens.clear();
  assert.deepEqual(await Promise.all([one, two].map(look)), ['alice', 'alice']);
  assert.equal(upstream.at('/token').filter(({ form }) => form.refresh_token).length, 1);

  await one.sql('DELETE FROM connections');
  await eventually(async () => (await one.sql('SELECT serial FROM revocation_record')).length === 0);
  const revoked = upstream.at('/revoke').map(({ form }) => form.token);
  assert.ok(revoked.length > 0);
  assert.deepEqual(revoked, [...new Set(revoked)]);
});

describe('two replicas', () => {
  let replicas;
  before(async () => (replicas = await startReplicas(cluster, config, { alice: { admin: true }, bob: {} })));
  after(() => Promise.all(replicas.map((replica) => replica.stop())));

  test('allow no more guesses at a password than one would', async () => {
    const browser = newBrowser();
    const { hidden } = await browser.send(`${replicas[0].url}/login`);
    const guess = (_, i) => postTo(replicas[i % 2], browser, '/login', { ...hidden, username: 'bob', password: `wrong ${i}` });
    const statuses = (await Promise.all(Array.from({ length: 12 }, guess))).map(({ status }) => status);
    assert.deepEqual(statuses.sort(), [...Array(5).fill(403), ...Array(7).fill(429)]);
  });

  test('act once on a form that each is sent, and give both the same reply', async () => {
    const browser = newBrowser();
    const toBoth = (path, fields) => Promise.all(replicas.map((replica) => postTo(replica, browser, path, fields)));
    const { hidden } = await browser.send(`${replicas[0].url}/login`);
    const signIns = await toBoth('/login', { ...hidden, username: 'alice', password: PASSWORD });
    assert.deepEqual(signIns.map(({ status }) => status), [303, 303]);
    assert.deepEqual(signIns[0].headers['set-cookie'], signIns[1].headers['set-cookie']);
    assert.equal((await replicas[0].sql('SELECT 1 AS one FROM browser_session_record')).length, 1);

    const account = await browser.send(`${replicas[1].url}/account`);
    const { csrf, once: serial } = account.hidden;
    const pages = await toBoth('/account/token', { csrf, once: serial, service: 'notes', scope: 'notes:read', label: 'twice', days: '30' });
    const [first, second] = pages.map((page) => page.html.match(/postern_pat_[\w-]+/)?.[0]);
    assert.ok(first, pages[0].text);
    assert.equal(second, first);
    assert.equal((await replicas[0].sql('SELECT id FROM grants')).length, 1);
  });

  const verdicts = async () => (await consultDoctor(replicas[0])).stdout.match(/^\w+ +replicas .*/gm).join('\n');

  test('doctor and status count them, however each file is laid out', async () => {
    const { mcpServers, publicUrl } = config;
    await replicas[1].reload(`// the second\n${JSON.stringify({ mcpServers, listen: '127.0.0.1:0', publicUrl }, null, 2)}`);
    assert.match(await verdicts(), /^ok +replicas +2 running, on postern \S+ and one configuration$/);
    assert.match(await replicas[1].admin(['status']), /^Database +PostgreSQL [\d.]+, "\w+" at 127.0.0.1 port \d+; replicas: 2$/m);
  });

  test('doctor names those whose configuration, version or clock differs', async () => {
    await replicas[1].reload({ ...config, allow: ['alice'] });
    const warning = await eventually(async () => (await verdicts()).match(/^WARN.*different configurations.*/m));
    for (const { url } of replicas) assert.ok(warning[0].includes(new URL(url).host), warning[0]);
    await replicas[1].reload(config);
    await eventually(async () => /^ok/.test(await verdicts()));

    await replicas[0].sql(`INSERT INTO replica_record (id, name, version, configuration, clock_offset, lapses_at)
      SELECT 'old', 'straggler', '0.0.1', configuration, -90, lapses_at + 600 FROM replica_record LIMIT 1`);
    assert.match(await verdicts(), /WARN.*different versions.*straggler has 0\.0\.1.*\nWARN.*straggler is 90 s behind/);
    await replicas[0].sql("DELETE FROM replica_record WHERE id = 'old'");
  });

  test('commands see their services again once a replica with others has gone', async () => {
    const served = async () => (await replicas[0].sql('SELECT name FROM service_record')).map(({ name }) => name).join();
    const odd = await startReplica(replicas[0], { ...config, mcpServers: { memos: { builtin: 'notes' } } });
    assert.equal(await served(), 'memos');
    await odd.stop();
    await eventually(async () => (await served()) === 'notes');
  });
});
