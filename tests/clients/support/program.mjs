// A client's process, on pipes or on a terminal.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';

const PATIENCE_MS = 120_000;

/** The first truthy value of `look`. Real clients are slow to start, and announce nothing. */
export async function until(look, what = look) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await pause(100)) {
    const value = await look();
    if (value) return value;
  }
  return assert.fail(`waited in vain for ${what}`);
}

const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** The terminal is wide enough that no URL is wrapped. */
function onTerminal(words) {
  const command = `stty rows 50 cols 1000; exec ${words.map(quote).join(' ')}`;
  return ['script', '--quiet', '--flush', '--return', '--command', command, '/dev/null'];
}

export class Program {
  stdout = '';
  hasEnded = false;
  #output = '';
  #child;
  #ending;

  constructor(words, { terminal, ...options }) {
    this.words = words;
    const [file, ...args] = terminal ? onTerminal(words) : words;
    this.#child = spawn(file, args, { ...options, detached: true });
    this.#child.stdin.on('error', () => {});
    this.#child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    for (const stream of [this.#child.stdout, this.#child.stderr.setEncoding('utf8')]) {
      stream.on('data', (text) => (this.#output += text));
    }
    this.#ending = once(this.#child, 'exit').then(() => (this.hasEnded = true));
  }

  /** All that it has printed, as a reader sees it. Some programs move the cursor for a space. */
  get text() {
    // eslint-disable-next-line no-control-regex
    return stripVTControlCharacters(this.#output.replace(/\x1b\[\d*[CG]/g, ' '));
  }

  shows(pattern) {
    return until(() => {
      const match = this.text.match(pattern);
      assert.ok(match || !this.hasEnded, `it ended without ${pattern}: ${this.text.slice(-500)}`);
      return match;
    }, pattern);
  }

  press(keys) {
    this.#child.stdin.write(keys);
  }

  /** Without the pause, a client would take the line and its Enter for pasted text. */
  async enter(line = '') {
    this.press(line);
    await pause(1500);
    this.press('\r');
  }

  /** Waits for its end, and returns its text. */
  async finished() {
    await until(() => this.hasEnded, `the end of ${this.words.join(' ')}`);
    return this.text;
  }

  async stop() {
    if (!this.hasEnded) process.kill(-this.#child.pid, 'SIGKILL');
    await this.#ending;
  }
}

/** JSON-RPC over a program's standard input and output. */
export class RpcPeer {
  #lastId = 0;

  constructor(program) {
    this.program = program;
  }

  notify(method, members) {
    this.program.press(`${JSON.stringify({ jsonrpc: '2.0', method, ...members })}\n`);
  }

  /** The response: { result } or { error }. */
  request(method, params = {}) {
    const id = ++this.#lastId;
    this.notify(method, { id, params });
    const messages = () => (this.program.stdout.match(/^{.*\n/gm) ?? []).map((line) => JSON.parse(line));
    return until(() => messages().find((message) => message.id === id && !message.method), method);
  }
}
