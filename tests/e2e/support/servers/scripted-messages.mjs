// The connections and messages of a scripted server. scripted.mjs describes their use.
import { randomUUID } from 'node:crypto';
import { PER_REQUEST } from '../clients/mcp.mjs';

/** A tool's result that is one piece of text. */
export const textResult = (text) => ({ content: [{ type: 'text', text }] });

const textOf = (message) =>
  typeof message === 'string' ? message : JSON.stringify({ jsonrpc: '2.0', ...message });

/**
 * One connection from postern: a child process, or a session over HTTP. A child has `pid`, `env`,
 * `args`, `cwd`, `uid`, its `socket`, and the promise `closed`.
 */
export class Peer {
  /** Every message that came on this connection. */
  log = [];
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

  /** Sends a request, and resolves with the response. */
  ask(method, params) {
    return this.request(method, params).response;
  }

  /** As the server's seen(), for this connection alone. */
  seen(wanted) {
    return this.backend.seen(wanted, this);
  }
}

/** A message from postern, or over HTTP a GET or DELETE. */
export class Incoming {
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

  progress(progress) {
    this.notify('progress', { progressToken: this.meta.progressToken, progress });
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

  replyText(text) {
    this.reply(textResult(text));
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
