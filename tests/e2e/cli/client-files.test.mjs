// What clients' own files mean to postern: their servers, restrictions, folders and variables.
import assert from 'node:assert/strict';
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';

import { connect } from '../support/clients/mcp.mjs';
import { BASE, check, clientOf, folderWith, report, reporter, service } from '../support/configuration.mjs';
import { scratch, startPostern } from '../support/postern.mjs';

const cat = { command: 'cat' };
const NOBODY = 65534;

async function serve(t, files, env = {}) {
  const folder = folderWith(files);
  const server = await startPostern({ args: ['--config', join(folder, Object.keys(files)[0])], env });
  t.after(() => server.stop());
  return { folder, server, started: async (name) => report(await clientOf(server, name)) };
}

test('a file whose servers were not found never passes as notes', async () => {
  const projects = { '/home/a/app': { mcpServers: { files: cat } } };
  const cases = [
    [{ numStartups: 3, projects }, /Claude Code's own file.*"\/home\/a\/app".*\.mcp\.json/],
    [{ mcpServers: {}, projects }, /Claude Code's own file/],
    ['model = "a"\n[mcp_servers.files]\ncommand = "cat"\n', /is TOML, as Codex writes it.*"mcpServers"/],
    [{ 'amp.mcpServers': { files: cat } }, /1:28: this looks like a server/],
    [{ experimental: { list: [{ transport: { type: 'stdio', ...cat } }] } }, /looks like a server/],
    [{ theme: 'dark', files: cat }, /looks like a server/],
    [cat, /looks like a server/],
    [{ mcp: { serverCommand: 'cat' } }, /looks like a server/],
    [{ files: cat, other: { comand: 'cat' } }, /did you mean "command"/],
    [{ mcp: { org: { enabled: false } } }, /no service that is enabled/],
    [{ context_servers: { addon: { source: 'extension', settings: {} } } }, /only Zed can start/],
  ];
  for (const [file, expected] of cases) {
    const { status, stdout, stderr } = await check(file);
    assert.deepEqual([status, stdout], [2, ''], JSON.stringify(file));
    assert.match(stderr, expected);
  }
  const { stdout, stderr } = await check({ mcpServers: { own: cat }, projects });
  assert.equal(stdout, `own: ${BASE}/own/mcp\n`);
  assert.match(stderr, /warning: .*"projects".* are not served/);
});

test('a server that is switched off is neither served nor checked', async () => {
  const broken = { command: 7, oauth: {}, alow: [] };
  const both = { safe: cat, danger: broken };
  const files = [
    { mcp: { excluded: ['danger'] } },
    { mcp: { excluded: 'Danger ' } },
    { mcp: { allowed: ['safe'] } },
    { mcp: { allowed: ['safe', 'danger'], excluded: ['danger'] } },
    { allowMCPServers: ['safe'] },
    { excludeMCPServers: ['danger'] },
    { disabledMcpServers: ['danger'] },
    { disabledMcpjsonServers: ['danger'] },
    { deniedMcpServers: [{ serverName: 'danger' }] },
    { allowedMcpServers: [{ serverName: 'safe' }] },
    { projects: { '/a': {}, '/b': { disabledMcpServers: ['danger'] } } },
    { mcpServers: { safe: cat, danger: { ...broken, disabled: true }, '…': { enabled: false } } },
  ];
  for (const file of files) {
    const { status, stdout, stderr } = await check({ mcpServers: both, ...file });
    assert.deepEqual([status, stdout], [0, `safe: ${BASE}/safe/mcp\n`], JSON.stringify(file) + stderr);
    assert.doesNotMatch(stderr, /switches nothing off/);
  }
  const { stderr } = await check({ ...service({}), mcp: { excluded: ['fiels'] } });
  assert.match(stderr, /warning: .*"fiels" in "excluded" switches nothing off/);
});

test("tools that a client's rules deny are left out", async (t) => {
  const expected = { a: ['report'], b: ['report'], 'c.d': ['other'], e: [], f: [], g: ['report'], h: ['report'] };
  Object.assign(expected, { i: ['other'], j: ['report'], k: [], free: ['report', 'other'] });
  const { server } = await serve(t, {
    'settings.json': {
      mcpServers: Object.fromEntries(Object.keys(expected).map((name) => [name, reporter()])),
      excludeTools: ['a__other', 'run_shell_command'],
      tools: { exclude: ['mcp_b_other'], 'e*': false, 'free_*': true, report: false },
      permissions: { deny: ['mcp__c_d__rep*', 'mcp__f', 'Bash(rm *)'], allow: ['mcp__free'] },
      permission: { g_other: 'deny', 'h*er': { '*': 'deny' }, free_other: 'ask' },
      agent: {
        profiles: { ask: { context_servers: { i: { tools: { report: false, other: true } } } } },
        tool_permissions: { tools: { 'mcp:j:other': { default: 'deny' }, 'mcp:k:*': { default: 'deny' } } },
      },
    },
  });
  for (const [name, tools] of Object.entries(expected)) {
    const listed = await (await clientOf(server, name)).result('tools/list');
    assert.deepEqual(listed.tools.map((tool) => tool.name), tools, name);
  }
});

test('tools that the file denies are left out of a service that is not in the file', async (t) => {
  const { server } = await serve(t, { 'postern.json': { excludeTools: ['whoami'] } });
  const client = await connect(server.urls[0], { token: await server.token('alice', 'notes') });
  const names = (await client.result('tools/list')).tools.map((tool) => tool.name);
  assert.ok(names.length > 0 && !names.includes('whoami'), names.join());
});

test('a variable that is named "file" may have a default', async (t) => {
  const { started } = await serve(t, { 'postern.json': { mcpServers: { s: reporter({ args: ['${file:-notes.txt}'] }) } } });
  assert.deepEqual((await started('s')).args, ['notes.txt']);
});

test("OpenCode's entries have their own variables, which stay text in any other", async (t) => {
  const { command, args } = reporter({ args: ['{env:KEY}'] });
  const own = { type: 'local', command: [command, ...args], environment: { A: '<{file:./secret}>' } };
  const files = { 'opencode.json': { mcp: { own, other: { command, args } } }, secret: 's\n' };
  const { folder, started } = await serve(t, files, { KEY: 'k' });
  const given = await started('own');
  assert.deepEqual([given.args, given.env.A, given.cwd], [['k'], '<s>', folder]);
  assert.deepEqual((await started('other')).args, ['{env:KEY}']);
});

test("a project's file runs its servers in the project", async (t) => {
  const args = ['${workspaceFolderBasename}', '${input:port}', '${input:set}', '${input:path}'];
  const inputs = [
    { id: 'port', default: '80' },
    { id: 'set', default: 'unused' },
    { id: 'path', default: '${workspaceFolder}/a' },
  ];
  const servers = {
    plain: reporter({ args, envFile: '.env' }),
    dot: reporter({ cwd: '.' }),
    inner: reporter({ cwd: 'src' }),
    up: reporter({ cwd: '..', envFile: '../.env' }),
  };
  const files = { '.vscode/mcp.json': { inputs, servers }, '.env': 'A=b', 'src/main.c': '' };
  const { folder, started } = await serve(t, files, { SET: 'set' });
  const plain = await started('plain');
  assert.deepEqual([plain.cwd, plain.env.A], [folder, 'b']);
  assert.deepEqual(plain.args, [basename(folder), '80', 'set', `${folder}/a`]);
  for (const [name, cwd] of [['dot', folder], ['inner', `${folder}/src`], ['up', folder]]) {
    assert.equal((await started(name)).cwd, cwd, name);
  }
  for (const [name, inProject] of [['.mcp.json', true], ['.cursor/mcp.json', true], ['mcp.json', false]]) {
    const site = await serve(t, { [name]: { mcpServers: { s: reporter() } } });
    assert.equal((await site.started('s')).cwd, inProject ? site.folder : process.cwd(), name);
  }
});

test("an envFile follows dotenv's quoting, comments and line breaks", async (t) => {
  const lines = {
    A: [`A='x' # don't share`, 'x'],
    B: ['B="x # y" # say "no"', 'x # y'],
    C: ['C="one\r\n# two\r\nD=three"', 'one\n# two\nD=three'],
    E: [String.raw`E="a\nb\"c"`, 'a\nb\\"c'],
    F: [String.raw`F='C:\new\'`, 'C:\\new\\'],
    G: ['G=`a\'"b`', 'a\'"b'],
    H: ['export\tH = a b\t# c', 'a b'],
    I: ['I= # nothing', ''],
    J: ['J: a=b', 'a=b'],
    K: ['K=first\rK=last', 'last'],
    L: ['L="{"a": "b"}"', '{"a": "b"}'],
    M: ['M=pass#word', 'pass#word'],
    N: ['N="a";', 'a'],
    O: ['O=`a', '`a'],
  };
  const text = Object.values(lines).map(([line]) => line).join('\n');
  const config = { mcpServers: { s: reporter({ envFile: '.env' }) } };
  const { server, started } = await serve(t, { 'postern.json': config, '.env': text });
  const { env } = await started('s');
  for (const [name, [line, value]] of Object.entries(lines)) assert.equal(env[name], value, line);
  assert.equal(env.D, undefined);
  assert.match(server.stderr, /\.env:15: the "#" is taken as part of the value/);

  for (const [bad, expected] of [['A="secret\nB=c', /\.env:1: .*quote/], ['A="\n"\nsecret', /\.env:3: .*KEY=VALUE/]]) {
    const { status, stderr } = await check(service({ envFile: '.env' }), {}, { '.env': bad });
    assert.equal(status, 2);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /secret/);
  }
});

test('check warns of a missing cwd and of a bare $NAME', async () => {
  const cases = [
    [{ cwd: 'D:\\work' }, /warning: .*"cwd" needs the folder .*D:.*work/],
    [{ cwd: 'postern.json' }, /"cwd" needs the folder/],
    [{ cwd: '/no/such/${user}' }, /needs the folder \/no\/such,/],
    [{ env: { A: 'Bearer $API_KEY' } }, /warning: .*\$API_KEY is passed on as it is written.*\$\{API_KEY\}/],
    [{ args: ['$HOME/a'] }, /\$HOME is passed on/],
    [{ cwd: './${user}', env: { A: 'pa$sword $5 $${B}' }, args: ['-c', 'echo $HOME'] }, /^$/],
  ];
  for (const [settings, expected] of cases) {
    const { status, stderr } = await check(service(settings));
    assert.equal(status, 0, stderr);
    assert.match(stderr, expected);
  }
});

test('a folder named exactly ${user} is made where its parent exists', async (t) => {
  const root = scratch();
  const made = ['plain', 'flag', 'volume', 'variable', 'cwd'];
  for (const name of [...made, 'partly', 'linked']) mkdirSync(join(root, name));
  symlinkSync(join(root, 'target'), join(root, 'linked/alice'));
  const args = [
    `${root}/plain/\${user}`,
    `--db=${root}/flag/\${user}/notes.db`,
    `${root}/volume/\${user}:/data`,
    `${root}/partly/\${user}.db`,
    `${root}/partly/of-\${user}`,
    `${root}/linked/\${user}`,
    `${root}/missing/\${user}`,
    '${user}',
  ];
  const entry = reporter({ args, env: { A: `${root}/variable/\${user}/` }, cwd: `${root}/cwd/\${user}` });
  const { started } = await serve(t, { 'postern.json': { mcpServers: { s: entry } } });
  assert.equal((await started('s')).cwd, `${root}/cwd/alice`);
  for (const name of made) assert.equal(statSync(join(root, name, 'alice')).mode, 0o40700, name);
  for (const name of ['partly', 'cwd/alice', 'flag/alice']) assert.deepEqual(readdirSync(join(root, name)), []);
  for (const name of ['target', 'missing']) assert.ok(!existsSync(join(root, name)), name);
});

test("under runAs a user's folder is that account's, and root follows none of its links", async (t) => {
  if (process.getuid() !== 0) return t.skip('only root can change account');
  const root = scratch();
  for (const folder of [root, join(root, '..')]) chmodSync(folder, 0o755);
  for (const name of ['roots', 'own', 'protected', 'mounted']) mkdirSync(join(root, name), 0o755);
  chownSync(join(root, 'own'), NOBODY, NOBODY);
  symlinkSync(join(root, 'protected'), join(root, 'own/link'));
  const rootsLinks = { detour: join(root, 'own/link'), moved: 'roots/../mounted', loop: 'loop' };
  for (const [name, target] of Object.entries(rootsLinks)) symlinkSync(target, join(root, name));
  const parents = ['roots', 'own', 'own/link', ...Object.keys(rootsLinks)];
  const args = ['-c', 'exit 1', ...parents.map((name) => `${root}/${name}/\${user}`)];
  const entry = { command: '/bin/sh', args, runAs: 'nobody', cwd: '/' };
  const { server } = await serve(t, { 'postern.json': { mcpServers: { s: entry } } });
  await clientOf(server, 's').then((client) => client.call('report'));
  await server.waitFor('stderr', /cannot create the folder .*own\/link\/alice: Permission denied/);
  for (const name of ['roots', 'own', 'mounted']) {
    const { uid, mode } = statSync(join(root, name, 'alice'));
    assert.deepEqual([uid, mode], [NOBODY, 0o40700], name);
  }
  assert.deepEqual(readdirSync(join(root, 'protected')), []);
});
