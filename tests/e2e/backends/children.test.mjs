// stdio servers: how they are started, what they are given, how they misbehave and how they end.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { chmodSync, chownSync, copyFileSync, existsSync, mkdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, afterEach, before, describe, test } from 'node:test';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { BINARY, scratch } from '../support/postern.mjs';
import { proves } from '../support/proves.mjs';
import { textResult } from '../support/servers/scripted.mjs';
import { echo, failure, Testbed, testbedFor, TWO_USERS } from '../support/testbed.mjs';

const methodsOf = (backend, peer) =>
  backend.log.filter((seen) => seen.peer === peer).map(({ method }) => method);

/** Runs the backend's command through a shell script, which has it as "$@". */
function wrap(testbed, name, script) {
  const { command, args } = testbed.services[name];
  Object.assign(testbed.services[name], { command: 'sh', args: ['-c', script, 'sh', command, ...args] });
}

/** The fields of /proc/PID/stat that follow the name, or nothing if the process has gone. */
function processOf(pid) {
  try {
    const [state, parent, group] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
    return state === 'Z' ? undefined : { parent: Number(parent), group: Number(group) };
  } catch {
    return undefined;
  }
}

describe('a child', () => {
  const testbed = new Testbed();
  const homes = realpathSync(scratch());
  before(async () => {
    mkdirSync(join(homes, 'alice'));
    await testbed.add('old', HANDSHAKE, 'stdio');
    await testbed.add('new', PER_REQUEST, 'stdio');
    const own = await testbed.add('own', HANDSHAKE, 'stdio', {
      env: { GREETING: 'hello ${user}', TZ: 'Europe/Oslo', POSTERN_USER: 'mallory' },
      cwd: `${homes}/\${user}`,
    });
    testbed.services.own.args = [...own.entry.args, '--for=${user}', '$(two words)', ''];
    await testbed.add('noisy', HANDSHAKE, 'stdio');
    wrap(testbed, 'noisy', 'echo "Banner v1"; echo "{not json"; echo \'{"log":1}\'; echo \'{"jsonrpc":"2.0","id":1}\' >&2; head -c 3000000 /dev/zero | tr "\\0" "x" | fold >&2; exec "$@"');
    await testbed.add('counted', HANDSHAKE, 'stdio');
    wrap(testbed, 'counted', 'echo "descriptors:" $(ls /proc/self/fd) >&2; exec "$@"');
    await testbed.add('hasty', HANDSHAKE, 'stdio', { callSeconds: 1 });
    testbed.services.unset = { command: 'sh', env: { KEY: '${POSTERN_TEST_NEVER_SET}' } };
    await testbed.start({
      users: TWO_USERS,
      env: { SERVER_SECRET: 'hunter2' },
      config: { limits: { messageBytes: 2_000_000 } },
    });
  });
  afterEach(() => testbed.reset());
  after(() => testbed.stop());

  test('is warmed up at start, and a handshake starts no other', async (t) => {
    proves(t, 'transport:stdio:clean-shutdown');
    for (const name of ['old', 'new']) {
      const backend = testbed.backends[name];
      const { peer } = await backend.take('tools/list');
      assert.equal(peer.env.POSTERN_USER, undefined);
      await peer.closed;
      const probe = name === 'old' ? ['initialize', 'notifications/initialized'] : [];
      assert.deepEqual(methodsOf(backend, peer), ['server/discover', ...probe, 'tools/list']);
      for (let i = 0; i < 3; i++) assert.equal((await testbed.client(name)).server.serverInfo.name, 'scripted');
      assert.equal(backend.peers.length, name === 'old' ? 1 : 2); // the second tells that it has no handshake
    }
    assert.equal(testbed.backends.own.peers.length, 0);
  });

  test('serves all sessions of one user and client, and is greeted in the era that it has', async (t) => {
    proves(t, 'transport:stdio');
    const backend = testbed.backends.old;
    for (const version of [HANDSHAKE, HANDSHAKE, PER_REQUEST]) await echo(await testbed.client('old', { version }));
    assert.equal(backend.peers.length, 2);
    assert.equal(methodsOf(backend, backend.peers[1])[0], 'initialize');
    await echo(await testbed.client('old', { user: 'bob' }));
    await echo(await testbed.client('old', { capabilities: { sampling: {} } }));
    assert.deepEqual(backend.peers.slice(1).map(({ env }) => env.POSTERN_USER), ['alice', 'bob', 'alice']);

    for (const capabilities of [{}, { sampling: {} }]) await echo(await testbed.client('new', { capabilities }));
    assert.equal(testbed.backends.new.peers.length, 3);
  });

  test('gets its user, a minimal environment and a process group of its own', async () => {
    await echo(await testbed.client('own'));
    const [peer] = testbed.backends.own.peers;
    assert.deepEqual(peer.args, ['--for=alice', '$(two words)', '']);
    assert.equal(peer.cwd, join(homes, 'alice'));
    const { GREETING, TZ, POSTERN_USER, ...rest } = peer.env;
    assert.deepEqual([GREETING, TZ, POSTERN_USER], ['hello alice', 'Europe/Oslo', 'alice']);
    const harmless = ['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'TERM', 'LANG', 'LC_ALL', 'TMPDIR'];
    assert.deepEqual(Object.keys(rest).filter((name) => !harmless.includes(name)), []);
    assert.equal(processOf(peer.pid).group, peer.pid);
  });

  test('has a keeper that killing postern by name would spare', async () => {
    await echo(await testbed.client('own'));
    const keeper = processOf(testbed.backends.own.peers[0].pid).parent;
    assert.equal(readFileSync(`/proc/${keeper}/comm`, 'utf8'), 'mcp-keeper\n');
  });

  test('inherits no descriptor but its three', async () => {
    const [, descriptors] = await testbed.server.waitFor('stderr', /descriptors: (.*)\n/);
    assert.equal(descriptors, '0 1 2 3'); // 3 is the directory that ls is reading
  });

  test('that cannot start fails its own calls and says why', async () => {
    writeFileSync(join(homes, 'bob'), 'a file, where a folder would be made');
    const homeless = await testbed.client('own', { user: 'bob', version: PER_REQUEST });
    assert.match(await failure(homeless.call('echo')), /"own".*cannot enter the directory.*bob/);
    const unset = await testbed.client('unset', { version: PER_REQUEST });
    assert.match(await failure(unset.call('echo')), /POSTERN_TEST_NEVER_SET/);
    await echo(await testbed.client('own'));
  });

  test('may print banners and flood stderr, which are logged within a limit', async (t) => {
    proves(t, 'transport:stdio:stderr-passthrough');
    await echo(await testbed.client('noisy'));
    await testbed.server.waitFor('stderr', /noisy: too much output/);
    assert.match(testbed.server.stderr, /noisy: stderr: \{"jsonrpc":"2.0","id":1\}/);
    assert.ok(testbed.server.stderr.length < 300_000);
  });

  test('has what is no message skipped and logged, and never relayed', async (t) => {
    proves(t, 'transport:stdio:stream-purity');
    const reply = (await testbed.client('old')).call('work');
    const call = await testbed.backends.old.call();
    for (const junk of ['', 'Ready \u001b[32m!', '[1,2]', '42', `{"id":${call.id},"msg":"log"}`]) call.send(junk);
    call.finish(`${JSON.stringify({ jsonrpc: '2.0', id: call.id, result: textResult('done') })}\r`);
    assert.deepEqual(await (await reply).rest(), [{ jsonrpc: '2.0', id: 2, result: textResult('done') }]);
    await testbed.server.waitFor('stderr', /old: skipped: Ready/);
    assert.ok(!testbed.server.stderr.includes('\u001b'));
    assert.ok(testbed.backends.old.log.every(({ message }) => message.jsonrpc === '2.0'));
  });

  test('gets a pretty-printed request as one line', async (t) => {
    proves(t, 'transport:stdio:no-embedded-newlines');
    const params = { name: 'echo', arguments: { text: 'two\nlines', more: [1, {}] } };
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }, null, 2);
    const reply = await (await testbed.client('old')).post(body.replaceAll('\n', '\r\n'));
    assert.deepEqual(await reply.result(), textResult('two\nlines'));
    assert.deepEqual((await testbed.backends.old.call('echo')).params, params);
  });

  test('fails only the call whose answer is too long or unreadable', async () => {
    const client = await testbed.client('old');
    const long = JSON.stringify(textResult('"}]{\\'.repeat(500_000)));
    const bystander = client.call('look');
    for (const [answer, why] of [
      [(id) => `{"jsonrpc":"2.0","id":${id},"result":${long}}`, /messageBytes/],
      [(id) => `{"result":${long},"jsonrpc":"2.0","id":${id}}`, /messageBytes/],
      [(id) => `{"jsonrpc":"2.0","id":${id},"result":{"a":NaN}}`, /cannot be relayed/],
      [(id) => `{"jsonrpc":"2.0","id":${id},"result":null}`, /cannot be relayed/],
    ]) {
      const reply = client.call('work');
      const call = await testbed.backends.old.call();
      call.send(answer(call.id));
      assert.match(await failure(reply), why);
    }
    (await testbed.backends.old.call('look')).reply(textResult('unharmed'));
    assert.deepEqual(await (await bystander).result(), textResult('unharmed'));
  });

  test('gets an answer to every request, though nobody could be asked', async () => {
    await echo(await testbed.client('old'));
    const { peer } = await testbed.backends.old.call('echo');
    assert.equal((await peer.request('roots/list').response).error.code, -32601);
    assert.deepEqual((await peer.request('ping').response).result, {});
    assert.equal((await peer.request('example/huge', { a: 'x'.repeat(2_100_000) }).response).error.code, -32600);
    assert.equal((await peer.request('example/unknown').response).error.code, -32600);
  });

  test('that stops reading holds up nobody else, and loses nothing', async () => {
    const client = await testbed.client('old');
    await echo(client);
    const { peer } = await testbed.backends.old.call('echo');
    process.kill(peer.pid, 'SIGSTOP');
    const texts = [...'abcdef'].map((letter) => letter.repeat(1_500_000));
    const calls = texts.map((text) => echo(client, text));
    await echo(await testbed.client('old', { user: 'bob' }));
    process.kill(peer.pid, 'SIGCONT');
    await Promise.all(calls);
  });

  test('that dies fails what waited on it, and is replaced with its subscriptions', async (t) => {
    proves(t, 'protocol:error:connection-closed');
    for (const name of ['old', 'new']) {
      const backend = testbed.backends[name];
      const client = await testbed.client(name);
      const stream = await testbed.follow(client, 'file:///kept');
      const replies = [client.call('work'), client.call('work')];
      const { peer } = await backend.call();
      await backend.call();
      peer.socket.end('{"jsonrpc":"2.0","id":');
      for (const reply of replies) assert.match(await failure(reply), /exited with status 3/);

      const renewed = await backend.take((seen) => seen.peer !== peer && seen.raw.includes('file:///kept') && backend.peers.indexOf(seen.peer) > backend.peers.indexOf(peer));
      backend.announce(renewed.peer, 'resources/updated', { uri: 'file:///kept' });
      assert.equal((await stream.next()).params.uri, 'file:///kept');
      await echo(client);
    }
  });

  test('that is silent has its call cancelled, and is replaced only if it is deaf too', async () => {
    const backend = testbed.backends.hasty;
    const client = await testbed.client('hasty');
    assert.match(await failure(client.call('work')), /did not answer in time/);
    const slow = await backend.call();
    await slow.cancelled();
    await backend.take('ping');
    await echo(client);
    assert.equal((await backend.call('echo')).peer, slow.peer);

    process.kill(slow.peer.pid, 'SIGSTOP');
    assert.match(await failure(client.call('echo')), /did not answer in time/);
    await testbed.server.waitFor('stderr', /hasty: .*stopped answering/);
    await echo(client);
    await slow.peer.closed;
  });
});

describe('the probe', { concurrency: true }, () => {
  const reactions = {
    'says nothing': () => {},
    exits: (call) => call.peer.socket.end(),
    'answers with an empty result': (call) => call.reply({}),
    'errs and then hangs': (call) => {
      call.fail(-32602);
      call.peer.write = () => {};
    },
  };
  for (const [reaction, handler] of Object.entries(reactions)) {
    test(`falls back to initialize if the server ${reaction}, and is not repeated`, async (t) => {
      const testbed = testbedFor(t);
      const backend = await testbed.add('s', HANDSHAKE, 'stdio');
      backend.handlers['server/discover'] = handler;
      await testbed.start();
      await echo(await testbed.client('s'));
      assert.equal(backend.log.filter(({ method }) => method === 'server/discover').length, 1);
    });
  }

  test('does not take a slow start for the handshake era, and calls wait for the one launch', async (t) => {
    const testbed = testbedFor(t);
    const backend = await testbed.add('s', PER_REQUEST, 'stdio');
    const discover = backend.handlers['server/discover'];
    backend.handlers['server/discover'] = () => {};
    backend.handlers.initialize = () => {};
    await testbed.start({ users: TWO_USERS });
    const clients = [];
    for (const user of ['alice', 'bob']) clients.push(await testbed.client('s', { user, version: PER_REQUEST }));
    const calls = clients.map((client) => echo(client));
    await backend.take('initialize');
    assert.equal(backend.peers.length, 1);
    backend.handlers['server/discover'] = discover;
    discover(await backend.take('server/discover'));
    await Promise.all(calls);
    assert.ok(!backend.log.some(({ method, peer }) => method === 'initialize' && peer.env.POSTERN_USER));
  });

  test('gives up on a server of a later revision, and on one that never starts', async (t) => {
    const testbed = testbedFor(t);
    const later = await testbed.add('later', PER_REQUEST, 'stdio');
    later.handlers['server/discover'] = (call) => call.fail(-32022, 'Too old', { supported: ['2031-01-01'] });
    testbed.services.stuck = { command: 'sleep', args: ['600'], startSeconds: 1 };
    await testbed.start();
    for (const [name, why] of [['later', /refused server\/discover: Too old/], ['stuck', /within 1 seconds/]]) {
      assert.match(await failure((await testbed.client(name, { version: PER_REQUEST })).call('echo')), why);
    }
    assert.ok(!later.log.some(({ method }) => method === 'initialize'));
  });
});

describe('supervision', { concurrency: true }, () => {
  test('a server that refuses to run for nobody still runs for a user', async (t) => {
    const testbed = testbedFor(t);
    await testbed.add('s', HANDSHAKE, 'stdio');
    wrap(testbed, 's', '[ -n "$POSTERN_USER" ] && exec "$@"');
    await testbed.start();
    await echo(await testbed.client('s'));
  });

  test('launches that keep failing are spaced out, and other services go on', async (t) => {
    const testbed = testbedFor(t);
    await testbed.add('well', HANDSHAKE, 'stdio');
    testbed.services.ill = { command: 'sh', args: ['-c', 'exit 9'] };
    await testbed.start();
    const client = await testbed.client('ill', { version: PER_REQUEST });
    const started = Date.now();
    for (let i = 0; i < 6; i++) assert.match(await failure(client.call('echo')), /exited with status 9$/);
    assert.ok(Date.now() - started >= 250 + 500 + 1000 + 2000);
    assert.match(await failure(client.call('echo')), /status 9; the next attempt is in \d+ seconds/);
    await echo(await testbed.client('well'));
  });

  test('an idle child is ended though a stream is open, and the next call brings another', async (t) => {
    const testbed = testbedFor(t);
    const backend = await testbed.add('s', HANDSHAKE, 'stdio', { idleSeconds: 1 });
    await testbed.start();
    const client = await testbed.client('s');
    const stream = await testbed.follow(client, 'file:///a');
    await echo(client);
    await (await backend.call('echo')).peer.closed;
    backend.reset();
    await echo(client);
    (await backend.take('resources/subscribe')).peer.notify('resources/updated', { uri: 'file:///a' });
    assert.equal((await stream.next()).params.uri, 'file:///a');
  });

  test('at the cap an idle child makes room, and a busy one does not', async (t) => {
    const testbed = testbedFor(t);
    const backend = await testbed.add('s', HANDSHAKE, 'stdio');
    await testbed.start({ users: TWO_USERS, config: { limits: { children: 1 } } });
    const [alice, bob] = [await testbed.client('s'), await testbed.client('s', { user: 'bob' })];
    const reply = alice.call('work');
    const call = await backend.call();
    assert.match(await failure(bob.call('echo')), /limits\.children/);
    call.reply(textResult('done'));
    await (await reply).result();
    await echo(bob);
    await call.peer.closed;
  });

  test('a reload keeps an unchanged child, ends a removed one, and lets a changed one finish', async (t) => {
    const testbed = testbedFor(t);
    const names = ['kept', 'changed', 'removed'];
    for (const name of names) await testbed.add(name, HANDSHAKE, 'stdio');
    await testbed.start();
    const open = {};
    for (const name of names) {
      const client = await testbed.client(name);
      open[name] = { client, reply: client.call('work'), call: await testbed.backends[name].call() };
    }
    const { kept, changed } = testbed.services;
    testbed.server.writeConfig({ mcpServers: { kept, changed: { ...changed, env: { NEW: '1' } } } });
    process.kill(testbed.server.pid, 'SIGHUP');
    assert.ok(await failure(open.removed.reply));
    await open.removed.call.peer.closed;
    await echo(open.changed.client);
    assert.equal((await testbed.backends.changed.call('echo')).peer.env.NEW, '1');
    for (const name of ['kept', 'changed']) {
      open[name].call.reply(textResult('still here'));
      assert.deepEqual(await (await open[name].reply).result(), textResult('still here'));
    }
    await open.changed.call.peer.closed;
  });

  // The server ignores its closed input and SIGTERM, as do a grandchild and one that left the group.
  const STUBBORN = `
    import { spawn } from 'node:child_process';
    import { connect } from 'node:net';
    const [socket, role = 'server'] = process.argv.slice(1);
    const link = connect(socket);
    const report = (event) => link.write(JSON.stringify({ method: event, params: { role } }) + '\\n');
    link.write(JSON.stringify({ pid: process.pid }) + '\\n');
    process.on('SIGTERM', () => report('terminated'));
    if (role === 'server') {
      process.stdin.on('end', () => report('input closed')).resume();
      for (const other of ['grandchild', 'detached']) {
        spawn(process.execPath, [...process.execArgv, socket, other], { detached: other === 'detached', stdio: 'ignore' });
      }
    }
    report('up');`;

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    test(`no descendant outlives ${signal} of postern, however stubborn`, async (t) => {
      proves(t, 'transport:stdio:shutdown-escalation', 'transport:stdio:clean-shutdown');
      const testbed = testbedFor(t);
      const backend = await testbed.add('s', HANDSHAKE, 'stdio');
      testbed.services.s.command = process.execPath;
      testbed.services.s.args = ['--input-type=module', '-e', STUBBORN, backend.path];
      await testbed.start();
      for (let i = 0; i < 3; i++) await backend.take('up');
      const ending = await testbed.server.kill(signal);
      if (signal === 'SIGTERM') {
        assert.deepEqual(ending, [0, null], testbed.server.stderr);
        assert.deepEqual(backend.peers.filter(({ pid }) => existsSync(`/proc/${pid}`)), []);
      }
      await Promise.all(backend.peers.map(({ closed }) => closed));
      const story = backend.log.filter(({ params }) => params.role === 'server').map(({ method }) => method);
      assert.deepEqual(story, ['up', 'input closed', 'terminated']);
    });
  }

  test('runAs changes the account, or fails the launch if postern may not', async (t) => {
    const testbed = testbedFor(t);
    const report = 'echo "account: $(id -un) $(id -G) $USER" >&2; exit 1';
    testbed.services.s = { command: '/bin/sh', args: ['-c', report], runAs: 'nobody', cwd: '/' };
    await testbed.start();
    const expected = process.getuid() === 0 ? /account: nobody [1-9]\d* nobody\n/ : /cannot run as "nobody"/;
    await testbed.server.waitFor('stderr', expected);
  });

  test('runAs never uses privilege that comes with the file', (t) => {
    const group = process.getuid() === 0 ? 65534 : process.getgroups().find((id) => id !== process.getgid());
    if (group === undefined) return t.skip('this account has no second group');
    const copy = join(scratch(), 'postern');
    copyFileSync(BINARY, copy);
    chownSync(copy, process.getuid(), group);
    chmodSync(copy, 0o2710);
    const { output } = spawnSync(copy, ['--keeper', 'nobody', '/', 'true'], { stdio: Array(4).fill('pipe') });
    assert.match(String(output[3]), /runAs is refused/);
  });
});
