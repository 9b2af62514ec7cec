// How many instances run, and for how long they may act for their user.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { decodeJwt } from 'jose';
import { obtainTokens } from '../support/clients/login.mjs';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { echo, failure, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const WARM_UPS_AT_ONCE = 16;
const claimsOf = ({ headers }) => decodeJwt(headers['x-postern-assertion']);

/** Makes a call, and returns the child or session that got it. */
async function peerOf(testbed, name, options) {
  await echo(await testbed.client(name, options));
  return (await testbed.backends[name].call('echo')).peer;
}

test('warm-ups take turns, but one that a client waits for starts at once', async (t) => {
  const testbed = testbedFor(t);
  const slow = await testbed.add('slow0', HANDSHAKE, 'stdio', { era: 'handshake' });
  const { initialize } = slow.handlers;
  slow.handlers.initialize = () => {};
  for (let i = 1; i < WARM_UPS_AT_ONCE + 2; i++) testbed.services[`slow${i}`] = testbed.services.slow0;
  await testbed.add('wanted', HANDSHAKE, 'stdio');
  await testbed.start();
  const greetings = [];
  while (greetings.length < WARM_UPS_AT_ONCE) greetings.push(await slow.take('initialize'));
  await echo(await testbed.client('wanted'));
  assert.equal(slow.peers.length, WARM_UPS_AT_ONCE);
  initialize(greetings[0]);
  initialize(await slow.take('initialize'));
  await slow.take('initialize');
});

test("at the overall cap another service's idle child makes room, and a busy one does not", async (t) => {
  const testbed = testbedFor(t);
  for (const name of ['first', 'second']) await testbed.add(name, HANDSHAKE, 'stdio');
  await testbed.add('upstream', HANDSHAKE, 'http');
  await testbed.start({ config: { limits: { childrenOverall: 1 } } });
  const reply = (await testbed.client('first')).call('work');
  const call = await testbed.backends.first.call();
  const second = await testbed.client('second');
  assert.match(await failure(second.call('echo')), /limits\.childrenOverall/);
  await echo(await testbed.client('upstream'));
  call.replyText('done');
  await (await reply).result();
  await echo(second);
  await call.peer.closed;
});

test("withdrawn access ends that user's child and upstream session, and no other", async (t) => {
  const testbed = testbedFor(t);
  const allow = ['@staff'];
  await testbed.add('child', HANDSHAKE, 'stdio', { allow });
  const upstream = await testbed.add('upstream', HANDSHAKE, 'http', { allow });
  const reload = (services) => {
    testbed.server.writeConfig({ mcpServers: services });
    process.kill(testbed.server.pid, 'SIGHUP');
  };
  const narrowed = Object.entries(testbed.services).map(([name, entry]) => [name, { ...entry, allow: ['alice'] }]);
  const ways = {
    disabled: () => testbed.server.admin(['user', 'disable', 'disabled']),
    removed: () => testbed.server.sql("DELETE FROM users WHERE name = 'removed'"),
    left: () => testbed.server.admin(['user', 'groups', 'left', '--leave', 'staff']),
    unlisted: () => reload(Object.fromEntries(narrowed)),
  };
  const users = ['alice', ...Object.keys(ways)];
  await testbed.start({ users: Object.fromEntries(users.map((user) => [user, {}])) });
  for (const user of users) await testbed.server.admin(['user', 'groups', user, '--join', 'staff']);
  const peersOf = async (user) => [await peerOf(testbed, 'child', { user }), await peerOf(testbed, 'upstream', { user })];
  const kept = await peersOf('alice');
  for (const [user, withdraw] of Object.entries(ways)) {
    const [child, session] = await peersOf(user);
    await withdraw();
    await Promise.all([child.closed, session.seen('DELETE'), (await session.seen('GET')).closed]);
  }
  for (const [index, peer] of (await peersOf('alice')).entries()) assert.ok(peer === kept[index]);
  assert.ok(!upstream.log.some(({ peer, method }) => peer === kept[1] && method === 'DELETE'));
});

test('a session ends with the last grant of its client', async (t) => {
  const testbed = testbedFor(t);
  await testbed.add('s', HANDSHAKE, 'http');
  await testbed.start();
  const { access_token: token } = await obtainTokens(testbed.server, { resource: testbed.url('s'), scope: 's:write' });
  const session = await peerOf(testbed, 's', { token });
  await testbed.server.sql('DELETE FROM grants');
  await session.seen('DELETE');
});

test("an upstream's standing stream is opened anew when the user's groups change", async (t) => {
  const testbed = testbedFor(t);
  const streams = { old: [HANDSHAKE, 'GET'], new: [PER_REQUEST, 'subscriptions/listen'] };
  for (const [name, [version]] of Object.entries(streams)) await testbed.add(name, version, 'http');
  await testbed.start({ users: TWO_USERS });
  for (const [name, [, method]] of Object.entries(streams)) {
    const peer = await peerOf(testbed, name, { user: 'bob' });
    const stale = peer.log.findLast((seen) => seen.method === method);
    await testbed.server.admin(['user', 'groups', 'bob', '--join', name]);
    await peer.seen((seen) => seen.method === method && claimsOf(seen).groups.includes(name));
    await stale.closed;
  }
});

test('sessions that name the old issuer end when publicUrl changes', async (t) => {
  const testbed = testbedFor(t);
  const own = await testbed.add('own', HANDSHAKE, 'http');
  await testbed.add('shared', HANDSHAKE, 'http', { isolation: 'shared' });
  await testbed.start();
  const sessions = [await peerOf(testbed, 'own'), await peerOf(testbed, 'shared')];
  const publicUrl = 'https://moved.example';
  testbed.server.writeConfig({ publicUrl, mcpServers: testbed.services });
  process.kill(testbed.server.pid, 'SIGHUP');
  for (const session of sessions) await session.seen('DELETE');
  await own.seen((seen) => claimsOf(seen).iss === publicUrl);
});
