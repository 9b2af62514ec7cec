// One postern in front of several scripted backends, and clients of either era for them.
//
//   const testbed = testbedFor(t);
//   const backend = await testbed.add('files', HANDSHAKE, 'http');
//   await testbed.start();
//   const reply = (await testbed.client('files')).call('work');
//   (await backend.call('work')).replyText('done');
//
// These backends answer the lifecycle, tools/list and the tool `echo`. Every other request, such as
// a call of `work` or of the read-only `look`, stays open until the test takes it and answers.
import assert from 'node:assert/strict';
import { connect, HANDSHAKE, PER_REQUEST, reserved } from './clients/mcp.mjs';
import { startPostern } from './postern.mjs';
import { ScriptedServer, tool } from './servers/scripted.mjs';

export const TWO_USERS = { alice: { admin: true }, bob: { admin: true } };

/** Every kind of backend, by the name of its service. */
export const KINDS = {
  'handshake-stdio': [HANDSHAKE, 'stdio'],
  'per-request-stdio': [PER_REQUEST, 'stdio'],
  'handshake-http': [HANDSHAKE, 'http'],
  'per-request-http': [PER_REQUEST, 'http'],
};

/** Each kind of backend with each era of client: [service, version]. */
export const PAIRINGS = Object.keys(KINDS).flatMap((name) => [
  [name, HANDSHAKE],
  [name, PER_REQUEST],
]);

function manualBackend(version, transport, options) {
  const tools = [tool('echo'), tool('work'), tool('look', { readOnlyHint: true })];
  const backend = new ScriptedServer({ version, transport, tools, ...options });
  backend.capabilities.prompts.listChanged = true;
  backend.fallback = () => {};
  backend.handlers['tools/call'] = (call) => {
    if (call.params.name === 'echo') call.replyText(call.params.arguments.text ?? 'echo');
  };
  return backend;
}

export class Testbed {
  backends = {};
  services = {};
  #tokens = new Map();
  #replies = [];

  /** Adds a scripted backend, with further settings of its service and options of its own, and returns it. */
  async add(name, version, transport, settings = {}, options = {}) {
    const backend = await manualBackend(version, transport, options).start();
    this.backends[name] = backend;
    this.services[name] = { ...backend.entry, ...settings };
    return backend;
  }

  async start({ config, ...options } = {}) {
    this.server = await startPostern({ config: { ...config, mcpServers: this.services }, ...options });
    return this;
  }

  async stop() {
    try {
      await this.server?.stop();
    } finally {
      for (const backend of Object.values(this.backends)) backend.stop();
    }
  }

  /** Closes streams and forgets messages. Call it between tests that share the testbed. */
  reset() {
    for (const reply of this.#replies.splice(0)) reply.close();
    for (const backend of Object.values(this.backends)) backend.reset();
  }

  url(service) {
    return `${this.server.url}/${service}/mcp`;
  }

  async client(service, { user = 'alice', access = 'write', ...options } = {}) {
    const key = `${user} ${service} ${access}`;
    if (!options.token && !this.#tokens.has(key)) {
      this.#tokens.set(key, await this.server.token(user, service, `${service}:${access}`));
    }
    return connect(this.url(service), { token: this.#tokens.get(key), ...options });
  }

  /** The client's stream of changes, in its era, with these resources subscribed to. */
  async follow(client, ...uris) {
    const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
    const notifications = { ...lists, resourceSubscriptions: uris };
    const modern = client.version === PER_REQUEST;
    const reply = await (modern ? client.request('subscriptions/listen', { notifications }) : client.get());
    this.#replies.push(reply);
    if (modern) assert.equal((await reply.next()).method, 'notifications/subscriptions/acknowledged');
    for (const uri of modern ? [] : uris) await client.result('resources/subscribe', { uri });
    return reply;
  }
}

/** A testbed that is stopped when the test ends. */
export function testbedFor(t) {
  const testbed = new Testbed();
  t.after(() => testbed.stop());
  return testbed;
}

/** Calls the tool `echo`, which must work. */
export const echo = async (client, text = 'echo') =>
  assert.equal((await (await client.call('echo', { text })).result()).content[0].text, text);

/** The message of the error that a reply must end with. */
export const failure = async (reply) => (await (await reply).answer()).error.message;

/** Asks for logs from this level up. Returns the `_meta` that per-request calls must then carry. */
export async function wantLogs(client, level) {
  if (client.version === PER_REQUEST) return { [reserved('logLevel')]: level };
  await client.result('logging/setLevel', { level });
  return undefined;
}

/** A client's side of one request, however many questions and rounds it takes. */
export class Conversation {
  /** The notifications so far. */
  heard = [];
  #reply;
  #pending;

  constructor(client, method = 'tools/call', params = { name: 'work', arguments: {} }, options = {}) {
    Object.assign(this, { client, method, params, options });
    this.#reply = client.request(method, params, options);
  }

  async #next() {
    for (;;) {
      const message = await (await this.#reply).next();
      if (!message?.method?.startsWith('notifications/')) return message;
      this.heard.push(message);
    }
  }

  /** The next question: { method, params }. */
  async question() {
    const message = await this.#next();
    if (this.client.version !== PER_REQUEST) {
      assert.ok(message.method, `no question: ${JSON.stringify(message)}`);
      this.#pending = message;
      return message;
    }
    assert.equal(message.result?.resultType, 'input_required', JSON.stringify(message));
    const [[key, request], ...others] = Object.entries(message.result.inputRequests);
    assert.deepEqual(others, []);
    this.#pending = { key, requestState: message.result.requestState };
    return request;
  }

  async answer(result) {
    const { id, key, requestState } = this.#pending;
    if (this.client.version !== PER_REQUEST) {
      assert.equal((await this.client.respond(id, result)).status, 202);
      return;
    }
    const params = { ...this.params, inputResponses: { [key]: result }, requestState };
    this.#reply = this.client.request(this.method, params, this.options);
  }

  /** The response that ends it, with its HTTP `status`. */
  async ending() {
    const message = await this.#next();
    assert.ok(!message.method && !message.result?.inputRequests, JSON.stringify(message));
    return { ...message, status: (await this.#reply).status };
  }

  /** The text of a tool's result. */
  async text() {
    const { result, error } = await this.ending();
    assert.ifError(error);
    return result.content[0].text;
  }
}
