// Has the binary write a site in today's format, N, and keeps it:
//
//   format-N.tar.gz      its data directory
//   format-N.backup.gz   its backup
//   format-N.psql.gz     the same site on PostgreSQL, from pg_dump
//   format-N.json        what a later version must find there, and the digests of the migrations
//
// The keys and secrets in these open nothing but a copy of that site.
//
//   POSTERN_BINARY=$PWD/build/postern node tests/compatibility/write.mjs
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { connect } from 'node:tls';
import { gzipSync } from 'node:zlib';

import { accepted, addClient } from '../e2e/support/clients/oauth.mjs';
import { PASSWORD, Postern, execute, scratch, startPostern } from '../e2e/support/postern.mjs';
import { eventually } from '../e2e/support/process.mjs';
import { CLIENT_ID } from '../e2e/support/servers/openid.mjs';
import { startPebble } from '../e2e/support/servers/pebble.mjs';
import { dumpScript, startCluster } from '../e2e/support/servers/postgres.mjs';
import { FEATURES } from './features.mjs';
import { AUTHORITY, PROVIDER, Peers, UPSTREAM } from './peers.mjs';
import { FOLDER, PUBLIC_URL, REDIRECT_URI, Site, TODAYS_FORMAT, migrationDigests } from './site.mjs';

const LIFETIME_SECONDS = 50 * 365 * 24 * 60 * 60;
const VIEWS = ['users', 'clients', 'grants', 'tokens', 'workloads', 'identities', 'factors', 'connections', 'audit'];
const NOTES = {
  alice: { title: 'Café plan 東京', text: 'Bring an umbrella 🍎\nand "quotes".' },
  bob: { title: 'Groceries', text: 'Milk, and another umbrella' },
};

const config = {
  publicUrl: PUBLIC_URL,
  tokens: { accessSeconds: LIFETIME_SECONDS, refreshIdleSeconds: LIFETIME_SECONDS, refreshGraceSeconds: 0 },
  sso: { issuer: PROVIDER, clientId: CLIENT_ID, idJag: true, allow: ['group:eng'], groups: { staff: ['group:eng'] } },
  allow: ['alice', '@staff'],
  mcpServers: {
    notes: { builtin: 'notes' },
    keyed: { url: `${UPSTREAM}/mcp`, headers: { Authorization: 'Bearer ${secret:key}' } },
    linked: { url: `${UPSTREAM}/mcp`, oauth: true },
    all: { bundle: ['notes', 'keyed'] },
  },
};

async function writeGrantsAndNotes(site) {
  const { server } = site;
  for (const name of ['bob', 'carol']) await server.admin(['user', 'groups', name, '--join', 'staff']);
  const dynamic = await site.register('Editor');
  const added = await addClient(server, 'Team app', '--redirect-uri', REDIRECT_URI);
  const preregistered = { ...added, redirect_uris: [REDIRECT_URI] };
  const machine = await addClient(server, 'nightly', '--service', 'notes', '--scope', 'notes:read');

  // Alice's first access token is signed by a key that is then rotated out.
  const retired = await site.consent(dynamic, 'alice');
  await server.admin(['key', 'rotate']);
  const grants = {
    alice: { ...accepted(await site.refresh(retired)), client: dynamic },
    bob: await site.consent(preregistered, 'bob'),
  };
  const personal = {};
  for (const [user, note] of Object.entries(NOTES)) {
    personal[user] = await server.token(user, 'notes');
    await site.result(personal[user], 'notes_write', note);
  }

  const revoked = await site.consent(preregistered, 'alice');
  accepted(await site.post('/revoke', preregistered, { token: revoked.refresh_token }));
  const disabled = await site.consent(dynamic, 'carol');
  await server.admin(['user', 'disable', 'carol']);
  const keys = accepted(await site.request('GET', '/jwks.json'));
  return { notes: NOTES, keys, grants, personal, machine, retired, refused: [revoked, disabled] };
}

async function obtainCertificate({ data }, peers) {
  const pebble = await startPebble({ lifetimeSeconds: LIFETIME_SECONDS });
  const { port } = new URL(pebble.acme.directory);
  peers.routes[AUTHORITY] = () => connect({ host: '127.0.0.1', port, ca: readFileSync(pebble.acme.caFile) });
  const acme = { agreeToTerms: true, directory: `${AUTHORITY}/dir` };
  const server = new Postern({ config: peers.configure({ ...config, acme }), data, env: peers.env });
  await server.start(`127.0.0.1:${pebble.port}`);
  await eventually(async () => (await server.sql("SELECT 1 FROM audit WHERE event = 'certificate.issued'")).length);
  const fingerprint = await new Site(server).certificate();
  await server.stop();
  pebble.stop();
  return { acme, fingerprint };
}

/** No setting gives these so long a life. */
async function prolong(server) {
  const tables = ['browser_session_record', 'device_record', 'invitation_record', 'reset_record'];
  const later = `SET expires_at = unixepoch() + ${LIFETIME_SECONDS}`;
  for (const table of tables) await server.sql(`UPDATE ${table} ${later}`);
  await server.sql(`UPDATE token_record ${later} WHERE kind = 'personal'`);
}

async function dumpOnPostgres(backup) {
  const database = await (await startCluster()).createDatabase();
  await new Postern({ database }).admin(['restore', backup]);
  return dumpScript(database);
}

const stem = join(FOLDER, `format-${TODAYS_FORMAT}`);
assert.ok(!existsSync(`${stem}.json`), `${stem}.json exists; delete it only if it is unreleased`);

const peers = await new Peers().start();
const users = { alice: { admin: true }, bob: {}, carol: {} };
const server = await startPostern({ config: peers.configure(config), env: peers.env, users, database: null });
assert.deepEqual(await server.sql('PRAGMA user_version'), [{ user_version: TODAYS_FORMAT }], 'stale binary');
const site = new Site(server);
const facts = { migrations: migrationDigests(), config, password: PASSWORD, ...(await writeGrantsAndNotes(site)) };
facts.features = {};
for (const [name, feature] of Object.entries(FEATURES)) facts.features[name] = await feature.write(site, peers);
await server.stop();
facts.certificate = await obtainCertificate(server, peers);
peers.stop();
await prolong(server);
facts.views = {};
for (const view of VIEWS) facts.views[view] = await server.sql(`SELECT * FROM ${view}`);

const backup = join(scratch(), 'postern.backup');
await server.admin(['backup', backup]);
writeFileSync(`${stem}.backup.gz`, gzipSync(readFileSync(backup)));
writeFileSync(`${stem}.psql.gz`, gzipSync(await dumpOnPostgres(backup)));
const anonymous = ['--owner=0', '--group=0', '--numeric-owner', '--sort=name'];
const { status, stderr } = await execute('tar', ['-czf', `${stem}.tar.gz`, ...anonymous, '-C', dirname(server.data), 'data']);
assert.equal(status, 0, stderr);
writeFileSync(`${stem}.json`, `${JSON.stringify(facts, null, 2)}\n`);
console.log(`wrote ${stem}.*`);
