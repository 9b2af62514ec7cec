// A PostgreSQL cluster on loopback, from Debian's package. It goes when the process ends.
import assert from 'node:assert/strict';
import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, cpSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const UNPACKED = fileURLToPath(new URL('../../../../build-test/postgres', import.meta.url));
const PREFIX = existsSync(UNPACKED) ? UNPACKED : '/';
const ACCOUNT = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

/** The role `postern` needs no password, and `guarded` needs this one. Neither is a superuser. */
export const GUARDED_PASSWORD = 'tr0ub4dor-in-the-database';

function program(name, prefix = PREFIX) {
  const folder = join(prefix, 'usr/lib/postgresql');
  return join(folder, readdirSync(folder).sort((a, b) => b - a)[0], 'bin', name);
}

/** The program and arguments of a quiet psql that stops at the first error. */
export const psqlCommand = (url) => [program('psql'), ['-XqAt', '-v', 'ON_ERROR_STOP=1', '-d', url]];

async function runPsql(url, statements) {
  const [psql, args] = psqlCommand(url);
  const commands = statements.flatMap((statement) => ['-c', statement]);
  const options = { env: { ...process.env, PGTZ: 'UTC' }, maxBuffer: Infinity };
  return (await promisify(execFile)(psql, [...args, ...commands], options)).stdout;
}

/** Every row, with the printable bytes of a bytea as they are. */
export async function dump(url) {
  const options = { env: { ...process.env, PGOPTIONS: '-c bytea_output=escape' }, maxBuffer: Infinity };
  return (await promisify(execFile)(program('pg_dump'), ['--data-only', '-d', url], options)).stdout;
}

/** A script that makes the whole database again, in this or a later version of PostgreSQL. */
export async function dumpScript(url) {
  const args = ['--no-owner', '--no-privileges', '-d', url];
  const { stdout } = await promisify(execFile)(program('pg_dump'), args, { maxBuffer: Infinity });
  return stdout.replace(/^(\\(un)?restrict|-- Dumped|SET transaction_timeout) .*\n/gm, '');
}

/** A value as the sqlite3 shell would give it. */
function asInSqlite(key, value) {
  if (typeof value === 'boolean') return Number(value);
  return typeof value === 'string' ? value.replace(/^([\d-]{10})T([\d:]{8})\+00:00$/, '$1 $2') : value;
}

/**
 * Runs statements in psql, and returns the rows of the last as `sqlite3 -json` would. The column
 * `user`, which PostgreSQL reads as the role's name, is put in quotes.
 */
export async function psql(url, text) {
  const quoted = text.replace(/'[^']*'|"[^"]*"|\buser\b/g, (word) => (word === 'user' ? '"user"' : word));
  const statements = quoted.match(/(?:'[^']*'|\$\$.*?\$\$|[^;])+/gs).filter((statement) => statement.trim());
  const last = statements.at(-1);
  const isQuery = /^\s*(SELECT|WITH)\b/.test(last) && !/\b(INSERT|UPDATE|DELETE)\b/.test(last);
  if (isQuery) statements[statements.length - 1] = `SELECT '=>' || coalesce(json_agg(found), '[]') FROM (${last}) found`;
  const output = await runPsql(url, statements);
  return isQuery ? JSON.parse(output.slice(output.search(/^=>/m) + 2), asInSqlite) : [];
}

/** The URL of a new database in the cluster at `origin`. */
export async function createDatabase(origin, template = 'template1', name = `d${randomUUID().slice(-12)}`) {
  await runPsql(`${origin}/postgres`, [`CREATE DATABASE ${name} TEMPLATE ${template}`]);
  return `${origin}/${name}`;
}

/** For an 'exit' handler. */
export function dropDatabases(urls) {
  if (!urls.length) return;
  const [psql, args] = psqlCommand(new URL('/postgres', urls[0]).href);
  spawnSync(psql, [...args, ...urls.flatMap((url) => ['-c', `DROP DATABASE ${url.split('/').at(-1)} (FORCE)`])]);
}

async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  return port;
}

class Cluster {
  log = '';
  #folder = mkdtempSync(join(tmpdir(), 'postern-postgres-'));
  #data = join(this.#folder, 'data');
  #prefix = PREFIX;
  #child;

  get origin() {
    return `postgresql://postern@127.0.0.1:${this.port}`;
  }

  get pid() {
    return this.#child.pid;
  }

  #spawn(name, args) {
    const child = spawn(program(name, this.#prefix), args, { ...ACCOUNT, cwd: this.#folder, env: { LANG: 'C.UTF-8' } });
    child.stdout.resume();
    child.stderr.setEncoding('utf8').on('data', (text) => (this.log = (this.log + text).slice(-100_000)));
    return child;
  }

  async #run(name, args, input = '') {
    const child = this.#spawn(name, args);
    child.stdin.end(input);
    assert.deepEqual(await once(child, 'close'), [0, null], this.log);
  }

  /** Its locale orders text otherwise than by bytes, as that of most real databases does. */
  async create(durable) {
    process.on('exit', () => {
      this.#child?.kill('SIGQUIT');
      rmSync(this.#folder, { recursive: true, force: true, maxRetries: 5 });
    });
    if (ACCOUNT.uid) chownSync(this.#folder, ACCOUNT.uid, ACCOUNT.gid);
    // The checkout may be in a home that the unprivileged account cannot enter.
    if (ACCOUNT.uid && PREFIX !== '/') cpSync(PREFIX, (this.#prefix = join(this.#folder, 'programs')), { recursive: true });
    const locale = ['--locale=C.UTF-8', '--locale-provider=icu', '--icu-locale=en-US'];
    await this.#run('initdb', ['-D', this.#data, '-U', 'postgres', '-A', 'reject', '--no-sync', ...locale]);
    const roles = `CREATE ROLE postern LOGIN CREATEDB\nCREATE ROLE guarded LOGIN IN ROLE postern PASSWORD '${GUARDED_PASSWORD}'\n`;
    await this.#run('postgres', ['--single', '-F', '-D', this.#data, 'postgres'], roles);
    const rules = 'host all postern 127.0.0.1/32 trust\nhost all guarded 127.0.0.1/32 scram-sha-256\n';
    writeFileSync(join(this.#data, 'pg_hba.conf'), rules);
    this.port = await freePort();
    this.settings = [`port=${this.port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', 'max_connections=300'];
    if (!durable) this.settings.push('fsync=off', 'full_page_writes=off', 'autovacuum=off');
    return this.start();
  }

  async start() {
    this.log = '';
    this.#child = this.#spawn('postgres', ['-D', this.#data, ...this.settings.flatMap((setting) => ['-c', setting])]);
    this.ended = once(this.#child, 'exit');
    while (!this.log.includes('ready to accept connections')) {
      const hasEnded = await Promise.race([once(this.#child.stderr, 'data').then(() => false), this.ended]);
      assert.ok(!hasEnded, this.log);
    }
    for (const handle of [this.#child, ...this.#child.stdio]) handle.unref();
    return this;
  }

  /** 'fast', or 'immediate', which is like a crash. */
  async stop(mode = 'fast') {
    this.#child.ref();
    this.#child.kill(mode === 'fast' ? 'SIGINT' : 'SIGQUIT');
    await this.ended;
  }

  /** The URL of a new, empty database. */
  createDatabase() {
    return createDatabase(this.origin);
  }
}

/** A `durable` cluster calls fsync and cleans its tables, as a real one does. */
export const startCluster = ({ durable = false } = {}) => new Cluster().create(durable);

// What the tests' own statements need of SQLite, beyond what postern's schema has.
const FUNCTIONS_FOR_TESTS = [
  'CREATE FUNCTION randomblob(size integer) RETURNS bytea RETURN substr(sha512(uuid_send(gen_random_uuid())), 1, size)',
  "CREATE FUNCTION hex(bytes bytea) RETURNS text RETURN upper(encode(bytes, 'hex'))",
];

/** Makes the database `site`: it has postern's schema, and belongs to no data directory yet. */
export async function createTemplate(origin, binary) {
  const url = await createDatabase(origin, 'template1', 'site');
  const data = mkdtempSync(join(tmpdir(), 'postern-template-'));
  try {
    await promisify(execFile)(binary, ['user', 'list', '--data', data, '--database', url]);
  } finally {
    rmSync(data, { recursive: true });
  }
  await runPsql(url, ['UPDATE continuity_record SET mac_fingerprint = NULL', ...FUNCTIONS_FOR_TESTS]);
  return origin;
}
