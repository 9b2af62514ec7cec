// Today's binary opens a copy of each data directory in tests/compatibility.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import { createLocalJWKSet, decodeProtectedHeader, jwtVerify } from 'jose';

import { FOLDER, PUBLIC_URL, Site, migrationDigests } from '../../compatibility/site.mjs';
import { accepted, assertRefused } from '../support/clients/oauth.mjs';
import { Postern, execute, scratch } from '../support/postern.mjs';

const today = migrationDigests();
const formats = readdirSync(FOLDER).flatMap((name) => name.match(/^format-\d+(?=\.json$)/) ?? []);

test("today's format has a fixture", () => {
  const newest = `format-${Object.keys(today).length}`;
  assert.ok(formats.includes(newest), `no ${newest}: run node tests/compatibility/write.mjs`);
});

for (const format of formats) {
  describe(`a data directory in ${format}`, () => {
    const facts = JSON.parse(readFileSync(join(FOLDER, `${format}.json`), 'utf8'));
    const grants = Object.entries(facts.grants);
    const copy = scratch();
    const server = new Postern({ config: facts.config, data: join(copy, 'data') });
    const site = new Site(server);
    const holder = async (token) => (await site.result(token, 'whoami')).user;

    before(async () => {
      const archive = join(FOLDER, `${format}.tar.gz`);
      const { status, stderr } = await execute('tar', ['-xzpf', archive, '--no-same-owner', '-C', copy]);
      assert.equal(status, 0, stderr);
      await server.start();
    });
    after(() => server.stop());

    test('was made by migrations that have not been edited since', () => {
      const pinned = Object.entries(facts.migrations);
      assert.deepEqual(Object.entries(today).slice(0, pinned.length), pinned);
    });

    test('opens with every row of its views', async () => {
      assert.deepEqual(await server.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
      const texts = (rows) => rows.map((row) => JSON.stringify(row)).sort();
      for (const [view, rows] of Object.entries(facts.views)) {
        const found = await server.sql(`SELECT ${Object.keys(rows[0])} FROM ${view}`);
        assert.deepEqual(texts(found), texts(rows), view);
      }
    });

    test('lets access and personal tokens in, each to its own notes', async () => {
      for (const [user, { access_token }] of grants) {
        const { title, text } = facts.notes[user];
        for (const token of [access_token, facts.personal[user]]) {
          assert.equal(await holder(token), user);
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
        const { access_token } = await site.logIn(client, user, facts.password);
        assert.equal(await holder(access_token), user);
      }
    });

    test('rotates its refresh tokens, and knows a retired one', async () => {
      for (const [user, grant] of grants) {
        assert.equal(await holder(accepted(await site.refresh(grant)).access_token), user);
      }
      assertRefused(await site.refresh(facts.retired), 400, 'invalid_grant');
      assert.equal((await site.call(facts.grants.alice.access_token, 'whoami')).status, 401);
    });
  });
}
