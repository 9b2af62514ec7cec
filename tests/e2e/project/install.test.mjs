// What is installed: the binary, the manual page, completion and the unit. The files come from a
// copy of the tree that is gone before they run; only the compiling is taken from the release build.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';

import { logIn } from '../support/deployed.mjs';
import { Browser } from '../support/clients/login.mjs';
import { PASSWORD, Postern, ROOT, execute, packageProgram, scratch } from '../support/postern.mjs';

const RELEASE = join(ROOT, 'build-test/release');
const [installed, unpacked] = [scratch(), scratch()];
const prefix = join(unpacked, 'usr');
const env = { PATH: `${prefix}/bin:${process.env.PATH}`, HOME: scratch() };
let deb;

async function output(program, args, options) {
  const { status, stdout, stderr } = await execute(program, args, { env, ...options });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

before(async () => {
  const copy = scratch();
  const build = join(copy, 'build');
  const isSource = (path) => !/^(build|\.git|tests)/.test(path.slice(ROOT.length));
  cpSync(ROOT, copy, { recursive: true, filter: isSource });
  await output('cmake', ['-S', copy, '-B', build, '-G', 'Ninja']);
  for (const name of ['postern', 'postern.1']) cpSync(join(RELEASE, name), join(build, name));
  await output('cmake', ['--install', build, '--prefix', installed]);
  const packages = scratch();
  await output('cpack', ['-B', packages], { cwd: build });
  deb = join(packages, readdirSync(packages).find((name) => name.endsWith('.deb')));
  await output('dpkg-deb', ['-x', deb, unpacked]);
  rmSync(copy, { recursive: true });
  process.chdir(scratch());
});

for (const [how, root] of [['by cmake --install', installed], ['from the .deb', prefix]]) {
  test(`installed ${how}, it takes a file server from the set-up link to a call`, async (t) => {
    const binary = join(root, 'bin/postern');
    assert.ok(!readFileSync(binary).includes(ROOT), 'the binary names the tree that it was built in');
    const files = scratch();
    writeFileSync(join(files, 'hello.txt'), 'from the disk');
    const server = new Postern({ binary, args: ['--', packageProgram('mcp-server-filesystem'), files] });
    await server.start();
    t.after(() => server.stop());
    const browser = new Browser();
    await browser.submit(await browser.open(server.setupLink), { username: 'alice', password: PASSWORD });
    const client = await logIn(server.urls[0], ['mcp:read'], browser);
    const call = { name: 'read_text_file', arguments: { path: join(files, 'hello.txt') } };
    assert.equal((await client.callTool(call)).content[0].text, 'from the disk');
    await client.close();
  });
}

test('the .deb names its libraries, and holds the samples and the manual', async () => {
  const depends = await output('dpkg-deb', ['-f', deb, 'Depends']);
  for (const name of ['libsqlite3', 'libmicrohttpd', 'libjwt', 'libuv', 'libargon2', 'libqrencode', 'libseccomp', 'ca-certificates']) {
    assert.ok(depends.includes(name), depends);
  }
  const listing = await output('dpkg-deb', ['-c', deb]);
  for (const path of ['contrib/proxy/Caddyfile', 'contrib/systemd/run-as.conf', 'docs/deployment.md', 'contrib/sql/']) {
    assert.ok(listing.includes(`./usr/share/doc/postern/${path}\n`), path);
  }
  assert.doesNotMatch(listing, /^.{5}w|^.{8}w/m);
});

test('systemd accepts the unit, and rates its exposure as low', async () => {
  const unit = join(scratch(), 'postern.service');
  const text = readFileSync(join(prefix, 'lib/systemd/system/postern.service'), 'utf8');
  writeFileSync(unit, text.replace('ExecStart=postern ', `ExecStart=${prefix}/bin/postern `));
  const { status, stderr } = await execute('systemd-analyze', ['verify', '--man=no', unit]);
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  await output('systemd-analyze', ['security', '--offline=yes', '--threshold=20', unit]);
});

describe('every command and option of --help', () => {
  const options = new Map();
  before(async () => {
    const lines = (await output('postern', ['--help'])).match(/^ {2}\S.*/gm);
    for (const name of lines.map((line) => line.trim().split(/ +(?=[A-Z])/)[0])) {
      const help = await output('postern', [...name.split(' '), '--help']);
      options.set(name, help.match(/(?<=^ {2})--\S+/gm));
    }
    assert.ok(options.get('restore').includes('--revoke-all') && options.has('user add'));
  });

  test('is in the manual page, which groff has no quarrel with', async () => {
    const page = join(prefix, 'share/man/man1/postern.1');
    const { stdout, stderr } = await execute('groff', ['-man', '-ww', '-Tascii', '-P-cbou', page]);
    assert.equal(stderr, '');
    const sections = new Map(
      stdout.split(/^ {3}postern /m).slice(1).map((text) => [text.split('\n')[0], text]),
    );
    assert.deepEqual([...sections.keys()], [...options.keys()]);
    for (const [name, flags] of options) {
      const found = sections.get(name).split(/^\S/m).slice(0, 2).join('');
      for (const flag of flags) assert.match(found, RegExp(`^ {7}${flag}\\b`, 'm'), name);
    }
  });

  // Each prints, for every line that it is given, the choices at its end and then "=".
  const share = join(prefix, 'share');
  const shells = {
    bash: `. ${share}/bash-completion/completions/postern
      while IFS= read -r line; do
        read -ra COMP_WORDS <<<"$line"; [[ $line != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _postern; echo "\${COMPREPLY[@]}" =
      done`,
    zsh: `fpath=(${share}/zsh/vendor-completions); autoload _postern; compadd() { shift; echo -E - $@ }
      while IFS= read -r line; do words=("\${(@s: :)line}"); CURRENT=$#words; _postern; echo '='; done`,
    fish: `source ${share}/fish/vendor_completions.d/postern.fish
      while read -l line; complete -C $line | string replace -r '\\t.*' ''; echo =; end`,
  };
  for (const [shell, script] of Object.entries(shells)) {
    test(`is completed by ${shell}`, async () => {
      const expected = new Map([['postern ', new Set()]]);
      for (const [name, flags] of options) {
        const [group, verb] = name.split(' ');
        expected.get('postern ').add(group);
        if (verb) expected.set(`postern ${group} `, new Set(expected.get(`postern ${group} `)).add(verb));
        expected.set(`postern ${name} --`, new Set(flags));
      }
      const input = `${[...expected.keys()].join('\n')}\n`;
      const answers = (await output(shell, ['-c', script], { input })).split('=\n');
      [...expected].forEach(([line, choices], i) => {
        assert.deepEqual(new Set(answers[i].trim().split(/\s+/)), choices, line);
      });
    });
  }
});

test("the manual's client recipes are those of the home page", async (t) => {
  const server = new Postern({ config: { mcpServers: { notes: { builtin: 'notes' } } } });
  await server.addUser('alice');
  await server.start();
  t.after(() => server.stop());
  const { html } = await new Browser().visit(`${server.url}/`);
  const plain = (text) => text.replaceAll('&quot;', '"').replace(/\s+/g, '');
  const manual = plain(readFileSync(join(ROOT, 'docs/clients.md'), 'utf8'));
  const recipes = [...html.matchAll(/<pre class="copy"[^>]*>([^<]*)|<summary>([^<]*)/g)];
  assert.ok(recipes.length > 8);
  for (const [, snippet, title] of recipes) {
    const text = (snippet ?? `## ${title}`).replaceAll(server.url, 'https://mcp.example.com');
    assert.ok(manual.includes(plain(text)), text);
  }
});
