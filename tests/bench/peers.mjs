// The peers. Each is a function that starts it, runs `use(plan, pid)`, and ends it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';

import { HANDSHAKE, PER_REQUEST } from '../e2e/support/clients/mcp.mjs';
import { BINARY, scratch } from '../e2e/support/postern.mjs';
import { callPlan, credentialsPlan, withPeer } from './load.mjs';

const here = (path) => join(import.meta.dirname, path);

/** A program of this folder, which tests/bench/run builds beside postern. */
export const tool = (name) => join(BINARY, '..', name);

const peer = (commandFor, planFor) => (use) =>
  withPeer(commandFor, async (url, pid) => use(await planFor(url), pid));

export const mcpProxy = peer(
  (port) => [process.execPath, here('node_modules/.bin/mcp-proxy'), '--host', '127.0.0.1', '--port', port, '--', tool('echo'), 'handshake'],
  (url) => callPlan(`${url}/mcp`, { version: HANDSHAKE }),
);

const keys = await generateKeyPair('ES256');
const publicKey = JSON.stringify(await exportJWK(keys.publicKey));
const token = await new SignJWT({ aud: 'bench' })
  .setProtectedHeader({ alg: 'ES256' })
  .setExpirationTime('1h')
  .sign(keys.privateKey);

export const sdkServer = peer(
  (port) => [process.execPath, here('peers/sdk-server.mjs'), port, publicKey],
  (url) => callPlan(`${url}/mcp`, { version: PER_REQUEST, token }),
);

export const provider = peer(
  (port) => [process.execPath, here('peers/provider.mjs'), port],
  (url) => credentialsPlan(`${url}/token`, { client_id: 'bench', client_secret: 'bench' }),
);

/** `http` is what goes into the block of that name, for a port. */
function nginxCommand(http) {
  return (port) => {
    const folder = scratch();
    const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path .;`);
    writeFileSync(
      join(folder, 'nginx.conf'),
      `daemon off; master_process off; pid nginx.pid; events {}
       http { access_log off; keepalive_requests 100000000; ${paths.join(' ')} ${http(port)} }`,
    );
    return [tool('../nginx/usr/sbin/nginx'), '-e', 'stderr', '-p', folder, '-c', 'nginx.conf'];
  };
}

export const nginx = peer(
  nginxCommand((port) => `server { listen 127.0.0.1:${port}; return 200 pong; }`),
  (url) => ({ url, method: 'GET', expect: 'pong' }),
);

export const nginxProxy = ({ protocol, host }) => peer(
  nginxCommand((port) => `upstream echo { server ${host}; keepalive 64; keepalive_requests 100000000; }
    server { listen 127.0.0.1:${port}; proxy_http_version 1.1; proxy_set_header Connection "";
             proxy_ssl_protocols TLSv1.3; location / { proxy_pass ${protocol}//echo; } }`),
  (url) => callPlan(`${url}/per-request`, { version: PER_REQUEST }),
);

/** Runs `use(url)` with the echo server on HTTP, or with a certificate on https. */
export async function withHttpEcho(certificate, use) {
  const files = certificate ? [certificate.file, join(certificate.file, '../key.pem')] : [];
  const child = spawn(tool('http_echo'), files, { stdio: ['ignore', 'pipe', 'inherit'] });
  try {
    const [port] = await once(child.stdout, 'data');
    return await use(new URL(`${certificate ? 'https' : 'http'}://127.0.0.1:${Number(port)}`));
  } finally {
    child.kill();
  }
}
