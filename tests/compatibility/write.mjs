// Has the binary write a data directory in today's format, N, and keeps it as format-N.tar.gz.
// format-N.json gets what a later version must find there, and the digests of the migrations.
// The keys and secrets in both open nothing but a copy of that directory.
//
//   node tests/compatibility/write.mjs
import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

import { accepted, addClient } from '../e2e/support/clients/oauth.mjs';
import { PASSWORD, execute, startPostern } from '../e2e/support/postern.mjs';
import { FOLDER, PUBLIC_URL, Site, migrationDigests } from './site.mjs';

const LIFETIME_SECONDS = 50 * 365 * 24 * 60 * 60;
const VIEWS = ['users', 'clients', 'grants', 'tokens', 'audit'];
const NOTES = {
  alice: { title: 'Café plan 東京', text: 'Bring an umbrella 🍎\nand "quotes".' },
  bob: { title: 'Groceries', text: 'Milk, and another umbrella' },
};

const migrations = migrationDigests();
const format = Object.keys(migrations).length;
const stem = join(FOLDER, `format-${format}`);
assert.ok(!existsSync(`${stem}.json`), `${stem}.json exists; delete it only if it is unreleased`);

const config = {
  publicUrl: PUBLIC_URL,
  tokens: {
    accessSeconds: LIFETIME_SECONDS,
    refreshIdleSeconds: LIFETIME_SECONDS,
    refreshGraceSeconds: 0,
  },
  mcpServers: { notes: { builtin: 'notes', allow: ['alice', '@staff'] } },
};
const users = { alice: { admin: true }, bob: {}, carol: {} };
const server = await startPostern({ config, users });
const site = new Site(server);
for (const name of ['bob', 'carol']) await server.admin(['user', 'groups', name, '--join', 'staff']);

const redirect_uris = ['https://app.example/callback'];
const metadata = { client_name: 'Editor', redirect_uris, token_endpoint_auth_method: 'none' };
const json = { 'content-type': 'application/json' };
const dynamic = accepted(await site.request('POST', '/register', json, JSON.stringify(metadata)), 201);
const added = await addClient(server, 'Team app', '--redirect-uri', redirect_uris[0]);
const preregistered = { ...added, redirect_uris };
const machine = await addClient(server, 'nightly', '--service', 'notes', '--scope', 'notes:read');

// Alice's first access token is signed by a key that is then rotated out.
const retired = await site.logIn(dynamic, 'alice', PASSWORD);
await server.admin(['key', 'rotate']);
const grants = {
  alice: { ...accepted(await site.refresh(retired)), client: dynamic },
  bob: await site.logIn(preregistered, 'bob', PASSWORD),
};
const personal = {};
for (const [user, note] of Object.entries(NOTES)) {
  personal[user] = await server.token(user, 'notes');
  await site.result(personal[user], 'notes_write', note);
}

const revoked = await site.logIn(preregistered, 'alice', PASSWORD);
accepted(await site.post('/revoke', preregistered, { token: revoked.refresh_token }));
const disabled = await site.logIn(dynamic, 'carol', PASSWORD);
await server.admin(['user', 'disable', 'carol']);

const keys = accepted(await site.request('GET', '/jwks.json'));
await server.stop();
// The command line allows a personal token ten years at most.
await server.sql(
  `UPDATE token_record SET expires_at = issued_at + ${LIFETIME_SECONDS} WHERE kind = 'personal'`,
);
assert.deepEqual(await server.sql('PRAGMA user_version'), [{ user_version: format }], 'stale binary');
const views = {};
for (const view of VIEWS) views[view] = await server.sql(`SELECT * FROM ${view}`);

const anonymous = ['--owner=0', '--group=0', '--numeric-owner', '--sort=name'];
const packing = ['-czf', `${stem}.tar.gz`, ...anonymous, '-C', dirname(server.data), 'data'];
const { status, stderr } = await execute('tar', packing);
assert.equal(status, 0, stderr);
const facts = {
  ...{ migrations, config, password: PASSWORD, keys, notes: NOTES, views },
  ...{ grants, personal, machine, retired, refused: [revoked, disabled] },
};
writeFileSync(`${stem}.json`, `${JSON.stringify(facts, null, 2)}\n`);
console.log(`wrote ${stem}.tar.gz and ${stem}.json`);
