// What a user does with a real client and the notes. tests/clients/run starts this file.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';

import { signIn } from '../e2e/support/clients/console.mjs';
import { assertRecorded, describeLogin, describeStepUp } from './support/profile.mjs';
import { startSite } from './support/site.mjs';

const ACCESS_SECONDS = 20;
const mcpServers = { notes: { builtin: 'notes' }, other: { builtin: 'notes' } };
const site = await startSite({ mcpServers, tokens: { accessSeconds: ACCESS_SECONDS } });
after(() => site.stop());
const { client, version, driver, server, tap } = site;
const profile = { version };
let isKnownNotToAsk;

/** The client at work in one home. */
class Work {
  async open(desk) {
    this.desk = desk;
    this.session = await driver.open(desk);
    return this;
  }

  async read() {
    const consents = this.desk.consents.length;
    assert.match(await this.session.call('whoami', {}), /alice/);
    assert.equal(this.desk.consents.length, consents, 'the user was asked again');
  }

  /** Whether the note was stored. `said` is what the client made of it. */
  async tryToWrite(title) {
    this.said = await this.session.call('notes_write', { title, text: 'Hello' });
    return (await server.sql(`SELECT 1 FROM note_record WHERE title = '${title}'`)).length === 1;
  }

  /** Likewise, for a user who does what the client then asks. */
  async write(title) {
    if (await this.tryToWrite(title)) return true;
    if (!driver.reauthenticate) return false;
    await this.session.close();
    await driver.reauthenticate(this.desk, this.said);
    await this.open(this.desk);
    return this.tryToWrite(title);
  }
}

test(`${client} ${version}, with consent accepted as shown`, async (t) => {
  const work = await new Work().open(await site.login('notes'));
  t.after(() => work.session.close());
  isKnownNotToAsk = /cannot ask for it later/.test(work.desk.consents[0].text);

  await t.test('lists', async () => assert.match(String(await work.session.tools()), /notes_write/));
  await t.test('reads', () => work.read());
  await t.test('survives an expiry', async () => {
    await pause((ACCESS_SECONDS + 2) * 1000);
    // Later tokens last an hour, so that no later step meets an expiry as well.
    await site.reconfigure({ mcpServers });
    await work.read();
    Object.assign(profile, describeLogin(tap));
  });
  await t.test('survives a restart', async () => {
    await server.restart();
    await work.read();
  });
  await t.test('writes', async () => assert.ok(await work.write('as shown'), work.said));
});

test(`${client} ${version}, with no browser, and only reading allowed`, async (t) => {
  await server.sql('DELETE FROM grants');
  const desk = await site.login('notes', { headless: true, choose: () => ['notes:read'] });
  desk.choose = (page) => page.ticked;
  const work = await new Work().open(desk);
  t.after(() => work.session.close());

  await t.test('reads', () => work.read());
  const from = tap.exchanges.length;
  const stepsUp = await work.write('later');
  profile.refused = describeStepUp(tap.exchanges.slice(from));
  await t.test('is listed in authz/client/known_clients.c if and only if it does not step up', () =>
    assert.equal(isKnownNotToAsk, !stepsUp, work.said),
  );
  if (stepsUp) return;
  await t.test('writes once the user has pressed the button on /account', async () => {
    const alice = await signIn(tap, 'alice', { browser: desk.browser });
    const offer = (await alice.get('/account')).hidden;
    assert.match((await alice.post('/account/allow', offer)).text, /needs no new login/);
    assert.ok(await work.tryToWrite('later'), work.said);
  });
});

test(`${client} ${version} does on the wire what is recorded`, () => assertRecorded(client, profile));
