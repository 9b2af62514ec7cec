// Paths that would grant a sandboxed child more than the configuration means.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { test } from 'node:test';

import { eventually } from '../support/process.mjs';
import { python, Site } from './site.mjs';

const one = (entry) => ({ sandbox: true, mcpServers: { s: entry } });

test('a folder with a link on the way to a secret is refused', async (t) => {
  const site = new Site(t);
  site.write('secrets/env', 'A=b');
  site.shell('mkdir work; ln -s ../secrets work/current; ln -s work/current/env chain');
  for (const envFile of [site.path('work/current/env'), site.path('chain')]) {
    const { status, stderr } = await site.inspect('check', one({ ...python(site.path('work')), envFile }));
    assert.match(stderr, /would expose .*work\/current/);
    assert.equal(status, 2);
  }
});

test('a bare word names no folder of the root', async (t) => {
  const site = new Site(t);
  site.writeConfig(one(python('run', 'dev')));
  const { status, stdout, stderr } = await site.command(['check', '--config', site.configFile], { cwd: '/' });
  assert.equal(status, 0, stderr);
  assert.deepEqual(stdout.match(/(?<=write +)\S.*/g), ['its own HOME and TMPDIR']);
});

test("a cwd does not open the other users' folders below it", async (t) => {
  const site = new Site(t);
  site.write('app/part.py', 'value = 7');
  site.write('app/files/alice/own', 'text');
  await site.serve({ s: { ...python('files/${user}'), cwd: site.path('app') } });
  const [bob, alice] = [await site.interpreter('bob', 's'), await site.interpreter('alice', 's')];
  const read = `result = open('files/alice/own').read()`;
  assert.deepEqual([await bob(read), await alice(read)], ['EACCES', 'text']);
  assert.equal(await bob(`sys.path.append('.'); import part; result = part.value`), '7');
});

test("a link is distrusted in a user's folder that is itself a link", async (t) => {
  const site = new Site(t);
  site.shell('mkdir -p files/alice disk/bob; ln -s ../disk/bob files/bob; ln -s ../../files/alice disk/bob/inbox');
  await site.serve({ s: python(site.path('files/${user}'), site.path('files/${user}/inbox')) });
  await assert.rejects(async () => (await site.interpreter('bob', 's'))('pass'), /leads through a link/);
  assert.equal(await (await site.interpreter('alice', 's'))('pass'), 'ok');
});

test('a link cannot make its own folder count as read-only', async (t) => {
  const site = new Site(t);
  site.shell('mkdir work other; ln -s . work/book; ln -s ../other work/out');
  const sandbox = { read: [site.path('work/book')], write: [site.path('work/out')] };
  const { status, stderr } = await site.inspect('check', one({ ...python(site.path('work')), sandbox }));
  assert.match(stderr, /leads through a link/);
  assert.equal(status, 2);
});

test("the download for nobody does not get postern's own directory", async (t) => {
  const site = new Site(t);
  const npx = site.write('tools/npx', '#!/bin/sh\npwd >"$HOME/draft"; mv "$HOME/draft" "$HOME/where"\n');
  site.shell('chmod +x tools/npx; mkdir files');
  // The tests' directory, which postern inherits, holds no secret and so would be granted.
  await site.serve({ s: { command: npx, args: ['.'], cwd: site.path('files/${user}') } });
  const home = `${site.data}/homes/warm-up/s`;
  await eventually(() => existsSync(`${home}/where`));
  assert.equal(readFileSync(`${home}/where`, 'utf8'), `${home}\n`);
});

test("a link in one service's folder does not stop another service", async (t) => {
  const site = new Site(t);
  site.shell('mkdir work book; ln -s .. work/inbox; ln -s book shortcut');
  const mcpServers = { s: python(site.path('work'), site.path('work/inbox')), other: python(site.path('shortcut')) };
  const { stdout, stderr } = await site.inspect('check', { sandbox: true, mcpServers });
  assert.match(stderr, /"s" cannot start: .*leads through a link/);
  assert.match(stdout, /^other: [^]*write +\S+\/book$/m);
});

test('homes that are a link to another disk are private there too', async (t) => {
  const site = new Site(t);
  site.shell('mkdir -p disk/homes state/data; chmod 700 state/data; ln -s ../../disk/homes state/data/homes');
  const { status, stderr } = await site.inspect('check', one(python(site.path('disk'))));
  assert.match(stderr, /would expose .*disk\/homes/);
  assert.equal(status, 2);
});

test('a reload that makes a file private takes it from the running children', async (t) => {
  const site = new Site(t);
  site.write('app/pyproject.toml', '');
  const secret = site.write('app/env', 'A=b');
  const s = python(site.write('app/tool.py', ''));
  await site.serve({ s });
  const bob = await site.interpreter('bob', 's');
  const read = () => bob(`result = open(${JSON.stringify(secret)}).read()`);
  assert.equal(await read(), 'A=b');
  site.writeConfig({ sandbox: true, allow: ['*'], mcpServers: { s, other: { ...python(), envFile: secret } } });
  process.kill(site.pid, 'SIGHUP');
  await eventually(async () => (await read()) === 'EACCES');
});
