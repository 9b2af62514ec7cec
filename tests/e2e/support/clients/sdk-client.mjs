// The official 2.x client with a ready token, in either era, and a record of what reached it.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { z } from 'zod';

export const ERAS = ['handshake', 'per-request'];

const ANY_RESULT = z.looseObject({});

class RecordingClient extends Client {
  /** Every message from the server since the connection opened, as it was on the wire. */
  wire = [];
  #events = new EventEmitter();

  /** In the handshake era, also waits for the GET stream, so that no notification is missed. */
  async open({ url, token }, era) {
    this.era = era;
    const streaming = Promise.withResolvers();
    const transport = new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
      fetch: async (target, init) => {
        const response = await fetch(target, init);
        if (init.method === 'GET') streaming.resolve();
        // The SDK does not read the JSON-RPC error in a 404.
        if (response.status === 404) this.wire.push(await response.clone().json());
        return response;
      },
    });
    await this.connect(transport);
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) => {
      this.wire.push(structuredClone(message));
      deliver(message, extra);
      this.#events.emit('message');
    };
    if (era === 'handshake') await streaming.promise;
  }

  /** One request, with none of the SDK's caching or paging. */
  send(method, params = {}, options = {}) {
    return this.request({ method, params }, ANY_RESULT, options);
  }

  /** The error that a request must end with, before the SDK maps its code. */
  async refusal(method, params) {
    const from = this.wire.length;
    const thrown = await this.send(method, params).then(
      (result) => assert.fail(`${method} succeeded: ${JSON.stringify(result)}`),
      (error) => error,
    );
    return this.wire.slice(from).find((message) => message.error)?.error ?? thrown;
  }

  /** The pages of a list. */
  async pages(method) {
    const pages = [await this.send(method)];
    while (pages.at(-1).nextCursor !== undefined) {
      pages.push(await this.send(method, { cursor: pages.at(-1).nextCursor }));
    }
    return pages;
  }

  /** Asks, in this era's way, to hear of changes to the lists and to these resources. */
  async follow(...uris) {
    if (this.era === 'handshake') {
      for (const uri of uris) await this.subscribeResource({ uri });
      return;
    }
    const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
    await this.listen({ ...lists, resourceSubscriptions: uris });
  }

  /** The params of each notification so far of this kind, such as 'tools/list_changed'. */
  heard(kind) {
    const messages = this.wire.filter(({ method }) => method === `notifications/${kind}`);
    return messages.map(({ params }) => params ?? {});
  }

  /** Waits until `count` of them have come. */
  async hear(kind, count = 1) {
    while (this.heard(kind).length < count) await once(this.#events, 'message');
    return this.heard(kind);
  }
}

/** A client of the service at `url`, which is closed when the test ends. */
export async function connect(t, { url, token }, era, options = {}) {
  const mode = era === 'handshake' ? 'legacy' : { pin: '2026-07-28' };
  const client = new RecordingClient(
    { name: 'test-client', version: '1.0.0' },
    { versionNegotiation: { mode }, ...options },
  );
  t.after(() => client.close());
  await client.open({ url, token }, era);
  return client;
}
