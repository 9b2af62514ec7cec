// Debian's HAProxy, with the shipped sample, in front of two replicas.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT, scratch } from '../postern.mjs';
import { eventually } from '../process.mjs';

const FOLDER = join(ROOT, 'build-test/haproxy/usr');

/** The sample, with nothing changed but its addresses, its files, its account and its threads. */
function sample(port, pem, [one, two]) {
  let text = readFileSync(join(ROOT, 'contrib/proxy/haproxy.cfg'), 'utf8');
  for (const [old, fresh] of [
    ['user haproxy', 'nbthread 1'], // or watch() could find its marks logged out of order
    ['group haproxy', ''],
    ['log /dev/log', 'log stdout format raw'],
    [':::443 v4v6', `127.0.0.1:${port}`],
    ['/etc/haproxy/mcp.example.com.pem', pem],
    ['10.0.0.11:8750', one],
    ['10.0.0.12:8750', two],
  ]) {
    assert.ok(text.includes(old), old);
    text = text.replaceAll(old, fresh);
  }
  assert.doesNotMatch(text, /^\s*(bind|server \S+) (?!127\.0\.0\.1:)/m);
  return text;
}

export class Haproxy {
  log = '';
  #child;

  /** `hosts` are those of the servers "one" and "two". */
  async start(port, certificate, hosts) {
    const [file, pem] = ['haproxy.cfg', 'site.pem'].map((name) => join(scratch(), name));
    writeFileSync(pem, certificate.cert + certificate.key);
    writeFileSync(file, sample(port, pem, hosts));
    this.#child = spawn(join(FOLDER, 'sbin/haproxy'), ['-db', '-n', '1000', '-f', file]);
    process.once('exit', () => this.stop());
    this.url = `https://127.0.0.1:${port}`;
    let errors = '';
    this.#child.stdout.setEncoding('utf8').on('data', (text) => (this.log += text));
    this.#child.stderr.setEncoding('utf8').on('data', (text) => (errors += text));
    const isRunning = () => assert.equal(this.#child.exitCode, null, errors);
    await eventually(() => fetch(`${this.url}/healthz`).then(({ ok }) => ok, isRunning));
    return this;
  }

  stop() {
    this.#child?.kill();
  }

  /** Resolves once the health checks have the server 'UP' or 'DOWN'. Each starts out up. */
  untilServerIs(name, state) {
    const changes = new RegExp(`Server replicas/${name} is (UP|DOWN)`, 'g');
    return eventually(() => ([...this.log.matchAll(changes)].at(-1)?.[1] ?? 'UP') === state);
  }

  /** The requests that ended while `action` ran: { server, path }. */
  async watch(action) {
    const mark = async (name) => {
      const path = `/${name}-${this.log.length}`;
      await (await fetch(this.url + path)).arrayBuffer();
      await eventually(() => this.log.includes(`"${path}"`));
      return this.log.indexOf(`"${path}"`);
    };
    const from = await mark('from');
    await action();
    const to = await mark('to');
    const lines = this.log.slice(from, to).matchAll(/\] (one|two) [A-Z]+ "([^"]*)"/g);
    return [...lines].map(([, server, path]) => ({ server, path }));
  }
}
