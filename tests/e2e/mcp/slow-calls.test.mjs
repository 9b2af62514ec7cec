// Calls that outlast their token, and replies that wait for a backend to start.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { Browser, obtainTokens } from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, post, refresh } from '../support/clients/oauth.mjs';
import { scratch, startPostern } from '../support/postern.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

const backend = await startScripted();
const signal = join(scratch(), 'start');
const WHEN_TOLD = 'until [ -e "$0" ]; do sleep 0.05; done; exec "$@"';
const { command, args } = backend.entry;
const cold = { command: 'sh', args: ['-c', WHEN_TOLD, signal, command, ...args], allow: ['*'] };
const mcpServers = {
  warm: { ...backend.entry, streamAfterMs: 1 },
  cold: { ...cold, streamAfterMs: 50 },
};
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());

const browser = new Browser();
const urlOf = (name) => `${server.url}/${name}/mcp`;
const clientOf = (name, token) => new McpClient(urlOf(name), { token, version: PER_REQUEST });
let serial = 0;

/** A grant whose token has four seconds to run when a writing call and a stream begin with it. */
async function nearExpiry() {
  const options = { browser, resource: urlOf('warm'), scope: 'warm:write' };
  const tokens = await obtainTokens(server, options);
  const client = clientOf('warm', tokens.access_token);
  await (await client.call('look')).result();
  const ofClient = `client_id = '${tokens.client.client_id}' AND kind = 'access'`;
  const shorten = (when, which = 'min') =>
    server.sql(`UPDATE tokens SET expires_at = datetime('now', '${when}')
      WHERE id = (SELECT ${which}(id) FROM tokens WHERE ${ofClient})`);
  await shorten('+4 seconds');
  const hold = `call ${++serial}`;
  const notifications = { toolsListChanged: true };
  const [reply, stream] = await Promise.all([
    client.call('change', { hold }),
    client.request('subscriptions/listen', { notifications }),
  ]);
  /** Resolves once the token has run out, which ends the stream whatever else is live. */
  const expired = async () => assert.match((await stream.answer()).error.message, /expired/);
  return { tokens, reply, held: await backend.held(hold), shorten, expired };
}

const assertEnded = async (reply, why) => assert.match((await reply.answer()).error.message, why);

test('a call whose token runs out', { concurrency: true }, async (t) => {
  await browser.visit(`${server.url}/`);
  const cases = {
    async 'finishes if its client has refreshed'({ tokens, reply, held, expired }) {
      accepted(await refresh(server, tokens));
      await expired();
      held.replyText('in time');
      assert.deepEqual((await reply.result()).content, textResult('in time').content);
    },
    async 'ends if its client has not'({ reply }) {
      await assertEnded(reply, /expired/);
    },
    async 'ends if the newer token lacks its scope'({ tokens, reply }) {
      accepted(await refresh(server, tokens, { scope: 'warm:read' }));
      await assertEnded(reply, /expired/);
    },
    async 'ends if it was cut short, whatever else is live'({ tokens, reply, shorten }) {
      accepted(await refresh(server, tokens));
      await shorten('-5 seconds');
      await assertEnded(reply, /expired/);
    },
    async 'ends with the revocation of the newer token'({ tokens, reply, expired }) {
      const { access_token: token } = accepted(await refresh(server, tokens));
      await expired();
      accepted(await post(server, '/revoke', { client_id: tokens.client.client_id, token }));
      const revoked = performance.now();
      await assertEnded(reply, /revoked/);
      assert.ok(performance.now() - revoked < 2000);
    },
  };
  await Promise.all(
    Object.entries(cases).map(([name, check]) => t.test(name, async () => check(await nearExpiry()))),
  );
});

test('while a backend starts, a reply becomes a stream unless it may yet be a 403', async () => {
  const writer = await server.token('alice', 'cold');
  const reader = await server.token('alice', 'cold', 'cold:read');
  const handshake = new McpClient(urlOf('cold'), { token: reader });
  const mayStepUp = clientOf('cold', reader).call('change');
  const [opening, listing, calling] = await Promise.all([
    handshake.initialize(),
    clientOf('cold', reader).request('tools/list'),
    clientOf('cold', writer).call('change'),
  ]);
  assert.ok(opening.isStream && listing.isStream && calling.isStream);

  writeFileSync(signal, '');
  assert.equal((await mayStepUp).status, 403);
  assert.equal((await listing.result()).tools.length, 2);
  assert.deepEqual((await calling.result()).content, textResult('ran change').content);
  assert.equal((await opening.result()).serverInfo.name, 'scripted');
  handshake.session = opening.headers['mcp-session-id'];
  assert.equal((await handshake.delete()).status, 200);
});
