// Today's binary opens a copy of each site in tests/compatibility, and restores its backup.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { gunzipSync } from 'node:zlib';

import { createLocalJWKSet, decodeProtectedHeader, jwtVerify } from 'jose';

import { FEATURES } from '../../compatibility/features.mjs';
import { AUTHORITY, Peers } from '../../compatibility/peers.mjs';
import { FOLDER, PUBLIC_URL, Site, TODAYS_FORMAT, formatOf, migrationDigests } from '../../compatibility/site.mjs';
import { accepted, assertRefused } from '../support/clients/oauth.mjs';
import { ON_POSTGRES, Postern, execute, newDatabase, scratch } from '../support/postern.mjs';
import { psqlCommand } from '../support/servers/postgres.mjs';

const formats = readdirSync(FOLDER).flatMap((name) => name.match(/(?<=^format-)\d+(?=\.json$)/) ?? []).map(Number);
const fileOf = (format, ending) => join(FOLDER, `format-${format}.${ending}`);
const factsOf = (format) => JSON.parse(readFileSync(fileOf(format, 'json'), 'utf8'));
const unzipped = (format, ending) => gunzipSync(readFileSync(fileOf(format, ending)));

async function succeed(program, args, options) {
  const { status, stderr } = await execute(program, args, options);
  assert.equal(status, 0, stderr);
}

// Each of these returns the options of a Postern that has the site.

async function unpackDirectory(format) {
  const folder = scratch();
  await succeed('tar', ['-xzpf', fileOf(format, 'tar.gz'), '--no-same-owner', '-C', folder]);
  return { data: join(folder, 'data') };
}

async function restoreBackup(format) {
  const [file, data] = ['postern.backup', 'data'].map((name) => join(scratch(), name));
  const database = ON_POSTGRES ? await newDatabase('template1') : null;
  writeFileSync(file, unzipped(format, 'backup.gz'));
  await new Postern({ data, database }).admin(['restore', file]);
  return { data, database };
}

async function loadDump(format) {
  const [{ data }, database] = [await unpackDirectory(format), await newDatabase('template1')];
  for (const name of ['postern.db', 'keys', 'acme']) rmSync(join(data, name), { recursive: true });
  await succeed(...psqlCommand(database), { input: unzipped(format, 'psql.gz') });
  return { data, database };
}

test("today's format has a fixture, with every feature", () => {
  assert.ok(formats.includes(TODAYS_FORMAT), `no format-${TODAYS_FORMAT}: run tests/compatibility/write.mjs`);
  assert.deepEqual(Object.keys(factsOf(TODAYS_FORMAT).features), Object.keys(FEATURES));
});

for (const format of formats) {
  test(`no migration up to format ${format} was edited, added or removed`, () => {
    const today = Object.entries(migrationDigests()).filter(([name]) => formatOf(name) <= format);
    assert.deepEqual(Object.fromEntries(today), factsOf(format).migrations);
  });

  if (!ON_POSTGRES) describeSite('a data directory', format, unpackDirectory);
  else if (existsSync(fileOf(format, 'psql.gz'))) describeSite('a PostgreSQL database', format, loadDump);
  describeSite('a backup', format, restoreBackup);
}

function describeSite(source, format, open) {
  describe(`${source} in format ${format}`, () => {
    const facts = factsOf(format);
    const grants = Object.entries(facts.grants);
    const peers = new Peers();
    let server, site;

    before(async () => {
      await peers.start();
      server = new Postern({ ...(await open(format)), config: peers.configure(facts.config), env: peers.env });
      site = new Site(server);
      await server.start();
    });
    after(() => (peers.stop(), server.stop()));

    test('opens with every row of its views', async () => {
      if (!ON_POSTGRES) assert.deepEqual(await server.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
      const texts = (rows) => rows.map((row) => JSON.stringify(row)).sort();
      for (const [view, rows] of Object.entries(facts.views)) {
        const found = await server.sql(`SELECT ${Object.keys(rows[0])} FROM ${view}`);
        assert.deepEqual(texts(found.filter(({ event }) => event !== 'backup.restored')), texts(rows), view);
      }
    });

    test('lets access and personal tokens in, each to its own notes', async () => {
      for (const [user, { access_token }] of grants) {
        const { title, text } = facts.notes[user];
        for (const token of [access_token, facts.personal[user]]) {
          assert.equal(await site.holder({ access_token: token }), user);
          assert.equal((await site.result(token, 'notes_read', { title })).text, text);
          const { notes } = await site.result(token, 'notes_search', { query: 'umbrella' });
          assert.deepEqual(notes.map((note) => note.title), [title]);
        }
      }
    });

    test('keeps out a revoked grant and a disabled user', async () => {
      for (const grant of facts.refused) {
        assert.equal((await site.call(grant.access_token, 'whoami')).status, 401);
        assertRefused(await site.refresh(grant), 400, 'invalid_grant');
      }
    });

    test('publishes the same keys, and signs with the same one', async () => {
      const keys = accepted(await site.request('GET', '/jwks.json'));
      assert.deepEqual(new Set(keys.keys), new Set(facts.keys.keys));
      const fields = { grant_type: 'client_credentials' };
      const fresh = accepted(await site.post('/token', facts.machine, fields));
      const expected = { issuer: PUBLIC_URL, audience: `${PUBLIC_URL}/notes/mcp` };
      for (const { access_token } of [facts.retired, facts.grants.bob, fresh]) {
        await jwtVerify(access_token, createLocalJWKSet(keys), expected);
      }
      const signer = ({ access_token }) => decodeProtectedHeader(access_token).kid;
      assert.equal(signer(fresh), signer(facts.grants.bob));
    });

    test('takes its passwords, for a client of either kind', async () => {
      for (const [user, { client }] of grants) {
        assert.equal(await site.holder(await site.logIn(client, user, facts.password)), user);
      }
    });

    test('rotates its refresh tokens, and knows a retired one', async () => {
      for (const [user, grant] of grants) assert.equal(await site.holder(accepted(await site.refresh(grant))), user);
      assertRefused(await site.refresh(facts.retired), 400, 'invalid_grant');
      assert.equal((await site.call(facts.grants.alice.access_token, 'whoami')).status, 401);
    });

    for (const [name, stored] of Object.entries(facts.features ?? {})) {
      const feature = FEATURES[name];
      // The PostgreSQL database was made by a restore too.
      if (feature.endsAtRestore && open !== unpackDirectory) continue;
      test(feature.claim, () => feature.check(site, stored, peers));
    }

    if (facts.certificate && !ON_POSTGRES) {
      test('serves its ACME certificate, and orders none', async () => {
        const { acme, fingerprint } = facts.certificate;
        await server.stop();
        server.writeConfig(peers.configure({ ...facts.config, acme }));
        await server.start();
        assert.equal(await site.certificate(), fingerprint);
        await server.stop();
        assert.ok(!peers.asked.includes(AUTHORITY));
      });
    }
  });
}
