// What the tests of connections share: services that take the secret "key", and ways to store it.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';

export const newKey = () => `key-${randomBytes(18).toString('base64url')}`;

/** The settings that give a scripted backend each user's own key. */
export const keyed = (transport) => ({
  allow: ['*'],
  ...(transport === 'stdio'
    ? { env: { KEY: 'Bearer ${secret:key}' }, sandbox: false }
    : { headers: { Authorization: 'Bearer ${secret:key}' } }),
});

/** Has a scripted backend answer the tool `echo` with the key that it was given. */
export function echoKey(backend) {
  backend.handlers['tools/call'] = (call) => {
    const given = call.headers?.authorization ?? call.peer.env.KEY;
    if (call.params.name === 'echo') call.replyText(given.slice('Bearer '.length));
  };
  return backend;
}

export const secretCommand = (server, verb, user, service, input, ...more) =>
  server.command(['secret', verb, 'key', '--user', user, '--service', service, ...more], { input });

/** Stores a key with `postern secret set`, and returns it. */
export async function setKey(server, user, service, key = newKey()) {
  const { status, stderr } = await secretCommand(server, 'set', user, service, `${key}\n`);
  assert.equal(status, 0, stderr);
  return key;
}

export const keySeen = async (client) => (await (await client.call('echo')).result()).content[0].text;

export const toolNames = async (client) => (await client.result('tools/list')).tools.map(({ name }) => name);
