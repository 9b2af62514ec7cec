// Everyday activities of users and clients, each of which checks its own outcome. The soak test and
// the thread test repeat them concurrently.
import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';

import { Browser, obtainTokens } from './clients/login.mjs';
import { connect, ERAS, McpClient, PER_REQUEST } from './clients/mcp.mjs';
import { accepted, assertRefused, post, refresh, register } from './clients/oauth.mjs';

/** `choose(list)` and `choose(count)`, in a sequence that the seed decides. */
export function chooser(seed) {
  return (choices) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    const index = (seed >>> 12) % (choices.length ?? choices);
    return Array.isArray(choices) ? choices[index] : index;
  };
}

/** Repeats each of `{ name: [pauseMs, activity] }` until the time is up; adds to `counts`. */
export function repeatFor(seconds, activities, counts = {}) {
  const deadline = Date.now() + seconds * 1000;
  const loops = Object.entries(activities).map(async ([name, [pauseMs, activity]]) => {
    do {
      await activity(counts[name] ?? 0);
      counts[name] = (counts[name] ?? 0) + 1;
      await pause(Math.max(0, Math.min(pauseMs, deadline - Date.now())));
    } while (Date.now() < deadline);
  });
  return Promise.all(loops).then(() => counts);
}

/** A new client is approved, refreshes and is revoked. The password is typed every `nth` time. */
export function logins(server, nth) {
  let browser;
  return async (round) => {
    if (round % nth === 0) browser = new Browser();
    const tokens = await obtainTokens(server, { browser });
    const { refresh_token: token } = accepted(await refresh(server, tokens));
    accepted(await post(server, '/revoke', { client_id: tokens.client.client_id, token }));
  };
}

export function refreshes(server, tokens) {
  return async () => Object.assign(tokens, accepted(await refresh(server, tokens)));
}

/** The result of a tool, which must have worked. */
export async function callTool(client, name, args, options) {
  const result = await (await client.call(name, args, options)).result();
  assert.ok(!result.isError, JSON.stringify(result));
  return result;
}

export function noteTaking(url, token, prefix = 'note') {
  return async (round) => {
    const client = await connect(url, { token, version: ERAS[round % 2] });
    const note = { title: `${prefix} ${round % 50}`, text: `round${round} `.repeat(200) };
    await callTool(client, 'notes_write', note);
    const found = await callTool(client, 'notes_read', { title: note.title });
    assert.ok(JSON.stringify(found).includes(note.text));
    await callTool(client, 'notes_search', { query: `round${round}` });
    if (client.session && round % 4 === 0) await (await client.delete()).text();
  };
}

/** Opens a stream of either era, and closes the connection without cancelling. */
export function droppedStreams(url, token) {
  return async (round) => {
    const client = await connect(url, { token, version: ERAS[round % 2] });
    const notifications = { resourcesListChanged: true };
    const stream = await (client.version === PER_REQUEST
      ? client.request('subscriptions/listen', { notifications })
      : client.get());
    assert.deepEqual([stream.status, stream.isStream], [200, true]);
    stream.close();
  };
}

/** `readOnly` is a token for the notes at `url` that may not write. */
export function refusals(server, url, readOnly) {
  const write = (token) => new McpClient(url, { token, version: PER_REQUEST }).call('notes_write');
  const expect = async (status, reply) => {
    await reply.text();
    assert.equal(reply.status, status);
  };
  return async (round) => {
    await expect(401, await write(undefined));
    await expect(401, await write(`guess${round}`));
    await expect(403, await write(readOnly));
    await expect(400, await new McpClient(url, { token: readOnly }).post('{"jsonrpc":'));
    const stranger = { client: { client_id: `nobody${round}` }, refresh_token: 'guess' };
    assertRefused(await refresh(server, stranger), 401, 'invalid_client');
    assert.equal((await register(server, { redirect_uris: ['javascript:1'] })).status, 400);
    assert.equal((await new Browser().send(`${server.url}/authorize?client_id=x`)).status, 400);
  };
}
