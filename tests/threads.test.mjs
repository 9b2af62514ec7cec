// Everything that crosses threads, at once: each lane of workers, the writer, the readers, key
// rotation, reloads, health and metrics. `tests/run threads` runs it under ThreadSanitizer, whose
// first report ends the server and so fails the test.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { signIn } from './e2e/support/clients/console.mjs';
import { stdioFixture } from './e2e/support/servers/fixture.mjs';
import { makeCertificate, outboundFor, startHttpsHost } from './e2e/support/servers/https-host.mjs';
import { Browser, obtainTokens, REDIRECT_URI } from './e2e/support/clients/login.mjs';
import { connect, ERAS } from './e2e/support/clients/mcp.mjs';
import { accepted, addClient, basic, post } from './e2e/support/clients/oauth.mjs';
import { scratch, startPostern } from './e2e/support/postern.mjs';
import * as load from './e2e/support/workload.mjs';

const SECONDS = Number(process.env.STRESS_SECONDS ?? 8);
const SCRAPER = 'a-token-for-the-scraper';

async function activitiesOn(server, site) {
  const [notesUrl, childUrl] = server.urls;
  const token = await server.token('alice', 'notes');
  const childToken = await server.token('alice', 'child');
  const machine = await addClient(server, 'machine', '--service', 'notes', '--scope', 'notes:read');
  const asMachine = async (path, fields) =>
    accepted(await post(server, path, fields, basic(machine.client_id, machine.client_secret)));
  const browser = await signIn(server, 'alice');
  const get = async (path) => {
    const reply = await fetch(server.url + path, { headers: { authorization: `Bearer ${SCRAPER}` } });
    assert.equal(reply.status, 200, await reply.text());
  };
  const machines = async () => {
    const { access_token } = await asMachine('/token', { grant_type: 'client_credentials' });
    assert.ok((await asMachine('/introspect', { token: access_token })).active);
    await asMachine('/revoke', { token: access_token });
  };
  const documents = (name) => (round) => {
    const client_id = `${site.url}/${name}-${round}.json`;
    const client = { client_id, client_name: 'Published', redirect_uris: [REDIRECT_URI] };
    site.serve(client_id, client);
    return obtainTokens(server, { client, browser });
  };
  const pages = ['/', '/account', '/admin', '/admin/audit', '/admin/grants'];
  const watching = ['/healthz', '/metrics', '/jwks.json'];

  return {
    logins: [0, load.logins(server, 4)],
    wrongPasswords: [500, (i) => new Browser({ user: `nobody${i}` }).visit(`${server.url}/login`)],
    refreshes: [0, load.refreshes(server, await obtainTokens(server, { browser }))],
    machines: [0, machines],
    moreMachines: [0, machines],
    documents: [50, documents('a')],
    moreDocuments: [50, documents('b')],
    notes: [0, load.noteTaking(notesUrl, token, 'a')],
    moreNotes: [0, load.noteTaking(notesUrl, token, 'b')],
    streams: [20, load.droppedStreams(notesUrl, token)],
    refusals: [20, load.refusals(server, notesUrl, await server.token('alice', 'notes', 'notes:read'))],
    child: [20, async (i) => {
      const client = await connect(childUrl, { token: childToken, version: ERAS[i % 2] });
      await load.callTool(client, 'test_simple_text');
    }],
    pages: [0, async (i) => assert.equal((await browser.get(pages[i % pages.length])).status, 200)],
    watching: [0, (i) => get(watching[i % watching.length])],
    rotations: [500, () => server.admin(['key', 'rotate'])],
    reloads: [200, async () => {
      const from = server.stderr.length;
      process.kill(server.pid, 'SIGHUP');
      await server.waitFor('stderr', /the configuration was reloaded/, from);
    }],
  };
}

test('every thread works at once, and each request gets its own answer', async (t) => {
  const certificate = await makeCertificate();
  const site = await startHttpsHost(certificate);
  t.after(() => site.stop());
  const tokenFile = join(scratch(), 'token');
  writeFileSync(tokenFile, SCRAPER);
  const server = await startPostern({
    config: {
      metrics: { tokenFile },
      outbound: outboundFor(certificate),
      mcpServers: { notes: { builtin: 'notes' }, child: stdioFixture() },
    },
  });
  t.after(() => server.stop());
  const counts = await load.repeatFor(SECONDS, await activitiesOn(server, site));
  t.diagnostic(JSON.stringify(counts));
});
