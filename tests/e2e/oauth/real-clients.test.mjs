// Replays what real clients do on the wire. tests/clients/run keeps the recordings true.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { authorizationRequest, redemption, requestTokens } from '../support/clients/login.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { accepted, refresh, register } from '../support/clients/oauth.mjs';
import { ROOT, startPostern } from '../support/postern.mjs';

const [READ, WRITE] = ['notes:read', 'notes:write'];
const mcpServers = { notes: { builtin: 'notes' }, other: { builtin: 'notes' } };
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());
const alice = await signIn(server, 'alice');
const recorded = readFileSync(join(ROOT, 'tests/e2e/fixture/real-clients.json'), 'utf8');
const profiles = JSON.parse(recorded.replaceAll('ISSUER', server.url));

class Replay {
  constructor(profile) {
    this.profile = profile;
  }

  async register() {
    this.client = accepted(await register(server, this.profile.registration), 201);
  }

  /** Returns the boxes that were ticked. They stay so, unless `ticks` says otherwise. */
  async authorize({ scope, ticks } = {}) {
    const parameters = { resource: undefined, ...this.profile.authorization, ...(scope && { scope }) };
    const request = authorizationRequest(server, this.client, parameters);
    const page = await alice.open(request.url);
    const { location } = await alice.submit(page, { decision: 'allow', scope: ticks ?? page.ticked });
    this.tokens = await requestTokens(server, redemption(this.client, request, location));
    this.mcp = await connect(server.urls[0], { token: this.tokens.access_token, version: this.profile.protocol });
    return page.ticked;
  }

  async refresh(fields) {
    this.tokens = accepted(await refresh(server, { ...this.tokens, client: this.client }, fields));
    this.mcp.token = this.tokens.access_token;
  }

  async status(tool, args) {
    const headers = this.profile.omitsVersionHeader ? { 'mcp-protocol-version': undefined } : {};
    const reply = await this.mcp.call(tool, args, { headers });
    const { result } = await reply.answer();
    assert.ok(reply.status !== 200 || !result.isError);
    return reply.status;
  }

  /** The status of a write, after the client has done what it does about a 403. */
  async write() {
    const write = () => this.status('notes_write', { title: 'a', text: 'b' });
    const status = await write();
    if (status !== 403) return status;
    const { does, scope, registersAnew } = this.profile.refused;
    if (registersAnew) await this.register();
    if (does === 'authorize') await this.authorize({ scope });
    if (does === 'refresh') await this.refresh({ ...this.profile.refresh, scope });
    return write();
  }
}

for (const [name, profile] of Object.entries(profiles)) {
  test(`${name} ${profile.version} lists, refreshes, and writes with consent as shown`, async () => {
    await server.sql('DELETE FROM grants');
    const replay = new Replay(profile);
    await replay.register();
    const ticked = await replay.authorize();
    assert.deepEqual(ticked, profile.refused.does === 'authorize' ? [READ] : [READ, WRITE]);
    assert.match(JSON.stringify(await replay.mcp.result('tools/list')), /notes_write/);
    if (profile.listen) {
      const stream = await replay.mcp.request('subscriptions/listen', { notifications: profile.listen });
      // A stream outlasts its token if it is for list changes alone.
      const honoured = Object.keys((await stream.next()).params.notifications);
      assert.match(honoured.join(' '), /^(\w+ListChanged ?)+$/);
      stream.close();
    }

    await server.sql("UPDATE tokens SET expires_at = datetime('now') WHERE kind = 'access'");
    assert.equal(await replay.status('whoami'), 401);
    await replay.refresh(profile.refresh);
    assert.equal(await replay.status('whoami'), 200);
    assert.equal(await replay.write(), 200);
  });

  if (profile.refused.does === 'authorize') continue;
  test(`${name} ${profile.version} writes once the user allows it on /account`, async () => {
    await server.sql('DELETE FROM grants');
    const replay = new Replay(profile);
    await replay.register();
    await replay.authorize({ ticks: [READ] });
    assert.equal(await replay.write(), 403);
    await alice.post('/account/allow', (await alice.get('/account')).hidden);
    assert.equal(await replay.write(), 200);
  });
}
