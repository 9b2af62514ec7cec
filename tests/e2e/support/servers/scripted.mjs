// An MCP server that runs inside the test, in either era, over stdio or HTTP. The test decides what
// it sends and when, and so never waits for time to pass. Over stdio, each child that postern starts
// is fixture/stdio-bridge.c, which connects back to this process.
//
//   const backend = await startScripted({ tools: [tool('look', { readOnlyHint: true })] });
//   const server = await startPostern({ config: { mcpServers: { files: backend.entry } } });
//   ...
//   const reply = client.call('look', { hold: 'first' });
//   const call = await backend.held('first');
//   call.progress(1);
//   call.replyText('done');
//
// A request is answered by the first rule that applies:
//   1. Its arguments (or else its params) have `hold`: it stays open until the test ends it.
//   2. They have `reply`, a { result } or an { error }: that is the answer.
//   3. `backend.handlers[method]`, which a test may replace. By default these answer the lifecycle,
//      tools/list from `backend.tools`, and tools/call with the text "ran NAME".
//   4. `backend.fallback`, by default "Method not found".
//
// held(), call(), take() and seen() wait for a message, and give an Incoming (scripted-messages.mjs).
// It has `method`, `params` and `meta`; reply(), replyText(), fail() and finish() end it; notify(),
// progress() and ask() send within it; and its `peer` sends outside any call. notify() adds the
// prefix "notifications/". For several backends behind one postern, use ../testbed.mjs.
import { EventEmitter, once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { HANDSHAKE, PER_REQUEST, reserved } from '../clients/mcp.mjs';
import { compileFixture, scratch } from '../postern.mjs';
import { Incoming, Peer } from './scripted-messages.mjs';

export { textResult } from './scripted-messages.mjs';

const STDIO_BRIDGE = await compileFixture('stdio-bridge', '-pthread', '-ljansson');

export const SERVER_INFO = { name: 'scripted', version: '1.2.3', title: 'The Scripted Server' };

export const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: false },
  resources: { listChanged: true, subscribe: true },
  logging: {},
};

/**
 * An entry of tools/list. As in the specification, a tool is not read-only unless it says so.
 * `properties` are those of its input schema, and other options become members of the entry.
 */
export const tool = (name, { readOnlyHint = false, properties, ...members } = {}) => ({
  name,
  inputSchema: { type: 'object', ...(properties && { properties }) },
  annotations: { readOnlyHint },
  ...members,
});

const matcher = (wanted) => (typeof wanted === 'string' ? (seen) => seen.method === wanted : wanted);

const methodNotFound = (call) => call.fail(-32601, 'Method not found');

function routineHandlers(backend) {
  const { capabilities, instructions } = backend;
  const empty = (call) => call.reply({});
  const common = {
    'tools/list': (call) => call.reply({ tools: backend.tools }),
    'tools/call': (call) => call.replyText(`ran ${call.params.name}`),
  };
  if (backend.version !== PER_REQUEST) {
    return {
      ...common,
      'server/discover': methodNotFound,
      initialize: (call) => {
        const protocolVersion = backend.version;
        call.reply({ protocolVersion, capabilities, serverInfo: SERVER_INFO, instructions });
      },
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
      const _meta = { [reserved('serverInfo')]: SERVER_INFO };
      call.reply({ supportedVersions: [PER_REQUEST], capabilities, instructions, _meta });
    },
    'subscriptions/listen': (call) => {
      call.peer.listen = call;
      const _meta = { [reserved('subscriptionId')]: call.id };
      call.notify('subscriptions/acknowledged', { _meta, notifications: call.params.notifications });
    },
  };
}

export class ScriptedServer {
  peers = [];
  /** Every message that came, oldest first. */
  log = [];
  /** Answers a request whose method is not in `handlers`. */
  fallback = methodNotFound;
  #untaken = [];
  #events = new EventEmitter().setMaxListeners(0);
  #sockets = new Set();
  #server;

  /** `transport` is 'stdio', 'http' (Streamable HTTP) or 'sse' (the older HTTP+SSE). `tls` is { key, cert }. */
  constructor({
    version = HANDSHAKE,
    transport = 'stdio',
    capabilities = CAPABILITIES,
    instructions,
    tls,
    tools = [tool('look', { readOnlyHint: true }), tool('change')],
  } = {}) {
    Object.assign(this, { version, transport, instructions, tls, tools });
    this.capabilities = structuredClone(capabilities);
    this.handlers = routineHandlers(this);
  }

  /** Sets `entry`, for mcpServers. */
  async start() {
    if (this.transport === 'stdio') {
      this.path = join(scratch(), 'socket');
      this.#server = createServer((socket) => this.#acceptChild(socket)).listen(this.path);
      this.entry = { command: STDIO_BRIDGE, args: [this.path] };
    } else {
      const serve = (request, response) => this.#serve(request, response);
      this.#server = this.tls ? createHttpsServer(this.tls, serve) : createHttpServer(serve);
      await once(this.#server.listen(0, '127.0.0.1'), 'listening');
      this.origin = `${this.tls ? 'https' : 'http'}://127.0.0.1:${this.#server.address().port}`;
      this.entry = { url: `${this.origin}/mcp` };
    }
    this.#server.on('connection', (socket) => this.#sockets.add(socket));
    return this;
  }

  /** Lets the test file end while this server is still open. */
  unref() {
    this.#server.unref().on('connection', (socket) => socket.unref());
  }

  stop() {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The oldest message not yet taken that has this method, or that satisfies this function. */
  async take(wanted) {
    for (;;) {
      const index = this.#untaken.findIndex(matcher(wanted));
      if (index >= 0) return this.#untaken.splice(index, 1)[0];
      await once(this.#events, 'message');
    }
  }

  /** As take(), but it looks in the `log` of this server or of a peer, and removes nothing. */
  async seen(wanted, source = this) {
    while (!source.log.some(matcher(wanted))) await once(this.#events, 'message');
    return source.log.find(matcher(wanted));
  }

  /** The call whose `hold` argument is this label. */
  held(label) {
    return this.seen(({ params }) => params?.arguments?.hold === label);
  }

  /** The names of the tools called so far, however the method was spelled. */
  get called() {
    const calls = this.log.filter(({ method }) => /^tools\/call/i.test(method));
    return calls.map(({ params }) => params.name);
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
    for (const source of [this, ...this.peers]) source.log = [];
  }

  /** Announces a change in this backend's era. */
  announce(peer, method, params) {
    if (this.version !== PER_REQUEST) return peer.notify(method, params);
    const _meta = { [reserved('subscriptionId')]: peer.listen.id };
    return peer.listen.notify(method, { ...params, _meta });
  }

  #respond(incoming) {
    const { id, method, params } = incoming;
    const isRequest = method !== undefined && id !== undefined;
    const { hold, reply } = (isRequest && (params?.arguments ?? params)) || {};
    if (hold) return;
    if (reply?.result) incoming.reply(reply.result);
    else if (reply) incoming.finish({ id, error: reply.error });
    else if (this.handlers[method]) this.handlers[method](incoming);
    else if (isRequest) this.fallback(incoming);
  }

  #receive(incoming) {
    for (const list of [this.log, incoming.peer.log, this.#untaken]) list.push(incoming);
    this.#respond(incoming);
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

/** A started server whose `entry` lets every user in. It needs no stop(). */
export async function startScripted(options) {
  const backend = await new ScriptedServer(options).start();
  backend.entry.allow = ['*'];
  backend.unref();
  return backend;
}
