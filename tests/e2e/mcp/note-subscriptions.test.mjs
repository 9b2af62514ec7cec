// Clients differ in which characters of a title they escape.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { connect, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';

test('a subscriber hears of a note under its own spelling of the URI', async (t) => {
  const server = await startPostern();
  t.after(() => server.stop());
  const token = await server.token('alice', 'notes');
  const client = await connect(server.urls[0], { token, version: PER_REQUEST });
  const streams = new Map();
  for (const uri of ["note:///Bob's%20%C3%A9", 'note:///Bob%27s%20%c3%a9']) {
    const notifications = { resourceSubscriptions: [uri] };
    streams.set(uri, await client.request('subscriptions/listen', { notifications }));
    await streams.get(uri).next();
  }
  await (await client.call('notes_write', { title: "Bob's é", text: 'x' })).result();
  for (const [uri, stream] of streams) assert.equal((await stream.next()).params.uri, uri);
});
