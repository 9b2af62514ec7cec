// An MCP client of either era that exposes the HTTP exchange and can send invalid requests.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';

export const HANDSHAKE = '2025-11-25';
export const PER_REQUEST = '2026-07-28';
export const ERAS = [HANDSHAKE, PER_REQUEST];

/** A reserved key of `_meta`. */
export const reserved = (name) => `io.modelcontextprotocol/${name}`;

export const envelope = (capabilities = {}) => ({
  [reserved('protocolVersion')]: PER_REQUEST,
  [reserved('clientCapabilities')]: capabilities,
});

/** A value as Mcp-Name and Mcp-Param-* carry one that is not plain ASCII. */
export const wrapped = (text) => `=?base64?${Buffer.from(text).toString('base64')}?=`;

function parseEvent(block) {
  const event = {};
  for (const line of block.split('\n')) {
    const [, field, value] = line.match(/^([^:]*):? ?(.*)$/s);
    if (field)
      event[field] = field === 'data' && 'data' in event ? `${event.data}\n${value}` : value;
  }
  return event;
}

/** A response whose headers have arrived. A JSON body reads as a stream of one message. */
export class Reply {
  /** The events read so far: { event, id, retry, data }. */
  events = [];
  #response;
  #chunks;
  #unread = '';

  constructor(response) {
    this.status = response.statusCode;
    this.headers = response.headers;
    this.isStream = /^text\/event-stream(;|$)/.test(response.headers['content-type']);
    this.#response = response.setEncoding('utf8');
    this.#chunks = response[Symbol.asyncIterator]();
  }

  get lastEventId() {
    return this.events.findLast((event) => event.id)?.id;
  }

  async #readMore() {
    const { value, done } = await this.#chunks.next();
    if (!done) this.#unread += value;
    return !done;
  }

  /** All of the body that has not been read. */
  async text() {
    while (await this.#readMore());
    const text = this.#unread;
    this.#unread = '';
    return text;
  }

  /** The next event that is not a comment, or undefined at the end. */
  async nextEvent() {
    for (;;) {
      const end = this.#unread.indexOf('\n\n');
      if (end < 0 && !(await this.#readMore())) return undefined;
      if (end < 0) continue;
      const event = parseEvent(this.#unread.slice(0, end));
      this.#unread = this.#unread.slice(end + 2);
      if (Object.keys(event).length === 0) continue;
      this.events.push(event);
      return event;
    }
  }

  /** The next message, or undefined at the end. */
  async next() {
    if (!this.isStream) {
      const text = await this.text();
      return text ? JSON.parse(text) : undefined;
    }
    for (let event; (event = await this.nextEvent());) {
      // Some clients drop an event that does not name its type, and so does this one.
      if (event.data && event.event === 'message') return JSON.parse(event.data);
    }
    return undefined;
  }

  /** Every message up to the end. */
  async rest() {
    const messages = [];
    for (let message; (message = await this.next());) messages.push(message);
    return messages;
  }

  /** The last message. */
  async answer() {
    return (await this.rest()).at(-1);
  }

  /** The result, which there must be. */
  async result() {
    const answer = await this.answer();
    assert.ok(answer?.result, `HTTP ${this.status}: ${JSON.stringify(answer)}`);
    return answer.result;
  }

  /** [HTTP status, JSON-RPC error code]. */
  async failure() {
    return [this.status, (await this.answer())?.error?.code];
  }

  close() {
    this.#response.destroy();
  }
}

/** One HTTP request. A header whose value is undefined is left out; Host may be set. */
export async function send(url, { method = 'POST', headers = {}, body, signal } = {}) {
  const given = Object.entries(headers).filter(([, value]) => value !== undefined);
  const start = new URL(url).protocol === 'https:' ? httpsRequest : httpRequest;
  const request = start(url, { method, headers: Object.fromEntries(given), signal });
  const arrived = once(request, 'response');
  request.on('error', () => {}).end(body);
  return new Reply((await arrived)[0]);
}

export class McpClient {
  #lastId = 0;

  /** `version` picks the era. `token` and `session` may be changed at any time. */
  constructor(url, { token, version = HANDSHAKE, capabilities = {}, clientInfo, session } = {}) {
    Object.assign(this, { url, token, version, capabilities, session });
    this.clientInfo = clientInfo ?? { name: 'raw-client', version: '1.0.0' };
  }

  /** In the handshake era, sets `session`, and `server` to the initialize result. */
  async connect() {
    if (this.version === PER_REQUEST) return this;
    this.session = undefined;
    const reply = await this.initialize();
    this.server = await reply.result();
    this.session = reply.headers['mcp-session-id'];
    const acknowledged = await this.notify('notifications/initialized');
    assert.deepEqual([acknowledged.status, await acknowledged.text()], [202, '']);
    return this;
  }

  initialize(options) {
    const { version: protocolVersion, capabilities, clientInfo } = this;
    return this.request('initialize', { protocolVersion, capabilities, clientInfo }, options);
  }

  /** As send(), with this client's headers. Names in `headers` are lower-case. */
  send({ headers, ...options } = {}) {
    const own = {
      authorization: this.token && `Bearer ${this.token}`,
      accept: 'application/json, text/event-stream',
      'content-type': options.body === undefined ? undefined : 'application/json',
      'mcp-protocol-version': this.version,
      'mcp-session-id': this.session,
    };
    return send(this.url, { ...options, headers: { ...own, ...headers } });
  }

  /** Posts text as it is, and anything else as JSON. */
  post(body, options) {
    return this.send({ ...options, body: typeof body === 'string' ? body : JSON.stringify(body) });
  }

  /** A Reply. In the per-request era the envelope, Mcp-Method and Mcp-Name are added. */
  request(method, params, { id = ++this.#lastId, headers, ...options } = {}) {
    if (this.version === PER_REQUEST) {
      const info = { [reserved('clientInfo')]: this.clientInfo };
      params = { ...params, _meta: { ...envelope(this.capabilities), ...info, ...params?._meta } };
      const name = params.name ?? params.uri ?? params.taskId;
      const plain = typeof name !== 'string' || /^[!-~]*$/.test(name);
      headers = { 'mcp-method': method, 'mcp-name': plain ? name : wrapped(name), ...headers };
    }
    return this.post({ jsonrpc: '2.0', id, method, params }, { ...options, headers });
  }

  /** A Reply to tools/call. `meta` goes into `_meta`. */
  call(name, args = {}, { meta, ...options } = {}) {
    return this.request('tools/call', { name, arguments: args, _meta: meta }, options);
  }

  /** The result of a request that must succeed. */
  async result(method, params, options) {
    return (await this.request(method, params, options)).result();
  }

  notify(method, params, options) {
    return this.post({ jsonrpc: '2.0', method, params }, options);
  }

  /** Answers a request of the server. */
  respond(id, result) {
    return this.post({ jsonrpc: '2.0', id, result });
  }

  /** The session's GET stream, or the resumption of any stream. */
  get(lastEventId) {
    return this.send({ method: 'GET', headers: { 'last-event-id': lastEventId } });
  }

  delete() {
    return this.send({ method: 'DELETE' });
  }
}

/** A client that is ready for requests: `await connect(server.urls[0], { token, version })`. */
export const connect = (url, options) => new McpClient(url, options).connect();
