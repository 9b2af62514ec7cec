// What the tests of a backend's questions share: samples, and a server.
import { after, afterEach, before } from 'node:test';
import { capMemory } from '../support/limits.mjs';
import { HANDSHAKE, PER_REQUEST } from '../support/clients/mcp.mjs';
import { Conversation, KINDS, Testbed, TWO_USERS } from '../support/testbed.mjs';

export const ELICIT = 'elicitation/create';
export const SAMPLE = 'sampling/createMessage';
export const ROOTS = 'roots/list';
export const ABLE = { elicitation: { form: {}, url: {} }, sampling: { tools: {}, context: {} }, roots: {} };
export const BASIC = { elicitation: {}, sampling: {} };
export const WORK = { name: 'work', arguments: {} };

export const FORM = {
  mode: 'form',
  message: 'Tell us',
  requestedSchema: {
    type: 'object',
    properties: {
      email: { type: 'string', format: 'email' },
      height: { type: 'number', minimum: 0.5 },
      age: { type: 'integer' },
      agreed: { type: 'boolean', default: false },
      plain: { type: 'string', enum: ['a', 'b'] },
      titled: { type: 'string', oneOf: [{ const: 'a', title: 'A' }] },
      many: { type: 'array', items: { type: 'string', enum: ['a', 'b'] } },
    },
  },
};
export const LINK = { mode: 'url', message: 'Sign in', url: 'https://example.com/a?b', elicitationId: 'e1' };
export const ACCEPT = { action: 'accept', content: { email: 'a@example.com', age: 3, many: ['b'] } };

export const words = { type: 'text', text: 'Hello' };
export const use = { type: 'tool_use', id: 'u1', name: 'weather', input: { city: 'Oslo' } };
export const outcome = { type: 'tool_result', toolUseId: 'u1', content: [words] };
export const prompt = (...messages) => ({ messages, maxTokens: 10 });
export const user = (content) => ({ role: 'user', content });
export const assistant = (content) => ({ role: 'assistant', content });
export const COMPLETION = { ...assistant(words), model: 'm', stopReason: 'endTurn' };

export const testbed = new Testbed();

/** Serves a backend of each kind, and `services`, for the whole of the calling test file. */
export function serve(services) {
  before(async () => {
    for (const [name, kind] of Object.entries(KINDS)) await testbed.add(name, ...kind, { relayRoots: true });
    await testbed.add('rootless-handshake', HANDSHAKE, 'stdio');
    await testbed.add('rootless-per-request', PER_REQUEST, 'stdio');
    await testbed.add('hasty', HANDSHAKE, 'stdio', { callSeconds: 1 });
    Object.assign(testbed.services, services);
    await testbed.start({ users: TWO_USERS, config: { limits: { parkedCalls: 3 } } });
    await capMemory(testbed.server);
  });
  afterEach(() => testbed.reset());
  after(() => testbed.stop());
}

export async function begin(service, options, method = 'tools/call', params = WORK) {
  const client = await testbed.client(service, { capabilities: ABLE, ...options });
  const conversation = new Conversation(client, method, params);
  const backend = testbed.backends[service];
  const call = await (method === 'tools/call' ? backend.call() : backend.take(method));
  return { client, conversation, call, backend };
}
