// What postern is measured beside.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';

import { HANDSHAKE } from '../e2e/support/clients/mcp.mjs';
import { freePort } from '../e2e/support/deployed.mjs';
import { ROOT, scratch } from '../e2e/support/postern.mjs';
import { eventually } from '../e2e/support/process.mjs';
import { measured, report } from './figures.mjs';
import { load, total } from './load.mjs';
import { callPlan, credentialsPlan } from './plans.mjs';
import { startProgram, tool } from './servers.mjs';
import { megabytes } from './usage.mjs';

// Node's compiler shares the one core, and a peer takes about 20 s to reach its full speed.
const WARM_UP_SECONDS = Number(process.env.BENCH_WARM_UP ?? 30);

const here = (path) => join(import.meta.dirname, path);

/** Starts the command that `commandFor(port)` gives, and waits until it listens: { host, pid }. */
async function startPeer(commandFor) {
  const port = await freePort();
  const [program, ...args] = commandFor(port);
  const child = startProgram(program, args);
  await eventually(() => {
    assert.equal(child.exitCode, null, `${program} ${args.join(' ')} ended`);
    const probe = connect(port, '127.0.0.1');
    return once(probe, 'connect').then(() => probe.destroy(), () => false);
  });
  return { host: `127.0.0.1:${port}`, pid: child.pid };
}

/**
 * A peer on Node, at its full speed: { name, plan, p99, rss }. Its p99 is from the end of the
 * warm-up, since in a short turn the first requests of new connections would be the slowest 1%.
 */
async function startNodePeer(name, argumentsFor, planFor) {
  const { host, pid } = await startPeer((port) => [process.execPath, ...argumentsFor(port)]);
  const plan = await planFor(`http://${host}`);
  await load(plan, WARM_UP_SECONDS * 0.8);
  const { p99 } = await load(plan, WARM_UP_SECONDS * 0.2);
  return { name, plan, p99, rss: megabytes(pid) };
}

/** A peer that was still warming up would gain on postern, whose turns show the machine's drift. */
export function reportPeer({ name, p99, rss }, theirs, ours) {
  const half = Math.ceil(theirs.turns.length / 2);
  const share = (...part) => total(theirs.turns.slice(...part)).rate / total(ours.turns.slice(...part)).rate;
  const detail = measured`${theirs}, p99 ${p99} ms, ${rss} MB`;
  report(`Peer: ${name}, in its later turns`, share(-half) / share(0, half), '× its earlier rate', { detail });
}

export const startMcpProxy = () => startNodePeer(
  '`mcp-proxy`',
  (port) => [here('node_modules/.bin/mcp-proxy'), '--host', '127.0.0.1', '--port', port, '--', tool('echo'), 'handshake'],
  (origin) => callPlan(`${origin}/mcp`, { version: HANDSHAKE }),
);

export async function startSdkServer() {
  const keys = await generateKeyPair('ES256');
  const publicKey = JSON.stringify(await exportJWK(keys.publicKey));
  const token = await new SignJWT({ aud: 'bench' }).setProtectedHeader({ alg: 'ES256' }).setExpirationTime('1h').sign(keys.privateKey);
  return startNodePeer(
    "the SDK's server",
    (port) => [here('peers/sdk-server.mjs'), port, publicKey],
    (origin) => callPlan(`${origin}/mcp`, { token }),
  );
}

export const startProvider = () => startNodePeer(
  '`oidc-provider`',
  (port) => [here('peers/provider.mjs'), port],
  (origin) => credentialsPlan(`${origin}/token`, { client_id: 'bench', client_secret: 'bench' }),
);

const NO_REQUEST_CAP = 'keepalive_requests 100000000;';

/** One process with no access log, whose one server has these directives. Returns its origin. */
async function startNginx(directives, { upstream = '', tls } = {}) {
  const folder = scratch();
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path .;`);
  const secure = tls && `ssl; ssl_protocols TLSv1.3; ssl_certificate ${tls.cert}; ssl_certificate_key ${tls.key}`;
  const { host } = await startPeer((port) => {
    writeFileSync(
      join(folder, 'nginx.conf'),
      `daemon off; master_process off; pid nginx.pid; events {}
       http { access_log off; ${NO_REQUEST_CAP} ${paths.join(' ')} ${upstream}
              server { listen 127.0.0.1:${port} ${secure ?? ''}; ${directives} } }`,
    );
    return [join(ROOT, 'build-test/nginx/usr/sbin/nginx'), '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'];
  });
  return `${tls ? 'https' : 'http'}://${host}`;
}

/** Returns the plan that asks for it. */
export const startFixedReply = async () => ({ url: await startNginx('return 200 pong;'), method: 'GET', expect: 'pong' });

/** nginx as a keep-alive proxy to `origin`. With `tls`, it ends its clients' TLS. Returns its own origin. */
export function startNginxProxy(origin, tls) {
  const { protocol, host } = new URL(origin);
  const directives = `proxy_http_version 1.1; proxy_set_header Connection ""; proxy_ssl_protocols TLSv1.3;
                      location / { proxy_pass ${protocol}//echo; }`;
  return startNginx(directives, { upstream: `upstream echo { server ${host}; keepalive 64; ${NO_REQUEST_CAP} }`, tls });
}
