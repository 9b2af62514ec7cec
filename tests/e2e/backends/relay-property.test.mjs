// Tokens of mixed users and scopes interleave calls, questions, logs, tasks and cancellations, in a
// seeded order. All that a server sends is labelled with the user and tool of the call that caused
// it. No token may see a label, or act on a question or task, that it could not have caused itself.
// RELAY_SEEDS=N runs more histories.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ERAS, HANDSHAKE, McpClient, PER_REQUEST, reserved } from '../support/clients/mcp.mjs';
import { tool } from '../support/servers/scripted.mjs';
import { KINDS, TWO_USERS, testbedFor } from '../support/testbed.mjs';

const STEPS = 120;
const SEEDS = Number(process.env.RELAY_SEEDS ?? 1);
const TOOLS_BY_ACCESS = { read: ['look'], write: ['look', 'work'], admin: ['look', 'manage'] };
const TASKS = { extensions: { [reserved('tasks')]: {} } };
const LABEL = /<(\w+) (\w+)>/g;

const mayCause = (client, user, name) => client.user === user && TOOLS_BY_ACCESS[client.access].includes(name);

function seeded(seed) {
  let state = seed;
  return (items) => items[((state = (state * 48271) % 2147483647) >> 8) % items.length];
}

class History {
  counts = { question: 0, answer: 0, log: 0, task: 0, taskUse: 0, taskRefusal: 0, cancellation: 0 };
  violations = [];
  clients = [];
  calls = [];
  questions = [];
  taskIds = ['1'];
  readers = [];
  #serial = 0;

  constructor(backend, pick) {
    Object.assign(this, { backend, pick });
    backend.tools = [tool('look', { readOnlyHint: true }), tool('work'), tool('manage')];
    backend.handlers['tasks/list'] = (list) => {
      const tasks = [...this.tasksAt(list.peer)].map(([taskId, label]) => ({ taskId, statusMessage: label }));
      list.reply({ tasks, nextCursor: tasks.at(-1)?.statusMessage });
    };
    for (const name of ['get', 'cancel']) {
      backend.handlers[`tasks/${name}`] = (call) =>
        call.reply({ statusMessage: this.tasksAt(call.peer).get(call.params.taskId) });
    }
  }

  /** Each child counts its tasks from 1, and so does an upstream. */
  tasksAt(peer) {
    return ((this.backend.transport === 'stdio' ? peer : this.backend).tasks ??= new Map());
  }

  check(client, text, what) {
    for (const [label, user, name] of text.matchAll(LABEL)) {
      if (!mayCause(client, user, name)) this.violations.push(`${client.user}:${client.access} ${what} ${label}`);
    }
  }

  async read(client, replying, params) {
    const reply = await replying;
    for (let message; (message = await reply.next()); ) {
      this.check(client, JSON.stringify(message), 'saw');
      const { method, result } = message;
      if (method === 'notifications/message') this.counts.log++;
      if (method === 'elicitation/create' || result?.inputRequests) {
        this.counts.question++;
        this.questions.push({ client, message, params });
      }
    }
  }

  listen(client, replying, params) {
    this.readers.push(this.read(client, replying, params).catch(() => {}));
  }

  /** Any token of the same era, often with the session id of `client`. */
  impostorOf(client) {
    const other = this.pick([client, ...this.clients.filter(({ version }) => version === client.version)]);
    return Object.assign(new McpClient(other.url), other, { session: client.session });
  }

  async call() {
    const client = this.pick(this.clients);
    const name = this.pick(TOOLS_BY_ACCESS[client.access]);
    const id = `call-${++this.#serial}`;
    const _meta = client.version === PER_REQUEST ? { [reserved('logLevel')]: 'debug' } : undefined;
    const params = { name, arguments: { hold: id }, task: {}, _meta };
    const stop = new AbortController();
    this.listen(client, client.request('tools/call', params, { id, signal: stop.signal }), params);
    this.calls.push({ client, id, stop, label: `<${client.user} ${name}>`, held: await this.backend.held(id) });
  }

  takeCall() {
    return this.calls.splice(this.calls.indexOf(this.pick(this.calls)), 1)[0];
  }

  log() {
    const { held, label } = this.pick(this.calls);
    held.notify('message', { level: 'error', data: label });
  }

  ask() {
    const { held, label } = this.takeCall();
    const params = { message: label, requestedSchema: { type: 'object', properties: {} } };
    held.ask('elicitation/create', params).then(({ result }) => {
      if (result) this.counts.answer++;
      if (result) this.check(result.content, label, 'answered');
      held.replyText(label);
    });
  }

  async answer() {
    const question = this.questions.shift();
    if (!question) return;
    const { client, message, params } = question;
    for (const sender of [this.impostorOf(client), client]) {
      const answer = { action: 'accept', content: { user: sender.user, access: sender.access } };
      const id = `retry-${++this.#serial}`;
      if (client.version === HANDSHAKE) {
        await (await sender.respond(message.id, answer)).text();
        continue;
      }
      const { requestState, inputRequests } = message.result;
      const inputResponses = Object.fromEntries(Object.keys(inputRequests).map((key) => [key, answer]));
      this.listen(sender, sender.request('tools/call', { ...params, requestState, inputResponses }, { id }), params);
    }
  }

  finish({ held, label } = this.takeCall()) {
    const tasks = this.tasksAt(held.peer);
    const task = { taskId: String(tasks.size + 1), statusMessage: label, ttl: 0 };
    tasks.set(task.taskId, label);
    this.taskIds.push(task.taskId);
    this.counts.task++;
    held.reply(this.backend.version === HANDSHAKE ? { task } : { resultType: 'task', ...task });
  }

  /** The server carries on with a cancelled call, as many do. */
  async cancel() {
    const { client, id, stop, held } = this.pick(this.calls);
    if (held.wasCancelled) return;
    held.wasCancelled = true;
    if (client.version === PER_REQUEST) stop.abort();
    else await (await client.notify('notifications/cancelled', { requestId: id })).text();
    // A call that is parked has no request to cancel, so this may never happen.
    held.cancelled().then(() => this.counts.cancellation++);
  }

  async useTask() {
    const client = this.pick(this.clients.filter(({ version }) => version === this.backend.version));
    const method = this.pick(['tasks/get', 'tasks/cancel', 'tasks/list']);
    const answer = await (await client.request(method, { taskId: this.pick(this.taskIds) })).answer();
    this.check(client, JSON.stringify(answer), `got from ${method}`);
    if (method !== 'tasks/list') this.counts[answer.result ? 'taskUse' : 'taskRefusal']++;
  }

  step() {
    if (this.calls.length < 5) return this.call();
    return this[this.pick(['log', 'ask', 'ask', 'answer', 'answer', 'finish', 'finish', 'cancel', 'useTask', 'useTask', 'useTask'])]();
  }
}

for (const [service, kind] of Object.entries(KINDS)) {
  for (let seed = 1; seed <= SEEDS; seed++) {
    test(`no token gets more than it could cause, at ${service} with seed ${seed}`, { timeout: 120_000 }, async (t) => {
      const testbed = testbedFor(t);
      const backend = await testbed.add(service, ...kind, { toolScopes: { manage: `${service}:admin` } });
      const history = new History(backend, seeded(seed * 7919));
      await testbed.start({ users: TWO_USERS, config: { limits: { childrenPerUser: 32 } } });
      for (const [user, access] of [['alice', 'read'], ['alice', 'write'], ['alice', 'admin'], ['bob', 'write']]) {
        for (const version of ERAS) {
          const capabilities = { elicitation: {}, ...(version === PER_REQUEST && TASKS) };
          const client = await testbed.client(service, { user, access, version, capabilities });
          history.clients.push(Object.assign(client, { user, access }));
          if (version === HANDSHAKE) history.listen(client, client.get());
        }
      }

      const isThorough = () => Object.values(history.counts).every((count) => count > 0);
      for (let step = 0; step < STEPS || (!isThorough() && step < 10 * STEPS); step++) await history.step();
      while (history.calls.length > 0) history.finish();
      await testbed.stop();
      await Promise.all(history.readers);
      assert.deepEqual(history.violations, []);
      assert.ok(isThorough(), JSON.stringify(history.counts));
    });
  }
}
