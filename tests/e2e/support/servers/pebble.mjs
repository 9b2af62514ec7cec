// Pebble, a real ACME authority, on loopback. Its DNS says that every name is at 127.0.0.1.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';

import { freePort, issueCertificate } from '../deployed.mjs';
import { execute, scratch } from '../postern.mjs';
import { eventually } from '../process.mjs';

const certificate = await issueCertificate();

function launch(program, args, env) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
  child.output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (child.output += text));
  process.once('exit', () => child.kill());
  return child;
}

async function send(url, { body, ...options } = {}) {
  const outgoing = request(url, { ca: certificate.cert, servername: '', checkServerIdentity() {}, ...options });
  const [response] = await once(outgoing.end(body), 'response');
  return { status: response.statusCode, headers: response.headers, body: String(await buffer(response)) };
}

/**
 * It validates names at `port`, in place of 443, and rejects 5% of good nonces, as it does by default.
 * `acme` is postern's setting for it, and `root` and `rootFile` are what its certificates chain to.
 */
export async function startPebble({ lifetimeSeconds = 90 * 86_400 } = {}) {
  const port = await freePort();
  const [api, management, dns, dnsManagement] = (await Promise.all([0, 0, 0, 0].map(freePort))).map(
    (number) => `127.0.0.1:${number}`,
  );
  const folder = scratch();
  const settings = {
    listenAddress: api,
    managementListenAddress: management,
    certificate: certificate.file,
    privateKey: certificate.keyFile,
    tlsPort: port,
    certificateValidityPeriod: lifetimeSeconds,
    retryAfter: { authz: 1, order: 1 },
  };
  writeFileSync(join(folder, 'pebble.json'), JSON.stringify({ pebble: settings }));
  const off = ['-http01', '-https01', '-tlsalpn01', '-defaultIPv6'];
  // Newer versions also serve DNS over HTTPS, on every address.
  if ((await execute('pebble-challtestsrv', ['-h'])).stderr.includes('-doh ')) off.push('-doh');
  const resolver = launch('pebble-challtestsrv', ['-dns01', dns, '-management', dnsManagement, ...off.flatMap((flag) => [flag, ''])]);
  const env = { PEBBLE_VA_NOSLEEP: '1', PEBBLE_AUTHZREUSE: '0' };
  const pebble = launch('pebble', ['-strict', '-dnsserver', dns, '-config', join(folder, 'pebble.json')], env);
  const answer = (url) => send(url).catch(() => assert.equal(pebble.exitCode, null, pebble.output));
  const { body: root } = await eventually(() => answer(`https://${management}/roots/0`));
  await eventually(() => answer(`https://${api}/dir`));
  await eventually(() => fetch(`http://${dnsManagement}`).catch(() => assert.equal(resolver.exitCode, null, resolver.output)));
  const rootFile = join(folder, 'root.pem');
  writeFileSync(rootFile, root);
  return {
    port,
    root,
    rootFile,
    acme: { agreeToTerms: true, directory: `https://${api}/dir`, caFile: certificate.file },
    send: (path, options) => send(`https://${api}${path}`, options),
    stop: () => [pebble, resolver].forEach((child) => child.kill()),
  };
}

const decode = (text) => (text ? JSON.parse(Buffer.from(text, 'base64url')) : undefined);

/**
 * An authority that passes requests on to `pebble`, and lists them in `requests`. A test may set
 * `tamper(step, pass, request)`, where `step` is the path's first part, such as 'order-plz', and
 * `pass()` gets Pebble's { status, headers, body }. It returns such an answer, or nothing for Pebble's.
 */
export async function startRelay(t, pebble) {
  const relay = { requests: [], tamper() {}, count: (step) => relay.requests.filter((each) => each.step === step).length };
  const server = createServer(certificate, async (incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const body = String(await buffer(incoming));
    const jws = body ? JSON.parse(body) : {};
    const seen = { step: url.split('/')[1], at: Date.now(), headers, jose: decode(jws.protected), payload: decode(jws.payload) };
    relay.requests.push(seen);
    const pass = () => pebble.send(url, { method, headers, body });
    const answer = (await relay.tamper(seen.step, pass, seen)) ?? (await pass());
    seen.answer = answer;
    for (const name of ['content-length', 'transfer-encoding']) delete answer.headers[name];
    outgoing.writeHead(answer.status, answer.headers).end(answer.body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  relay.acme = { ...pebble.acme, directory: `https://127.0.0.1:${server.address().port}/dir` };
  return relay;
}

/** An error of RFC 8555 §6.7. */
export const problem = (status, type, detail, headers = {}) => ({
  status,
  headers: { 'content-type': 'application/problem+json', ...headers },
  body: JSON.stringify({ type: `urn:ietf:params:acme:error:${type}`, detail }),
});
