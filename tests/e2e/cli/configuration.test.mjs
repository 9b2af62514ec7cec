// Configuration files as people save them, and reloading.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

import { BASE, check, clientOf, report, reporter, service } from '../support/configuration.mjs';
import { Postern, ROOT, startPostern } from '../support/postern.mjs';

test('the files of common clients load as they are', async () => {
  const remote = 'http://127.0.0.1:9/mcp';
  const files = {
    'Claude Desktop': { globalShortcut: '', ...service({ args: [], env: {} }) },
    'VS Code': { inputs: [{ id: 'key' }], servers: { files: { type: 'stdio', command: 'cat' } } },
    'VS Code settings': { 'editor.tabSize': 2, mcp: { servers: { files: { type: 'http', url: remote } } } },
    Gemini: { theme: 'x', mcpServers: { files: { httpUrl: remote, timeout: 5000, trust: false } } },
    Windsurf: { mcpServers: { files: { serverUrl: remote, args: [], env: {} } } },
    Cline: service({ disabled: false, alwaysAllow: ['a'], autoApprove: [], transportType: 'stdio' }),
    'old SSE': { mcpServers: { files: { type: 'sse', url: remote } } },
    'Cline, with both keys': service({ type: 'stdio', transportType: 'stdio' }),
    'Cline CLI': { mcpServers: { files: { transport: { type: 'streamableHttp', url: remote }, disabled: false } } },
    OpenCode: { server: { port: 1 }, mcp: { files: { type: 'local', command: ['cat', '-n'] }, org: { enabled: true } } },
    'OpenCode, remote': { mcp: { files: { type: 'remote', url: remote, oauth: false, enabled: true } } },
    'OpenCode 2': { mcp: { timeout: { startup: 1 }, servers: { files: { type: 'local', command: ['cat'] } } } },
    'old Zed': { context_servers: { files: { command: { path: 'cat', args: [], env: null }, settings: {} } } },
    Zed: { disable_ai: false, context_servers: { files: { source: 'custom', command: 'cat' }, addon: { settings: {} } } },
    'a bare map': { $schema: 'x', listen: '127.0.0.1:8750', files: { command: 'cat' }, off: { disabled: true } },
    'two shapes, of which the first counts': { ...service({}), context_servers: { more: { command: 'cat' } } },
    'a command that is no server': { ...service({}), statusLine: { type: 'command', command: 'cat' } },
    streamable: { mcpServers: { files: { type: 'streamable-http', url: remote, headers: null } } },
  };
  for (const [name, file] of Object.entries(files)) {
    const { status, stdout, stderr } = await check(file);
    assert.deepEqual([status, stdout], [0, `files: ${BASE}/files/mcp\n`], `${name}: ${stderr}`);
  }
});

test('comments, trailing commas, line ends and encodings make no difference', async () => {
  const text = `// about "it", {
    { "publicUrl": "https://a.example", /* , } */
      "mcpServers": { "a//b,}": { "command": "cat", "args": ["/*\\"", ], }, }, // end
    }`;
  const utf16 = Buffer.from(`\ufeff${text}`, 'utf16le');
  const spellings = [text, text.replaceAll('\n', '\r\n'), text.replaceAll('\n', '\r')];
  for (const file of [...spellings, `\ufeff${text}`, utf16, Buffer.from(utf16).swap16()]) {
    assert.equal((await check(file)).stdout, 'a-b: https://a.example/a-b/mcp\n');
  }
});

test('an error gives its line, its column and the likely key', async () => {
  const text = '{\r\n  /* é */ "mcpServers": {\r\n    "files": { "command": "cat",\r\n      "alow": [] } } }';
  assert.equal(
    (await check(text)).stderr,
    'postern: postern.json:4:7: unknown key "alow" in service "files"; did you mean "allow"?\n',
  );
  assert.match((await check('{ /* é */ "listen": "a" "b" }')).stderr, /postern.json:1:25: this is not JSON/);
});

test('a setting that cannot be honoured is an error, never a default', async () => {
  const pin = (client_id, fields) => ({ cimd: { pinned: { [client_id]: { client_id, client_name: 'a', ...fields } } } });
  const cases = [
    [{ publicURL: 'https://a.example' }, /did you mean "publicUrl"/],
    [{ mcpservers: {} }, /did you mean "mcpServers"/],
    [{ mcpServers: {}, servers: {} }, /mean the same/],
    [{ mcpServers: {} }, /no service that is enabled/],
    [{ mcpServers: [] }, /must be an object/],
    ['{"mcpServers": {"a": {"builtin": "notes", "allow": [], "allow": ["*"]}}}', /given twice/],
    ['', /not JSON: the file is empty/],
    ['```json\n{}\n```', /not JSON: remove the lines with ```/],
    [{ tokens: { accessSeconds: '3600' } }, /whole number from 1/],
    [{ tokens: { lifetime: 1 } }, /unknown key "lifetime" in "tokens"/],
    [{ limits: { children: 0 } }, /whole number from 1/],
    [{ trustedProxies: ['10.0.0.0/33'] }, /not an address or a range/],
    [{ allowedOrigins: ['*'] }, /not an origin/],
    [{ registration: { redirectHosts: ['a.example'] } }, /needs "mode": "allowlist"/],
    [{ cimd: { denyHosts: ['https://a.example/'] } }, /not a host/],
    [{ cimd: { denyHosts: ['.a.example'] } }, /not a host/],
    [
      { resources: { a: { url: 'https://a.example/mcp' }, b: { url: 'https://A.example/mcp/' } } },
      /both at/,
    ],
    [{ tls: { cert: 'a.pem' } }, /both a certificate/],
    [{ resources: { a: { url: 'http://a.example/mcp' } } }, /needs a "url": https/],
    [{ mcpServers: { 'a/b': { builtin: 'notes' }, 'A b': { builtin: 'notes' } } }, /both be named/],
    [pin('https://a.example/c', { redirect_uris: ['javascript:x'] }), /pinned document "https:\/\/a.example\/c" cannot be used: .*redirect/],
    [pin('https://a.example/c', { client_secret: 'x' }), /cannot be used: it publishes a client_secret/],
    [pin('http://a.example/c', {}), /cannot be used: .*https/],
    [{ ...service({}), includeTools: ['a'] }, /"includeTools" would have no effect here/],
    [{ ...service({}), tools: ['a'] }, /"tools" would have no effect here/],
    [{ ...service({}), disabled: true }, /"disabled" would have no effect here/],
    [{ ...service({}), disabledMcpServer: ['files'] }, /did you mean "disabledMcpServers"/],
    [{ ...service({}), mcp: { exclude: ['files'] } }, /did you mean "excluded"/],
    [{ ...service({}), mcp: { excluded: [1] } }, /"excluded" takes text/],
    [{ ...service({}), mcp: { allowed: [] } }, /not in "allowed".*no service that is enabled/s],
    [{ ...service({}), deniedMcpServers: [{ serverCommand: ['cat'] }] }, /only by servers' names/],
    [service({ settings: { readOnly: true } }), /unknown key "settings"/],
    [service({ type: 'stdio', transportType: 'sse' }), /"transportType" must be one of/],
    [service({ command: [] }), /must start with a program/],
    [service({ oauth: {} }), /"oauth" goes with "url"/],
    [service({ url: 'http://127.0.0.1:9/' }), /exactly one of/],
    [service({ type: 'http' }), /must be one of "stdio"/],
    [service({ sandboxEnabled: true }), /a client's sandbox.*"sandbox" in its place/],
    [service({ disabled: 'true' }), /true or false/],
    [service({ allow: ['Alice'] }), /lower-case/],
    [service({ allow: null }), /"allow" takes/],
    [service({ includeTools: null }), /"includeTools" takes/],
    [service({ path: '/token' }), /belongs to postern/],
    [service({ path: '/a/../b' }), /"path" must be like/],
    [service({ toolScopes: { a: 'admin' } }), /must be like "files:admin"/],
    [service({ toolScopes: { a: [] } }), /at least one scope/],
    [service({ scopeAllow: { 'files:wirte': [] } }), /no tool needs the scope "files:wirte"/],
    [service({ isolation: 'shared', args: ['${user}'] }), /shared backend .* \$\{user\}/],
    [service({ runAs: 'no-such-account' }), /no account "no-such-account"/],
    [service({ args: ['.'] }), /holds the configuration .*"allowDataAccess"/],
    [service({ command: 'cat -n' }), /not in PATH \(.+\); its arguments belong in "args"/],
    [service({ args: ['${input:api-key}'] }), /API_KEY, which is not set/],
    [service({ envFile: 'missing.env' }), /cannot read .*missing.env/],
  ];
  for (const [file, expected] of cases) {
    const { status, stderr } = await check(file);
    assert.equal(status, 2, JSON.stringify(file));
    assert.match(stderr, expected);
  }
});

test('a foreign key at the top level is only a warning', async () => {
  const { status, stderr } = await check({ theme: 'dark' });
  assert.equal(status, 0);
  assert.match(stderr, /warning: postern.json:1:2: unknown key "theme" is ignored/);
});

test("the manual's example is valid", async () => {
  const [, example] = readFileSync(join(ROOT, 'docs/configuration.md'), 'utf8').match(/```jsonc\n(.*?)```/s);
  const { status, stdout, stderr } = await check(example, { WIKI_KEY: 'x' });
  assert.deepEqual([status, stderr], [0, '']);
  assert.match(stdout, /^files: https:\/\/mcp.example.com\/files\/mcp$/m);
});

test('variables expand once, with no shell, and an unset one stops its service alone', async (t) => {
  const args = ['${KEY}', '${env:KEY}', '${UNSET:-x y}', '${input:api-key}', '${userHome}/a'];
  args.push('${FROM_FILE}', 'in/${user}', '$KEY $(id) $${KEY}', 3);
  const server = new Postern({
    env: { KEY: '${user} ${API_KEY}', API_KEY: 'k', HOME: '/nonexistent' },
    config: {
      mcpServers: {
        good: reporter({ args, env: { B: 'own', N: 1 }, envFile: '.env', cwd: '${workspaceFolder}' }),
        bad: reporter({ args: ['${UNSET}'] }),
        off: reporter({ disabled: true }),
        alsoOff: reporter({ enabled: false, disabled: false }),
        narrow: reporter({ tools: ['*'], disabledTools: ['other'] }),
      },
    },
  });
  const folder = dirname(server.configFile);
  writeFileSync(join(folder, '.env'), '\ufeff# c\r\nexport FROM_FILE="a # b"\r\nB=file\r\nC=c # d\r\n');
  const saved = readFileSync(server.configFile);
  await server.addUser('alice', { admin: true });
  await server.start();
  t.after(() => server.stop());

  const { args: given, env, cwd } = await report(await clientOf(server, 'good'));
  const key = '${user} ${API_KEY}';
  assert.deepEqual(given, [key, key, 'x y', 'k', '/nonexistent/a', 'a # b', 'in/alice', '$KEY $(id) ${KEY}', '3']);
  assert.deepEqual([env.B, env.C, env.N, env.API_KEY, cwd], ['own', 'c', '1', undefined, folder]);

  assert.match(server.stderr, /service "bad" is stopped: .*UNSET, which is not set/);
  assert.ok((await (await (await clientOf(server, 'bad')).call('report')).answer()).error);
  assert.deepEqual(server.urls.map((url) => url.split('/')[3]), ['good', 'bad', 'narrow']);
  const { tools } = await (await clientOf(server, 'narrow')).result('tools/list');
  assert.deepEqual(tools.map((tool) => tool.name), ['report']);
  assert.ok(readFileSync(server.configFile).equals(saved));
});

test('SIGHUP applies a good file, keeps what is unchanged, and ignores a bad file', async (t) => {
  const before = { kept: reporter(), changed: reporter(), removed: reporter(), narrowed: reporter() };
  const server = await startPostern({ config: { mcpServers: before } });
  t.after(() => server.stop());
  const reload = async (config, expected) => {
    const from = server.stderr.length;
    server.writeConfig(config);
    process.kill(server.pid, 'SIGHUP');
    await server.waitFor('stderr', expected, from);
  };
  const clients = {};
  const streams = {};
  for (const name of Object.keys(before)) {
    clients[name] = await clientOf(server, name);
    streams[name] = await clients[name].request('subscriptions/listen', { notifications: {} });
    assert.equal((await streams[name].next()).method, 'notifications/subscriptions/acknowledged');
  }
  const { pid } = await report(clients.kept);

  await reload('{ "mcpServers": { "kept": { "comand": "cat" } } }', /old configuration stays.*"comand"/);
  assert.deepEqual((await report(clients.removed)).args, []);

  const after = { kept: reporter(), changed: reporter({ args: ['new'] }), added: { builtin: 'notes' } };
  await reload({ mcpServers: { ...after, narrowed: reporter({ allow: [] }) } }, /was reloaded/);
  await Promise.all([streams.removed.rest(), streams.narrowed.rest()]);
  assert.equal((await clients.removed.call('report')).status, 404);
  assert.equal((await (await clients.narrowed.call('report')).answer())?.result, undefined);
  assert.deepEqual((await report(clients.changed)).args, ['new']);
  assert.equal((await report(clients.kept)).pid, pid);
  assert.ok((await (await clientOf(server, 'added')).result('tools/list')).tools.length > 0);

  // A stream that was still open at shutdown gets its closing result only then.
  let closing;
  const closed = streams.kept.next().then((message) => (closing = message));
  await report(clients.kept);
  assert.equal(closing, undefined);
  await server.stop();
  assert.ok((await closed).result);
});

test("a service's own path wins over a newer route, with a warning", async (t) => {
  const server = await startPostern({ config: { mcpServers: { notes: { builtin: 'notes', path: '/device' } } } });
  t.after(() => server.stop());
  await server.waitFor('stderr', /service "notes" is at \/device, so postern's own \/device does not work/);
  assert.equal((await fetch(`${server.url}/device`, { method: 'POST' })).status, 401);
});
