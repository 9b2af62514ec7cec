// Ordinary servers need no more than "sandbox": true.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

import { connect } from '../support/clients/mcp.mjs';
import { RELEASE, ROOT, scratch } from '../support/postern.mjs';
import { KERNELS, python, reachable, Site, unprivileged } from './site.mjs';

const modules = reachable(join(ROOT, 'tests/node_modules'));
const PATH = `${reachable(dirname(dirname(process.execPath)))}/bin:/usr/bin:/bin`;
const official = (name) => join(modules, `@modelcontextprotocol/server-${name}/dist/index.js`);

/** server-memory with what it loads, as one package whose program npm has to make executable. */
function packMemory() {
  const bundled = ['@modelcontextprotocol/sdk', 'zod', 'zod-to-json-schema', 'ajv', 'ajv-formats', 'fast-uri',
    'fast-deep-equal', 'json-schema-traverse'];
  const manifest = { name: 'memory', version: '1.0.0', type: 'module', bin: { memory: 'dist/index.js' } };
  const folder = scratch();
  mkdirSync(join(folder, 'dist'));
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
  writeFileSync(join(folder, 'dist/index.js'), readFileSync(official('memory')));
  const unused = ['*.ts', '*.cts', '*.map', '*.cjs', '*.md', 'cjs', 'examples'].map((glob) => `--exclude=${glob}`);
  const names = bundled.map((name) => `node_modules/${name}`);
  const tarball = execFileSync('tar', ['-cz', ...unused, '--transform=s,^\\./,package/,;s,^node_modules,package/dist/&,',
    '-C', folder, './package.json', './dist', '-C', dirname(modules), ...names], { maxBuffer: 2 ** 26 });
  return { manifest, tarball };
}

async function startRegistry(t, { manifest, tarball }) {
  const registry = { downloads: 0 };
  const server = createServer((request, response) => {
    if (request.url.endsWith('.tgz')) {
      registry.downloads++;
      return response.end(tarball);
    }
    const versions = { '1.0.0': { ...manifest, dist: { tarball: `${registry.url}/memory.tgz` } } };
    return response.end(JSON.stringify({ name: 'memory', 'dist-tags': { latest: '1.0.0' }, versions }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close());
  registry.url = `http://127.0.0.1:${server.address().port}`;
  return registry;
}

const memory = packMemory();

for (const [kernel, abi] of Object.entries(KERNELS)) {
  test(`server-filesystem, server-everything and a virtual environment work, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    site.shell('mkdir files; /usr/bin/python3 -m venv --without-pip venv; echo name=7 >$(echo venv/lib/*/site-packages)/own.py');
    await site.serve({
      files: { command: 'node', args: [official('filesystem'), '~/files/${user}'], env: { PATH }, era: 'handshake' },
      all: { command: join(modules, '.bin/mcp-server-everything'), env: { PATH }, era: 'handshake' },
      venv: { ...python(), command: site.path('venv/bin/python') },
    });
    const [files, path] = [await site.caller('bob', 'files'), site.path('files/bob/note')];
    await files('write_file', { path, content: 'one' });
    await files('edit_file', { path, edits: [{ oldText: 'one', newText: 'two' }] });
    assert.equal((await files('read_text_file', { path })).trim(), 'two');
    assert.match(await (await site.caller('bob', 'all'))('echo', { message: 'hello' }), /hello/);
    assert.equal(await (await site.interpreter('bob', 'venv'))('import own; result = own.name'), '7');
  });

  // A service with ${user} has no warm-up, so its download takes another way.
  const args = abi ? ['${user}'] : [];
  test(`npx -y ${['memory', ...args].join(' ')} downloads once, and keeps users' memories apart, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    const registry = await startRegistry(t, memory);
    const env = { PATH, npm_config_registry: registry.url, npm_config_audit: false, npm_config_update_notifier: false };
    await site.serve({ memory: { command: 'npx', args: ['-y', 'memory', ...args], env, era: 'handshake' } });
    const alice = await site.caller('alice', 'memory');
    await alice('create_entities', { entities: [{ name: 'Surprise', entityType: 'party', observations: [] }] });
    assert.doesNotMatch(await (await site.caller('bob', 'memory'))('read_graph'), /Surprise/);
    assert.match(await alice('read_graph'), /Surprise/);
    assert.equal(registry.downloads, 1);
  });
}

/** Answers a request with no more work than a shell needs to find its id. */
const SHELL_SERVER = `while read -r line; do
  case $line in *'"id":'*) ;; *) continue ;; esac
  id=\${line#*'"id":'}
  echo '{"jsonrpc":"2.0","id":'\${id%%[,\\}]*}',"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},\
"serverInfo":{"name":"sh","version":"1"},"tools":[],"prompts":[]}}'
done`;

// Other load only ever adds time, so the quickest launches are compared. A busy machine gets more rounds.
for (const [kernel, abi] of Object.entries(KERNELS)) {
  test(`the sandbox adds at most 5 ms to a launch, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    site.binary = unprivileged(RELEASE);
    const entry = { command: 'sh', args: [site.write('server.sh', SHELL_SERVER)], era: 'handshake' };
    await site.serve({ confined: entry, open: { ...entry, sandbox: false } });
    const tokens = { confined: await site.token('bob', 'confined'), open: await site.token('bob', 'open') };
    const least = { confined: Infinity, open: Infinity };
    for (let round = 0; round < 50 || (round < 500 && least.confined - least.open > 5); round++) {
      for (const [name, token] of Object.entries(tokens)) {
        // Other capabilities get another child.
        const capabilities = { experimental: { [`round${round}`]: {} } };
        const client = await connect(`${site.url}/${name}/mcp`, { token, capabilities });
        const start = performance.now();
        await client.result('prompts/list');
        least[name] = Math.min(least[name], performance.now() - start);
      }
    }
    t.diagnostic(`${least.confined.toFixed(1)} ms, and ${least.open.toFixed(1)} ms unconfined`);
    assert.ok(least.confined - least.open <= 5, JSON.stringify(least));
  });
}

test('a static binary works, and so does a script whose interpreter is installed as by nvm', async (t) => {
  const site = new Site(t);
  site.write('report.c', '#include <stdio.h>\nint main(void) { return fputs("it ran\\n", stderr); }');
  site.write('.nvm/v1/lib/part', 'echo it ran >&2');
  site.write('.nvm/v1/lib/node_modules/tool/cli', '#!/usr/bin/env runtime\n. "${0%/*}/../lib/part"');
  site.shell(`cc -static -o report report.c; cd .nvm/v1; mkdir bin; cp /bin/sh bin/runtime
    chmod +x lib/node_modules/tool/cli; ln -s ../lib/node_modules/tool/cli bin/tool`);
  await site.serve({
    static: { command: site.path('report') },
    nvm: { command: 'tool', env: { PATH: site.path('.nvm/v1/bin') } },
  });
  await site.waitFor('stderr', /static: stderr: it ran/);
  await site.waitFor('stderr', /nvm: stderr: it ran/);
});
