// Replies that wait for a backend to start.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { scratch, startPostern } from '../support/postern.mjs';
import { startScripted, textResult } from '../support/servers/scripted.mjs';

const backend = await startScripted();
const signal = join(scratch(), 'start');
const WHEN_TOLD = 'until [ -e "$0" ]; do sleep 0.05; done; exec "$@"';
const { command, args } = backend.entry;
const cold = { command: 'sh', args: ['-c', WHEN_TOLD, signal, command, ...args], allow: ['*'] };
const mcpServers = { cold: { ...cold, streamAfterMs: 50 } };
const server = await startPostern({ config: { mcpServers } });
after(() => server.stop());

const urlOf = (name) => `${server.url}/${name}/mcp`;
const clientOf = (name, token) => new McpClient(urlOf(name), { token, version: PER_REQUEST });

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
