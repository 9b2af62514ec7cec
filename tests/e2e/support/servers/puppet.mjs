// A stdio backend that the test itself plays: each child is a pipe back into this process, so a
// test decides when a call speaks and when it ends, and never has to wait for a time to pass.
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

import { HANDSHAKE, PER_REQUEST, reserved } from '../clients/mcp.mjs';
import { scratch } from '../postern.mjs';

const PIPE = `const socket = require('node:net').connect(process.argv[1]);
process.stdin.pipe(socket).pipe(process.stdout);
socket.on('close', () => process.exit());`;

export const SERVER_INFO = { name: 'puppet', version: '1.2.3', title: 'The Puppet' };

export const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: false },
  resources: { listChanged: true, subscribe: true },
  logging: {},
};

export const tool = (name, readOnlyHint = true, more = {}) => ({
  name,
  inputSchema: { type: 'object' },
  annotations: { readOnlyHint },
  ...more,
});

export const said = (text) => ({ content: [{ type: 'text', text }] });

/** A call that waits for the test. */
class HeldCall {
  constructor(child, { id, params }) {
    Object.assign(this, { child, id, params });
  }

  progress(progress) {
    const { progressToken } = this.params._meta;
    this.child.notify('notifications/progress', { progressToken, progress });
  }

  finish(text) {
    this.child.answer(this.id, { result: said(text) });
  }

  /** Resolves once postern has cancelled it. */
  cancelled() {
    return this.child.heard(
      ({ method, params }) => method === 'notifications/cancelled' && params.requestId === this.id,
    );
  }
}

class Messages {
  received = [];
  #events = new EventEmitter().setMaxListeners(0);

  record(message) {
    this.received.push(message);
    this.#events.emit('message');
  }

  /** The first message, past or to come, that matches. */
  async heard(matches) {
    while (!this.received.some(matches)) await once(this.#events, 'message');
    return this.received.find(matches);
  }
}

class Child extends Messages {
  #lastId = 0;

  constructor(socket, version) {
    super();
    Object.assign(this, { socket, version });
  }

  write(message) {
    this.socket.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  answer(id, { result, error }) {
    if (result && this.version === PER_REQUEST) result = { resultType: 'complete', ...result };
    this.write({ id, result, error });
  }

  notify(method, params) {
    this.write({ method, params });
  }

  /** Sends a request, and resolves with the response. */
  ask(method, params, id = `puppet-${++this.#lastId}`) {
    this.write({ id, method, params });
    return this.heard((message) => message.id === id && !message.method);
  }
}

/**
 * A request whose params or arguments have `reply`, a { result } or an { error }, gets that. One
 * with `hold` waits for held(). Any other is answered at once.
 */
class Puppet extends Messages {
  #server = createServer((socket) => this.#serve(socket));
  #children = [];

  constructor(options) {
    super();
    const tools = [tool('look'), tool('change', false)];
    Object.assign(this, { version: HANDSHAKE, capabilities: CAPABILITIES, tools }, options);
  }

  /** Sets `entry`, for mcpServers. */
  async start() {
    const path = join(scratch(), 'puppet');
    await once(this.#server.listen(path).unref(), 'listening');
    this.entry = { command: process.execPath, args: ['-e', PIPE, path], allow: ['*'] };
    return this;
  }

  /** The call whose `hold` is this label, once it has come. */
  async held(label) {
    const message = await this.heard(({ params }) => params?.arguments?.hold === label);
    return new HeldCall(message.child, message);
  }

  /** The names of the tools called so far. */
  get called() {
    const calls = this.received.filter(({ method }) => /^tools\/call/i.test(method));
    return calls.map(({ params }) => params.name);
  }

  /** A notification from every child. */
  announce(method, params) {
    for (const child of this.#children) child.notify(method, params);
  }

  #serve(socket) {
    const child = new Child(socket.on('error', () => {}).unref(), this.version);
    this.#children.push(child);
    const lines = createInterface(socket).on('error', () => {});
    lines.on('line', (line) => {
      const message = JSON.parse(line);
      child.record(message);
      this.record({ ...message, child });
      const script = message.params?.arguments ?? message.params ?? {};
      const isOpen = script.hold || message.method === 'subscriptions/listen';
      if (message.method === 'subscriptions/listen') this.#acknowledge(child, message);
      if (message.method && 'id' in message && !isOpen) {
        child.answer(message.id, script.reply ?? this.#standardReply(message));
      }
    });
  }

  #acknowledge(child, { id, params: { notifications } }) {
    const _meta = { [reserved('subscriptionId')]: id };
    child.notify('notifications/subscriptions/acknowledged', { notifications, _meta });
  }

  #standardReply({ method, params }) {
    const { version, capabilities, instructions, tools } = this;
    const common = { capabilities, instructions };
    if (method === 'initialize' && version === HANDSHAKE) {
      return { result: { protocolVersion: version, serverInfo: SERVER_INFO, ...common } };
    }
    if (method === 'server/discover' && version === PER_REQUEST) {
      const _meta = { [reserved('serverInfo')]: SERVER_INFO };
      return { result: { supportedVersions: [version], _meta, ...common } };
    }
    if (method === 'tools/list') return { result: { tools } };
    if (method === 'tools/call') return { result: said(`ran ${params.name}`) };
    if (/^(ping|logging\/setLevel|resources\/(un)?subscribe)$/.test(method)) return { result: {} };
    return { error: { code: -32601, message: 'Method not found' } };
  }
}

/** Options: `version`, `capabilities`, `instructions` and `tools`. */
export const startPuppet = (options) => new Puppet(options).start();
