// A reverse proxy at postern's public URL, which records what a client sends and is told.
import { once } from 'node:events';
import { createServer, request as send } from 'node:http';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';

export class Tap {
  /** { at, method, path, query, headers, body, status, reply } */
  exchanges = [];
  /** Where postern listens. */
  target;
  #server = createServer((request, response) => this.#forward(request, response));

  async start() {
    this.#server.keepAliveTimeout = 0;
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  async #forward(request, response) {
    const { method, headers } = request;
    const { pathname: path, searchParams } = new URL(request.url, this.url);
    const body = await text(request).catch(() => '');
    const query = Object.fromEntries(searchParams);
    const exchange = { at: new Date(), method, path, query, headers, body, reply: '' };
    this.exchanges.push(exchange);
    const onward = send(this.target + request.url, { method, headers, agent: false }, (reply) => {
      exchange.status = reply.statusCode;
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on('data', (chunk) => (exchange.reply += chunk));
      pipeline(reply, response, () => {});
    });
    onward.on('error', () => response.destroy()).end(body);
    response.on('close', () => onward.destroy());
  }

  get log() {
    const lines = this.exchanges.map(({ at, method, path, query, body, status, reply }) => {
      const told = reply.startsWith('<') ? '' : reply.replaceAll('\n', ' ');
      const asked = `${method} ${path} ${new URLSearchParams(query)}${body.slice(0, 1000)}`;
      return `${at.toISOString()} ${asked}\n    ${status} ${told.slice(0, 800)}\n`;
    });
    return lines.join('');
  }

  stop() {
    this.#server.closeAllConnections();
    this.#server.close();
  }
}
