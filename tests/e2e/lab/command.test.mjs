// `postern lab -- COMMAND`: the runs, the table, the reports and the exit status.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';

import { Lab, rulesWith } from '../support/lab.mjs';
import { ROOT, run, scratch } from '../support/postern.mjs';

const CLIENT = [process.execPath, join(ROOT, 'tests/e2e/lab/client.mjs')];

async function runLab(args, command) {
  const [json, xml] = ['out.json', 'out.xml'].map((name) => join(scratch(), name));
  const result = await run(['lab', ...args, '--report', json, '--report', xml, '--', ...command]);
  const text = readFileSync(json, 'utf8');
  return { ...result, text, report: JSON.parse(text), xml: readFileSync(xml, 'utf8') };
}

/** A command that lingers in a grandchild, whose connection shows when it starts and ends. */
async function lingering(t) {
  const server = createServer().listen(0, '127.0.0.1');
  t.after(() => server.close());
  await once(server, 'listening');
  const script = `(exec 3<>/dev/tcp/127.0.0.1/${server.address().port}; read -r <&3) & wait`;
  const started = once(server, 'connection');
  const ended = started.then(([socket]) => once(socket.resume(), 'close'));
  return { command: ['bash', '-c', script], started, ended };
}

test('--all runs every listed scenario, with the URL and the context', async () => {
  const listed = JSON.parse((await run(['lab', '--list', '--json'])).stdout);
  const { status, stderr, report, text } = await runLab(
    ['--all'],
    ['sh', '-c', 'printf "%s %s" "$0" "$POSTERN_LAB_CONTEXT"'],
  );
  assert.deepEqual(
    report.scenarios.map(({ name }) => name),
    listed.map(({ name }) => name),
  );
  const output = (wanted) => report.scenarios.find(({ name }) => name === wanted).client.output;
  assert.match(output('correct'), /^http:\/\/127\.0\.0\.1:\d+\/mcp {"scenario":"correct"}$/);
  assert.match(output('pre-registration'), /"client_id":"lab-client".*"client_secret":"\[secret /);
  assert.doesNotMatch(text, /PRIVATE KEY|postern_secret_/);

  assert.deepEqual([status, report.summary.passed], [1, 0]);
  assert.match(stderr, /the client made no request/);
});

test('a correct client exits with 0, after runs that show it can log in and report errors', async () => {
  const names = ['iss-wrong-on-error', 'private-key-jwt'];
  const args = names.flatMap((name) => ['--scenario', name]);
  const { status, stdout, report, xml } = await runLab(args, CLIENT);
  assert.equal(status, 0, stdout);
  assert.match(stdout, /^listening on http:/);
  for (const name of names) assert.match(stdout, new RegExp(`^${name} +pass `, 'm'));
  assert.deepEqual([report.complete, report.scenarios.length], [true, names.length]);
  assert.doesNotMatch(xml, /<failure/);
});

test('a failed MUST exits with 1, and is explained with its requests', async () => {
  const { status, stdout, report, xml } = await runLab(
    ['--scenario', 'iss-wrong'],
    [...CLIENT, 'iss-compared'],
  );
  assert.equal(status, 1);
  assert.match(stdout, /^iss-wrong +FAIL MUST +iss-compared: it redeemed a code/m);
  assert.match(stdout, /Authorization Response Validation\)\n {2}Record the issuer/);
  const [{ verdicts, transcript }] = report.scenarios;
  const steps = verdicts[0].requests.map((number) => transcript[number - 1].step);
  assert.deepEqual(steps, ['authorization', 'token']);
  assert.match(xml, /<testsuite name="iss-wrong" tests="6" failures="1" skipped="1">/);
  assert.match(xml, /name="iss-compared">\s*<failure type="MUST" message="[^"]*issuer&#39;s iss">/);
});

test('a failed SHOULD is shown, and exits with 0', async () => {
  const { status, stdout, xml } = await runLab([], [...CLIENT, 'single-login']);
  assert.equal(status, 0);
  assert.match(stdout, /^correct +FAIL SHOULD +single-login/m);
  assert.match(xml, /<skipped message="SHOULD, fail: /);
});

test('a client that crashes where it should stop has not passed', async () => {
  const crashing = ['sh', '-c', '"$@" || kill -KILL $$', 'sh', ...CLIENT];
  const { status, report } = await runLab(['--scenario', 'iss-wrong'], crashing);
  assert.ok(rulesWith(report.scenarios[0].verdicts, 'not exercised').includes('iss-compared'));
  assert.deepEqual([status, report.scenarios[0].incomplete], [1, 'the client crashed']);
});

test('a client that ends at the first 401 fails the command, whatever its status', async () => {
  const request = [
    'host=$(cut -d/ -f3 <<<"$0")',
    'exec 3<>"/dev/tcp/${host/://}"',
    String.raw`printf 'GET /mcp HTTP/1.0\r\nHost: %s\r\n\r\n' "$host" >&3`,
  ].join('; ');
  for (const ending of [0, 1]) {
    const command = ['bash', '-c', `${request}; head -1 <&3; exit ${ending}`];
    const { status, stdout, report, xml } = await runLab(['--scenario', 'iss-wrong'], command);
    assert.match(report.scenarios[0].client.output, / 401 /);
    assert.deepEqual([status, report.summary.incomplete_runs], [1, 1]);
    assert.match(stdout, /INCOMPLETE +the client ended before iss-compared could be judged/);
    assert.match(xml, /tests="7" failures="1"[^]*<failure type="incomplete"/);
  }
});

test('--profile oauth gives the command the issuer, and a client where it need not register', async () => {
  const args = ['--profile', 'oauth', '--scenario', 'correct', '--scenario', 'dcr'];
  const { report } = await runLab(args, ['sh', '-c', 'printf "%s %s" "$0" "$POSTERN_LAB_CONTEXT"']);
  const [correct, dcr] = report.scenarios.map(({ client }) => client.output);
  assert.match(correct, /^http:\/\/127\.0\.0\.1:\d+ .*"preregistered_client":{.*"lab-client"/);
  assert.match(dcr, / {"scenario":"dcr"}$/);
});

test('a client is ended with all its children when its time is up', async (t) => {
  const { command, ended } = await lingering(t);
  const { status, report } = await runLab(['--timeout', '2'], command);
  assert.deepEqual([status, report.scenarios[0].client.timed_out], [1, true]);
  await ended;
});

test('a lab that is stopped ends its client, and fails', async (t) => {
  const { command, started, ended } = await lingering(t);
  const xml = join(scratch(), 'out.xml');
  const lab = await new Lab({ args: ['--all', '--report', xml, '--', ...command] }).start();
  const saysStopped = () => assert.match(readFileSync(xml, 'utf8'), /<failure .*"stopped before/);
  await started;
  saysStopped();
  assert.equal((await fetch(`${lab.url}/lab/api/reset`, { method: 'POST' })).status, 409);
  assert.deepEqual(await lab.kill('SIGINT'), [1, null]);
  assert.equal(lab.stderr, 'postern: stopped before every scenario had run\n');
  saysStopped();
  await ended;
});

test('only the end of a flood of output is kept', async () => {
  const flood = 'yes é | head -c 3000000; printf "\\377\\033 the end"';
  const { output } = (await runLab([], ['sh', '-c', flood])).report.scenarios[0].client;
  assert.ok(Buffer.byteLength(output) <= 32768 && output.endsWith(' the end'));
  assert.ok(!output.includes('\x1b'));
});

test('mistakes on the command line are named', async () => {
  const ran = join(scratch(), 'ran');
  const cases = [
    [['--profile', 'oidc'], 2, /--profile is mcp or oauth, not "oidc"/],
    [['--profile', 'oauth', '--scenario', 'step-up'], 2, /"step-up" is for MCP clients/],
    [['--scenario', 'iss-wrng'], 2, /did you mean "iss-wrong"/],
    [['--all'], 2, /need a client's command/],
    [['--all', '--scenario', 'dcr', '--', 'true'], 2, /either --all or --scenario/],
    [['--timeout', '0', '--', 'true'], 2, /--timeout is a number/],
    [['--redirect-uri', 'javascript:x'], 2, /cannot be a redirect URI/],
    [['--', join(scratch(), 'missing')], 1, /cannot run ".*missing": no such file/],
    [['--report', join(scratch(), 'no/a.json'), '--', 'sh', '-c', `: >${ran}`], 1, /cannot write .*a\.json/],
    [['--report', scratch(), '--', 'sh', '-c', `: >${ran}`], 1, /cannot write .*directory/],
  ];
  for (const [args, expected, pattern] of cases) {
    const { status, stderr } = await run(['lab', ...args]);
    assert.equal(status, expected, stderr);
    assert.match(stderr, pattern);
    assert.equal(stderr.trim().split('\n').length, 1, stderr);
  }
  assert.ok(!existsSync(ran));
});
