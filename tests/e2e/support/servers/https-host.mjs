// An https server on loopback that stands for a client's web site.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';

import { execute, scratch } from '../postern.mjs';

/** A self-signed certificate: { key, cert, file }. */
export async function makeCertificate(names = 'IP:127.0.0.1,DNS:localhost') {
  const directory = scratch();
  const [keyFile, file] = ['key.pem', 'cert.pem'].map((name) => join(directory, name));
  const { status, stderr } = await execute('openssl', [
    ...['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'],
    ...['-subj', '/CN=test', '-addext', `subjectAltName=${names}`, '-days', '1'],
    ...['-keyout', keyFile, '-out', file],
  ]);
  assert.equal(status, 0, stderr);
  return { key: readFileSync(keyFile), cert: readFileSync(file), file };
}

/** The `outbound` setting that lets postern reach hosts with this certificate. */
export const outboundFor = ({ file }) => ({ caFile: file, allowPrivate: ['127.0.0.1/32'] });

class HttpsHost {
  connections = 0;
  #handlers = new Map();
  #requests = [];

  constructor({ key, cert }) {
    this.server = createServer({ key, cert }, (request, response) => {
      this.#requests.push(this.url + request.url);
      const handler = this.#handlers.get(this.url + request.url);
      if (handler) handler(response);
      else response.writeHead(404).end();
    });
    this.server.on('connection', () => this.connections++);
  }

  get url() {
    return `https://127.0.0.1:${this.server.address().port}`;
  }

  /** Answers `url` by calling `handler(response)`. */
  handle(url, handler) {
    this.#handlers.set(url, handler);
  }

  /** Answers `url` with `body`, which is sent as JSON unless it is a string. */
  serve(url, body, { status = 200, headers = {} } = {}) {
    this.handle(url, (response) => {
      response.writeHead(status, { 'content-type': 'application/json', ...headers });
      response.end(typeof body === 'string' ? body : JSON.stringify(body));
    });
  }

  hits(url) {
    return this.#requests.filter((requested) => requested === url).length;
  }

  stop() {
    this.server.closeAllConnections();
    this.server.close();
  }
}

export async function startHttpsHost(certificate) {
  const host = new HttpsHost(certificate);
  await once(host.server.listen(0, '127.0.0.1'), 'listening');
  return host;
}
