// When postern fetches a backend's tools, and when it answers from the warm-up's list.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { echo, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const reading = (name) => tool(name, { readOnlyHint: true });
const names = ({ tools }) => tools.map(({ name }) => name);
const listsOf = (peer) => peer.log.filter(({ method }) => method === 'tools/list').length;

/** Lists these pages, which the test may change. */
function serveInPages(backend, pages) {
  backend.handlers['tools/list'] = (call) => {
    const index = Number(call.params?.cursor ?? 0);
    call.reply({ tools: pages[index], ...(pages[index + 1] && { nextCursor: `${index + 1}` }) });
  };
}

async function listAll(client) {
  const pages = [await client.result('tools/list')];
  while (pages.at(-1).nextCursor !== undefined) {
    assert.ok(pages.length < 10, 'the list does not end');
    pages.push(await client.result('tools/list', { cursor: pages.at(-1).nextCursor }));
  }
  return pages.flatMap(names);
}

/** Keeps users' children starting. The result lets the next of them finish, and gives its peer. */
function holdLaunches(backend) {
  const method = backend.version === HANDSHAKE ? 'initialize' : 'server/discover';
  const greet = backend.handlers[method];
  backend.handlers[method] = (call) => call.peer.env.POSTERN_USER || greet(call);
  const next = () => backend.take((seen) => seen.method === method && seen.peer.env.POSTERN_USER);
  return async (meanwhile) => {
    const call = await next();
    await meanwhile?.();
    greet(call);
    return call.peer;
  };
}

/** Adds a service for outwait(). */
const addControl = async (testbed) => holdLaunches(await testbed.add('control', HANDSHAKE, 'stdio'));

/** Lasts for as long as it takes to be given the warm-up's list. */
const outwait = async (testbed) => listAll(await testbed.client('control'));

describe('while a child starts', { concurrency: true }, () => {
  for (const version of [HANDSHAKE, PER_REQUEST]) {
    test(`tools/list of ${version} is answered from the warm-up, whole and filtered`, async (t) => {
      const testbed = testbedFor(t);
      const backend = await testbed.add('s', version, 'stdio', { excludeTools: ['hidden'] });
      serveInPages(backend, [[tool('work'), tool('hidden')], [reading('echo')]]);
      const release = holdLaunches(backend);
      await testbed.start();
      const client = await testbed.client('s', { version });
      assert.deepEqual(await listAll(client), ['work', 'echo']);
      await Promise.all([echo(client), release()]);
    });
  }

  test("that list allows no call, and is dropped once a user's own differs", async (t) => {
    const testbed = testbedFor(t);
    const backend = await testbed.add('s', HANDSHAKE, 'stdio');
    backend.handlers['tools/list'] = (call) => {
      const user = call.peer.env.POSTERN_USER;
      call.reply({ tools: user ? [tool('echo'), tool(`of-${user}`)] : [reading('echo')] });
    };
    const release = holdLaunches(backend);
    await addControl(testbed);
    await testbed.start({ users: TWO_USERS });
    const alice = await testbed.client('s', { access: 'read' });
    const stream = await testbed.follow(alice);
    assert.deepEqual(await listAll(alice), ['echo']);
    const [refused] = await Promise.all([alice.call('echo'), release()]);
    assert.equal(refused.status, 403);
    assert.equal((await stream.next()).method, 'notifications/tools/list_changed');
    assert.deepEqual(backend.called, []);

    const bob = await testbed.client('s', { user: 'bob' });
    const [listed] = await Promise.all([listAll(bob), release(() => outwait(testbed))]);
    assert.deepEqual(listed, ['echo', 'of-bob']);
  });

  test('a client of MCP Apps waits for its own list', async (t) => {
    const testbed = testbedFor(t);
    const backend = await testbed.add('s', HANDSHAKE, 'stdio');
    backend.handlers['tools/list'] = (call) => call.reply({ tools: [tool(call.peer.env.POSTERN_USER ? 'widget' : 'text')] });
    const release = holdLaunches(backend);
    await addControl(testbed);
    await testbed.start();
    const client = await testbed.client('s', { capabilities: { extensions: { 'io.modelcontextprotocol/ui': {} } } });
    const [listed] = await Promise.all([listAll(client), release(() => outwait(testbed))]);
    assert.deepEqual(listed, ['widget']);
  });
});

test("a client's list makes the next call fetch the tools again only if they have changed", async (t) => {
  const testbed = testbedFor(t);
  const backend = await testbed.add('s', HANDSHAKE, 'stdio');
  const pages = [[tool('work')], [reading('echo')], [reading('look')]];
  serveInPages(backend, pages);
  await testbed.start();
  const reader = await testbed.client('s', { access: 'read' });
  await echo(reader);
  const { peer } = await backend.call('echo');
  await listAll(reader);
  await echo(reader);
  assert.equal(listsOf(peer), 2 * pages.length);

  for (const [change, name] of [[() => pages.pop(), 'look'], [() => (pages[1] = [tool('echo')]), 'echo']]) {
    change();
    await listAll(reader);
    assert.equal((await reader.call(name)).status, 403);
  }
});

test('a list ends where a cursor or a page repeats, and its tools are callable', async (t) => {
  const testbed = testbedFor(t);
  let serial = 0;
  const listings = {
    stuck: () => ({ tools: [tool('work'), reading('echo')], nextCursor: 'same' }),
    echoing: (cursor) => ({ tools: [cursor ? reading('echo') : tool('work')], nextCursor: 'same' }),
    counting: () => ({ tools: [tool('work'), reading('echo')], nextCursor: `${++serial}` }),
  };
  for (const [name, page] of Object.entries(listings)) {
    (await testbed.add(name, HANDSHAKE, 'stdio')).handlers['tools/list'] = (call) => call.reply(page(call.params?.cursor));
  }
  await testbed.start();
  for (const name of Object.keys(listings)) {
    const reader = await testbed.client(name, { access: 'read' });
    await echo(reader);
    assert.deepEqual(await listAll(reader), ['work', 'echo'], name);
  }
});

test('the tools of a server that does not declare any are callable', async (t) => {
  const testbed = testbedFor(t);
  const listing = await testbed.add('listing', HANDSHAKE, 'stdio', { excludeTools: ['work'] });
  const refusing = await testbed.add('refusing', HANDSHAKE, 'stdio');
  refusing.handlers['tools/list'] = (call) => call.fail(-32603);
  for (const backend of [listing, refusing]) delete backend.capabilities.tools;
  await testbed.start();
  for (const name of ['listing', 'refusing']) await echo(await testbed.client(name));
});
