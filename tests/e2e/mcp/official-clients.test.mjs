// The official clients, from a bare URL through sign-in and consent to a tool's result.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';

import * as current from '@modelcontextprotocol/client';
import { UnauthorizedError } from '@modelcontextprotocol/sdk/client/auth.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

import { Browser, MemoryProvider } from '../support/clients/login.mjs';
import { packageProgram, scratch, startPostern } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';

const first = { Client, StreamableHTTPClientTransport, UnauthorizedError };
const CLIENTS = [
  { name: 'client 2.x, legacy', sdk: current, mode: 'legacy', version: '2025-11-25' },
  { name: 'client 2.x, auto', sdk: current, mode: 'auto', version: '2026-07-28' },
  { name: 'client 2.x, pinned', sdk: current, mode: { pin: '2026-07-28' }, version: '2026-07-28' },
  { name: 'sdk 1.x', sdk: first, version: '2025-11-25' },
];

const folder = scratch();
const hello = join(folder, 'hello.txt');
writeFileSync(hello, 'hello from a file');

const SERVICES = [
  {
    name: 'notes',
    args: [],
    read: [{ name: 'whoami', arguments: {} }, /alice/],
    write: (text) => ({ name: 'notes_write', arguments: { title: 'written', text } }),
    written: async (app) =>
      textOf(await app.client.callTool({ name: 'notes_read', arguments: { title: 'written' } })),
  },
  {
    name: 'mcp',
    args: ['--', packageProgram('mcp-server-filesystem'), folder],
    read: [{ name: 'read_text_file', arguments: { path: hello } }, /from a file/],
    write: (content) => ({ name: 'write_file', arguments: { path: join(folder, 'new'), content } }),
    written: () => readFileSync(join(folder, 'new'), 'utf8'),
  },
];

function textOf(result) {
  assert.ok(!result.isError, JSON.stringify(result));
  return result.content[0].text;
}

/** An application built on one of the SDKs, and the user who sits in front of it. */
class App {
  provider = new MemoryProvider();
  browser = new Browser();

  constructor({ sdk, mode }, url) {
    Object.assign(this, { sdk, mode, url });
  }

  connect() {
    const options = this.mode ? { versionNegotiation: { mode: this.mode } } : {};
    this.client = new this.sdk.Client({ name: 'test', version: '1' }, options);
    this.transport = new this.sdk.StreamableHTTPClientTransport(new URL(this.url), {
      authProvider: this.provider,
    });
    return this.client.connect(this.transport);
  }

  /** `action` must stop for want of a login, which the user then completes. */
  async logInAfter(action) {
    await assert.rejects(action, this.sdk.UnauthorizedError);
    const { authorizationUrl } = this.provider;
    const { searchParams } = await this.browser.authorize(authorizationUrl);
    assert.equal(searchParams.get('state'), authorizationUrl.searchParams.get('state'));
    await this.transport.finishAuth(this.mode ? searchParams : searchParams.get('code'));
    return this.provider.tokens();
  }
}

for (const service of SERVICES) {
  describe(`postern serve ${service.args.length ? '-- server-filesystem' : '(notes)'}`, () => {
    let server;
    before(async () => (server = await startPostern({ args: service.args })));
    after(() => server.stop());

    for (const kind of CLIENTS) {
      test(`${kind.name} logs in and calls a tool`, async (t) => {
        proves(t, 'flow:oauth:authorization-code-roundtrip', 'client-auth:dcr');
        const app = new App(kind, server.urls[0]);
        t.after(() => app.client.close());
        const [readCall, readResult] = service.read;

        assert.equal((await app.logInAfter(app.connect())).scope, `${service.name}:read`);
        await app.connect();
        assert.equal(app.transport.protocolVersion, kind.version);
        const { tools } = await app.client.listTools();
        assert.ok(tools.some(({ name }) => name === readCall.name));
        assert.match(textOf(await app.client.callTool(readCall)), readResult);

        if (kind.sdk === current) {
          await t.test('then steps up for a write', async () => {
            const write = () => app.client.callTool(service.write(kind.name));
            const { scope } = await app.logInAfter(write());
            assert.equal(scope, `${service.name}:read ${service.name}:write`);
            textOf(await write());
            assert.ok((await service.written(app)).includes(kind.name));
          });
        }

        await t.test('then refreshes an expired token unasked', async (t) => {
          proves(t, 'client-auth:refresh:transparent');
          const old = app.provider.tokens();
          await server.sql(`UPDATE tokens SET expires_at = datetime('now', '-1 second')
            WHERE kind = 'access'`);
          assert.match(textOf(await app.client.callTool(readCall)), readResult);
          assert.notEqual(app.provider.tokens().refresh_token, old.refresh_token);
          assert.equal(app.provider.tokens().scope, old.scope);
        });
      });
    }
  });
}
