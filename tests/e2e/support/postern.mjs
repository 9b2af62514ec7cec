// Starts the real binary, on port 0 and a data directory of its own.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

import { createDatabase, createTemplate, dropDatabases, dump, psql, psqlCommand, startCluster } from './servers/postgres.mjs';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const BINARY = process.env.POSTERN_BINARY ?? join(ROOT, 'build-test/postern');
export const RELEASE = join(ROOT, 'build-test/release/postern');
// Nearly every test adds users and makes tokens. Under the sanitizers that takes three times as long.
const SET_UP = { binary: process.env.POSTERN_BINARY ?? RELEASE };
export const PASSWORD = 'correct horse battery staple';

/** With POSTERN_TEST_DATABASE=postgresql, each data directory has a database of its own there. */
export const ON_POSTGRES = process.env.POSTERN_TEST_DATABASE === 'postgresql';

const scratchRoot = mkdtempSync(join(tmpdir(), 'postern-test-'));
const running = new Set();
const createdDatabases = [];
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
  if (process.env.POSTERN_TEST_CLUSTER) dropDatabases(createdDatabases);
  rmSync(scratchRoot, { recursive: true, force: true });
});

// The test runner ends a file that times out with SIGTERM, which by itself skips 'exit'.
process.on('SIGTERM', () => process.exit(1));

/** A new directory that goes when the test file ends. */
export const scratch = () => mkdtempSync(join(scratchRoot, 'd'));

/** The path of a program that an npm package of the tests provides. */
export const packageProgram = (name) => join(ROOT, 'tests/node_modules/.bin', name);

/** Runs a program to its end: { status, stdout, stderr }. */
export async function execute(program, args, { input = '', env = {}, cwd } = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, cwd });
  running.add(child);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  }
  child.stdin.on('error', () => {}).end(input);
  const [status] = await once(child, 'close');
  running.delete(child);
  return { status, ...output };
}

/** Compiles fixture/NAME.c, and returns the path of the result. */
export async function compileFixture(name, ...flags) {
  const [source, output] = [join(ROOT, `tests/e2e/fixture/${name}.c`), join(scratch(), name)];
  const { status, stderr } = await execute('cc', ['-D_GNU_SOURCE', '-o', output, source, ...flags]);
  assert.equal(status, 0, stderr);
  return output;
}

let cluster;

/** Where a cluster that must not be stopped listens, as a URL with no database. Its template is `site`. */
export function sharedCluster() {
  cluster ??= process.env.POSTERN_TEST_CLUSTER ?? startCluster().then(({ origin }) => createTemplate(origin, BINARY));
  return cluster;
}

/** The URL of a new database in that cluster. */
export async function newDatabase(template = 'site') {
  const url = await createDatabase(await sharedCluster(), template);
  createdDatabases.push(url);
  return url;
}

const databases = new Map();

/** The URL of the database that goes with a data directory; undefined for SQLite. */
export async function databaseOf(data) {
  if (ON_POSTGRES && !databases.has(data)) databases.set(data, newDatabase());
  return databases.get(data);
}

export async function run(args, options = {}) {
  const database = args.includes('--data') ? await databaseOf(args[args.indexOf('--data') + 1]) : undefined;
  return execute(options.binary ?? BINARY, args, { ...options, env: { POSTERN_DATABASE: database, ...options.env } });
}

export class Postern {
  verb = 'serve';
  stdout = '';
  stderr = '';
  #child;
  #closed;
  #output = new EventEmitter();

  /**
   * `config` is an object or the file's text; `args` follow `serve`; `users` maps names to
   * { admin }, each with PASSWORD. Give `data` to share a data directory with an earlier server.
   * `binary` is the program that serves, and `database` the URL of a PostgreSQL database for it,
   * or null for SQLite.
   */
  constructor(options = {}) {
    const { config, args = [], env = {}, users = { alice: { admin: true } } } = options;
    const { data, database, binary = BINARY } = options;
    Object.assign(this, { args, env, users, binary, database, data: data ?? join(scratch(), 'data') });
    if (database !== undefined) databases.set(this.data, database ?? undefined);
    if (config !== undefined) {
      this.configFile = join(scratch(), 'postern.json');
      this.writeConfig(config);
    }
  }

  get pid() {
    return this.#child.pid;
  }

  /** The stream that feeds `stderr`, for a test to pause. */
  get errorOutput() {
    return this.#child.stderr;
  }

  writeConfig(config) {
    writeFileSync(this.configFile, typeof config === 'string' ? config : JSON.stringify(config));
  }

  /** Sets `url` (where it listens), `urls` (of the services) and, with no account, `setupLink`. */
  async start(listen = '127.0.0.1:0') {
    const config = this.configFile ? ['--config', this.configFile] : [];
    const args = [this.verb, '--data', this.data, '--listen', listen, ...config, ...this.args];
    this.stdout = '';
    this.database = await databaseOf(this.data);
    this.#child = spawn(this.binary, args, { env: { ...process.env, POSTERN_DATABASE: this.database, ...this.env } });
    running.add(this.#child);
    this.#closed = once(this.#child, 'close');
    for (const name of ['stdout', 'stderr']) {
      this.#child[name].setEncoding('utf8').on('data', (text) => {
        this[name] += text;
        this.#output.emit('data');
      });
    }
    [, this.url] = await this.waitFor('stdout', /^listening on (\S+)\n/);
    const printed = this.stdout.match(/https?:\/\/\S+/g).slice(1);
    this.setupLink = printed.find((url) => url.includes('/setup?'));
    this.urls = printed.filter((url) => url !== this.setupLink);
    return this;
  }

  /** Resolves with the match once 'stdout' or 'stderr', past offset `from`, matches. */
  async waitFor(stream, pattern, from = 0) {
    const signal = AbortSignal.timeout(180_000);
    for (let failure; ; ) {
      const match = this[stream].slice(from).match(pattern);
      if (match) return match;
      assert.ok(!failure, `${failure} before it printed ${pattern}:\n${this.stderr}`);
      failure = await Promise.race([
        once(this.#output, 'data', { signal }).then(() => false, () => 'postern ran for three minutes'),
        this.#closed.then(() => 'postern ended'),
      ]);
    }
  }

  /** Sends SIGTERM, and resolves once the server waits for open calls. `ended` is [status, signal]. */
  async beginShutdown() {
    const waiting = this.waitFor('stderr', /waiting up to \d+ s for open calls/, this.stderr.length);
    this.ended = this.kill('SIGTERM');
    await waiting;
  }

  /**
   * Fails unless SIGTERM ends it cleanly, which under the sanitizers includes having no leak. A
   * second signal ends the calls that are open. It may also find the server past its wait, and kill it.
   */
  async stop() {
    if (!running.has(this.#child)) return;
    const hurried = await this.beginShutdown().then(() => this.#child.kill('SIGINT'), () => false);
    const [status, signal] = await this.ended;
    if (hurried && signal === 'SIGINT') return;
    assert.deepEqual({ status, signal }, { status: 0, signal: null }, this.stderr);
  }

  async kill(signal = 'SIGKILL') {
    this.#child.kill(signal);
    const ending = await this.#closed;
    running.delete(this.#child);
    return ending;
  }

  /** Resolves once this configuration is in force. */
  async reload(config) {
    const from = this.stderr.length;
    this.writeConfig(config);
    this.#child.kill('SIGHUP');
    await this.waitFor('stderr', /was reloaded/, from);
  }

  /** On the same port, since a grant is bound to its service's URL. */
  async restart() {
    await this.stop();
    return this.start(new URL(this.url).host);
  }

  /** Runs a command on this server's data directory: { status, stdout, stderr }. */
  command(args, options) {
    return run([...args, '--data', this.data], options);
  }

  /** As command(), but it must succeed; returns its trimmed stdout. */
  async admin(args, options) {
    const { status, stdout, stderr } = await this.command(args, options);
    assert.equal(status, 0, stderr);
    return stdout.trim();
  }

  addUser(name, { admin = false } = {}) {
    const args = ['user', 'add', name, '--password-stdin', ...(admin ? ['--admin'] : [])];
    return this.admin(args, { ...SET_UP, input: `${PASSWORD}\n` });
  }

  /** A personal token. */
  token(user, service, scope = `${service}:write`) {
    return this.admin(['token', 'create', '--user', user, '--service', service, '--scope', scope], SET_UP);
  }

  /** All that the database holds, as one text to search. */
  async storedBytes() {
    if (this.database) return dump(this.database);
    const files = readdirSync(this.data).filter((name) => name.startsWith('postern.db'));
    return files.map((name) => readFileSync(join(this.data, name), 'latin1')).join();
  }

  /** Starts the stock shell, sqlite3 or psql, on the database of a server that was started. */
  shell() {
    if (this.database) return spawn(...psqlCommand(this.database));
    return spawn('sqlite3', ['-bail', '-cmd', '.timeout 5000', join(this.data, 'postern.db')]);
  }

  /** Runs SQL in the stock shell and returns the rows. */
  async sql(statement) {
    const database = await databaseOf(this.data);
    if (database) return psql(database, statement);
    const args = ['-json', '-bail', '-cmd', '.timeout 5000', join(this.data, 'postern.db')];
    const { status, stdout, stderr } = await execute('sqlite3', [...args, statement]);
    assert.equal(status, 0, stderr);
    return stdout.trim() ? JSON.parse(stdout) : [];
  }
}

async function addUsers(server) {
  for (const [name, user] of Object.entries(server.users)) await server.addUser(name, user);
  return server.data;
}

const preparedDirectories = new Map();

/**
 * Migrating and hashing passwords cost more than most tests do, so a file's servers with the same
 * users start from copies of one database. It holds no key: each server makes its own.
 */
async function copyUsers(server) {
  const { users, data } = server;
  const key = JSON.stringify(users);
  if (!preparedDirectories.has(key)) preparedDirectories.set(key, addUsers(new Postern({ users, database: null })));
  const prepared = await preparedDirectories.get(key);
  mkdirSync(data, statSync(prepared).mode);
  copyFileSync(join(prepared, 'postern.db'), join(data, 'postern.db'));
}

/** Creates the users and starts a server. The caller stops it: `after(() => server.stop())`. */
export async function startPostern(options) {
  const server = new Postern(options);
  const isNewSqlite = !options?.data && !(await databaseOf(server.data));
  await (isNewSqlite && Object.keys(server.users).length ? copyUsers(server) : addUsers(server));
  return server.start();
}
