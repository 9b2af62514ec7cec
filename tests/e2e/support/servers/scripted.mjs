// A backend that the test itself plays, over stdio, Streamable HTTP or the old HTTP+SSE. Routine
// requests are answered by `handlers`; every message can be awaited with take().
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { HANDSHAKE, PER_REQUEST, reserved } from '../clients/mcp.mjs';
import { scratch } from '../postern.mjs';

const PUPPET = fileURLToPath(new URL('../../fixture/puppet.mjs', import.meta.url));

export const tool = (name, readOnlyHint = false, properties = {}) => ({
  name,
  inputSchema: { type: 'object', properties },
  annotations: { readOnlyHint },
});

export const said = (text) => ({ content: [{ type: 'text', text }] });

const textOf = (message) =>
  typeof message === 'string' ? message : JSON.stringify({ jsonrpc: '2.0', ...message });

/** One child, or one upstream session. */
class Peer {
  #lastId = 0;

  constructor(backend, details) {
    Object.assign(this, { backend }, details);
  }

  /** Sends an object or raw text outside any call. */
  send(message) {
    this.write(textOf(message));
  }

  notify(method, params) {
    this.send({ method: `notifications/${method}`, params });
  }

  /** Sends a request: { id, response }, where `response` is a promise of the message. */
  request(method, params, via = this) {
    const id = `asked-${++this.#lastId}`;
    via.send({ id, method, params });
    const response = this.backend.take((seen) => seen.peer === this && seen.id === id);
    return { id, response: response.then(({ message }) => message) };
  }
}

/** A message from postern, or over HTTP a GET or DELETE. */
class Incoming {
  constructor(peer, raw, http) {
    Object.assign(this, { peer, raw, message: raw ? JSON.parse(raw) : {} });
    Object.assign(this, { id: this.message.id, params: this.message.params });
    this.method = raw ? this.message.method : http.request.method;
    this.meta = this.params?._meta;
    this.headers = http?.request.headers;
    this.response = http?.response;
    this.closed = http && new Promise((resolve) => http.response.on('close', resolve));
  }

  /** Writes raw text to this HTTP request's event stream. */
  stream(text) {
    if (!this.response.headersSent) {
      this.response.writeHead(200, { 'content-type': 'text/event-stream' });
    }
    this.response.write(text);
  }

  /** Sends an object or raw text as a part of this call. */
  send(message) {
    if (this.peer.backend.transport === 'http') this.stream(`data: ${textOf(message)}\n\n`);
    else this.peer.send(message);
  }

  notify(method, params) {
    this.send({ method: `notifications/${method}`, params });
  }

  /** Ends the call with an object or raw text. */
  finish(message, status = 200) {
    if (this.peer.backend.transport !== 'http') return this.peer.send(message);
    if (this.response.headersSent) return this.response.end(`data: ${textOf(message)}\n\n`);
    this.response.writeHead(status, { 'content-type': 'application/json' });
    return this.response.end(textOf(message));
  }

  reply(result) {
    const modern = this.peer.backend.version === PER_REQUEST;
    this.finish({ id: this.id, result: modern ? { resultType: 'complete', ...result } : result });
  }

  fail(code, message = 'scripted failure', data = undefined) {
    this.finish({ id: this.id, error: { code, message, data } });
  }

  /** Asks the client in this backend's era: { result } or { error }. Then reply() ends the call. */
  async ask(method, params) {
    const { backend } = this.peer;
    if (backend.version !== PER_REQUEST) return this.peer.request(method, params, this).response;
    const requestState = `state "é\\ ${randomUUID()}`;
    const inputRequests = { only: { method, params } };
    this.reply({ resultType: 'input_required', inputRequests, requestState });
    const retry = await backend.take((seen) => seen.params?.requestState === requestState);
    Object.assign(this, retry);
    return { result: retry.params.inputResponses.only };
  }

  /** Resolves once postern has cancelled this request, in the way of its era and transport. */
  cancelled() {
    const { backend } = this.peer;
    if (backend.transport === 'http' && backend.version === PER_REQUEST) return this.closed;
    return backend.take(
      ({ peer, method, params }) =>
        peer === this.peer && method === 'notifications/cancelled' && params.requestId === this.id,
    );
  }
}

function routineHandlers(backend) {
  const { capabilities } = backend;
  const serverInfo = { name: 'scripted', version: '1.0.0' };
  const empty = (call) => call.reply({});
  const common = { 'tools/list': (call) => call.reply({ tools: backend.tools }) };
  if (backend.version !== PER_REQUEST) {
    return {
      ...common,
      'server/discover': (call) => call.fail(-32601),
      initialize: (call) => call.reply({ protocolVersion: backend.version, capabilities, serverInfo }),
      ping: empty,
      'logging/setLevel': empty,
      'resources/subscribe': empty,
      'resources/unsubscribe': empty,
      GET: (call) => {
        call.stream(': open\n\n');
        call.peer.write = (text) => call.stream(`data: ${text}\n\n`);
      },
      DELETE: (call) => call.response.writeHead(204).end(),
    };
  }
  return {
    ...common,
    initialize: (call) => call.fail(-32022, 'Unsupported', { supported: [PER_REQUEST] }),
    'server/discover': (call) => {
      const _meta = { [reserved('serverInfo')]: serverInfo };
      call.reply({ supportedVersions: [PER_REQUEST], capabilities, _meta });
    },
    'subscriptions/listen': (call) => {
      call.peer.listen = call;
      const _meta = { [reserved('subscriptionId')]: call.id };
      call.notify('subscriptions/acknowledged', { _meta, notifications: call.params.notifications });
    },
  };
}

export class Scripted {
  peers = [];
  /** All that has come, and what take() has not yet returned. */
  log = [];
  #untaken = [];
  #events = new EventEmitter().setMaxListeners(0);
  #sockets = new Set();
  #server;

  tools = [tool('echo'), tool('work'), tool('look', true)];
  capabilities = {
    tools: { listChanged: true },
    prompts: { listChanged: true },
    resources: { listChanged: true, subscribe: true },
    logging: {},
  };

  /** `transport` is 'stdio', 'http' or 'sse'. */
  constructor(version = HANDSHAKE, transport = 'stdio') {
    Object.assign(this, { version, transport });
    this.handlers = routineHandlers(this);
    this.handlers['tools/call'] = (call) => {
      if (call.params.name === 'echo') call.reply(said(call.params.arguments.text ?? 'echo'));
    };
  }

  /** Sets `entry`, for mcpServers. */
  async start() {
    if (this.transport === 'stdio') {
      this.path = join(scratch(), 'socket');
      this.#server = createServer((socket) => this.#acceptChild(socket)).listen(this.path);
      this.entry = { command: process.execPath, args: [PUPPET, this.path] };
    } else {
      this.#server = createHttpServer((request, response) => this.#serve(request, response));
      await once(this.#server.listen(0, '127.0.0.1'), 'listening');
      this.origin = `http://127.0.0.1:${this.#server.address().port}`;
      this.entry = { url: `${this.origin}/mcp` };
    }
    this.#server.on('connection', (socket) => this.#sockets.add(socket));
    return this;
  }

  stop() {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The oldest message not yet taken that has this method, or that satisfies this function. */
  async take(wanted) {
    const matches = typeof wanted === 'string' ? (seen) => seen.method === wanted : wanted;
    for (;;) {
      const index = this.#untaken.findIndex(matches);
      if (index >= 0) return this.#untaken.splice(index, 1)[0];
      await once(this.#events, 'message');
    }
  }

  /** The next call of a tool, other than a retry. */
  call(name = 'work') {
    return this.take(
      ({ method, params }) => method === 'tools/call' && params.name === name && !params.requestState,
    );
  }

  /** Forgets what came so far, for the next test. */
  reset() {
    this.#untaken = [];
    this.log = [];
  }

  /** Announces a change in this backend's era. */
  announce(peer, method, params) {
    if (this.version !== PER_REQUEST) return peer.notify(method, params);
    const _meta = { [reserved('subscriptionId')]: peer.listen.id };
    return peer.listen.notify(method, { ...params, _meta });
  }

  #receive(incoming) {
    this.log.push(incoming);
    this.#untaken.push(incoming);
    this.handlers[incoming.method]?.(incoming);
    this.#events.emit('message');
  }

  #addPeer(details) {
    this.peers.push(new Peer(this, details));
    return this.peers.at(-1);
  }

  #acceptChild(socket) {
    let peer;
    socket.on('error', () => {});
    const lines = createInterface(socket).on('error', () => {});
    lines.on('line', (line) => {
      if (peer) return this.#receive(new Incoming(peer, line));
      const closed = new Promise((resolve) => socket.on('close', resolve));
      const write = (text) => socket.write(`${text}\n`);
      peer = this.#addPeer({ ...JSON.parse(line), socket, closed, write });
      return this.onLaunch?.(peer);
    });
  }

  #peerFor(request, response, raw) {
    const user = request.headers['x-forwarded-user'];
    if (this.version === PER_REQUEST) {
      return this.peers.find((peer) => peer.user === user) ?? this.#addPeer({ user });
    }
    const session = request.headers['mcp-session-id'];
    if (session) return this.peers.find((peer) => peer.session === session && !peer.forgotten);
    const peer = this.#addPeer({ user, session: `session-${this.peers.length}` });
    if (JSON.parse(raw).method === 'initialize') response.setHeader('mcp-session-id', peer.session);
    return peer;
  }

  #serveOldSse(request, response, raw) {
    const index = new URL(request.url, this.origin).searchParams.get('peer');
    if (request.method === 'GET') {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      const endpoint = this.endpoint ?? `messages?peer=${this.peers.length}`;
      response.write(`event: endpoint\r\ndata: ${endpoint}\r\n\r\n`);
      const write = (text) => response.write(`event: message\r\ndata: ${text}\r\n\r\n`);
      this.#addPeer({ response, write });
    } else if (index === null) {
      response.writeHead(405).end('<h1>Method Not Allowed</h1>');
    } else {
      response.writeHead(202).end('Accepted');
      this.#receive(new Incoming(this.peers[index], raw, { request, response }));
    }
  }

  async #serve(request, response) {
    const raw = await readText(request).catch(() => undefined);
    if (raw === undefined || this.intercept?.(request, response, raw)) return;
    if (this.transport === 'sse') return this.#serveOldSse(request, response, raw);
    const peer = this.#peerFor(request, response, raw);
    if (!peer) return void response.writeHead(404).end();
    const incoming = new Incoming(peer, raw, { request, response });
    if (raw && (incoming.id === undefined || !incoming.method)) response.writeHead(202).end();
    this.#receive(incoming);
  }
}
