// A postern that runs as an unprivileged account, in a folder of its own, on this kernel or an older one.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chmodSync, copyFileSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';

import { connect } from '../support/clients/mcp.mjs';
import { BINARY, compileFixture, execute, Postern, ROOT } from '../support/postern.mjs';

export const IS_ROOT = process.getuid() === 0;
export const ACCOUNT = IS_ROOT ? { uid: 65534, gid: 65534 } : {};
export const KERNELS = { 'this kernel': undefined, 'Landlock ABI 2': 2 };

const top = realpathSync(mkdtempSync(join(tmpdir(), 'postern-sandbox-')));
chmodSync(top, 0o755);
process.on('exit', () => rmSync(top, { recursive: true, force: true }));

/** The path itself, or a copy if the account cannot get at the checkout. */
export function reachable(path) {
  if (spawnSync('test', ['-r', path], ACCOUNT).status === 0) return realpathSync(path);
  const copy = join(top, randomUUID(), basename(path));
  execFileSync('mkdir', ['-m', '755', dirname(copy)]);
  execFileSync('cp', ['-a', realpathSync(path), copy]);
  execFileSync('chmod', ['-R', 'a+rX', copy]);
  return copy;
}

const library = reachable(await compileFixture('landlock-abi', '-shared', '-fPIC'));

/** A program that runs this binary as the account. */
export function unprivileged(binary) {
  const launcher = join(top, `launcher-${randomUUID()}`);
  const drop = IS_ROOT ? 'setpriv --reuid=65534 --regid=65534 --clear-groups' : '';
  writeFileSync(launcher, `#!/bin/sh\nexec ${drop} '${reachable(binary)}' "$@"\n`, { mode: 0o755 });
  return launcher;
}

const launcher = unprivileged(BINARY);

const script = join(top, 'python-server.py');
copyFileSync(join(ROOT, 'tests/e2e/fixture/python-server.py'), script);
chmodSync(script, 0o644);

/** An entry for fixture/python-server.py, with further arguments. */
export const python = (...args) => ({ command: '/usr/bin/python3', args: [script, ...args], era: 'handshake' });

export class Site extends Postern {
  constructor(t, abi) {
    const older = { LD_PRELOAD: library, LANDLOCK_ABI: abi, ASAN_OPTIONS: 'verify_asan_link_order=0' };
    super({ binary: launcher, env: abi === undefined ? {} : older });
    this.folder = mkdtempSync(join(top, 's'));
    if (IS_ROOT) execFileSync('chown', ['65534:65534', this.folder]);
    this.env.HOME = this.folder;
    this.data = this.path('state/data');
    this.configFile = this.path('etc/postern.json');
    this.write('etc/postern.json', '{}');
    t.after(() => this.stop());
  }

  path(name) {
    return join(this.folder, name);
  }

  /** Runs a shell script in the folder, as the account. */
  shell(text, ...args) {
    return execFileSync('sh', ['-ec', text, 'sh', ...args], { ...ACCOUNT, cwd: this.folder, encoding: 'utf8' });
  }

  write(name, text) {
    this.shell('mkdir -p "$1"; printf %s "$3" >"$2"', dirname(name), name, text);
    return this.path(name);
  }

  command(args, options) {
    return execute(this.binary, [...args, '--data', this.data], { env: this.env, ...options });
  }

  /** Runs `check` or `doctor` on this configuration. */
  inspect(verb, config, ...args) {
    this.writeConfig(config);
    return this.command([verb, '--config', this.configFile, ...args]);
  }

  /** Serves these services, sandboxed unless they say otherwise, to alice and bob. */
  async serve(mcpServers) {
    this.writeConfig({ sandbox: true, allow: ['*'], mcpServers });
    await this.addUser('alice', { admin: true });
    await this.addUser('bob');
    return this.start();
  }

  /** A function that calls a tool as this user, and gives the text of its result. */
  async caller(user, service) {
    const client = await connect(`${this.url}/${service}/mcp`, { token: await this.token(user, service) });
    return async (name, args) => (await (await client.call(name, args)).result()).content[0].text;
  }

  /** A function that runs Python in this user's child. */
  async interpreter(user, service) {
    const call = await this.caller(user, service);
    return (code) => call('run', { code });
  }
}
