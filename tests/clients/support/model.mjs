// Stands in for the model behind an agent, in Anthropic's, OpenAI's and Google's formats. It holds
// each of the agent's requests until the test decides which tool is to be called.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

import { until } from './program.mjs';

const WORDS = 'Done.';
const frame = (data) => `data: ${JSON.stringify(data)}\n\n`;

// `reply` gives the events of an answer that makes `call`, or without one says WORDS.
const FORMATS = [
  {
    path: /\/messages(\?|$)/,
    tools: (body) => body.tools?.map(({ name }) => name),
    lastResult: (body) =>
      body.messages.flatMap(({ content }) => content).findLast(({ type }) => type === 'tool_result'),
    reply(call, { model }) {
      const usage = { input_tokens: 1, output_tokens: 1 };
      const [content_block, delta] = call
        ? [
            { type: 'tool_use', id: call.id, name: call.name, input: {} },
            { type: 'input_json_delta', partial_json: JSON.stringify(call.args) },
          ]
        : [{ type: 'text', text: '' }, { type: 'text_delta', text: WORDS }];
      const message = { id: `message_${call?.id}`, type: 'message', role: 'assistant', model, content: [], usage };
      return Object.entries({
        message_start: { message },
        content_block_start: { index: 0, content_block },
        content_block_delta: { index: 0, delta },
        content_block_stop: { index: 0 },
        message_delta: { delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage },
        message_stop: {},
      }).map(([type, members]) => `event: ${type}\n${frame({ type, ...members })}`);
    },
  },
  {
    path: /\/chat\/completions$/,
    tools: (body) => body.tools?.map((tool) => tool.function?.name ?? ''),
    lastResult: (body) => body.messages.findLast(({ role }) => role === 'tool'),
    reply(call, { model, stream }) {
      const named = call && { name: call.name, arguments: JSON.stringify(call.args) };
      const content = call
        ? { tool_calls: [{ index: 0, id: call.id, type: 'function', function: named }] }
        : { content: WORDS };
      const completion = (choice) => ({ id: 'completion', created: 1, model, choices: [{ index: 0, ...choice }] });
      const message = { role: 'assistant', ...content };
      const finish_reason = call ? 'tool_calls' : 'stop';
      if (!stream) return completion({ message, finish_reason });
      const chunks = [{ delta: message }, { delta: {}, finish_reason }].map(completion);
      return [...chunks.map(frame), 'data: [DONE]\n\n'];
    },
  },
  {
    path: /:(streamG|g)enerateContent/,
    tools: (body) => body.tools?.flatMap((tool) => tool.functionDeclarations ?? []).map(({ name }) => name),
    lastResult: (body) => body.contents.flatMap(({ parts }) => parts).findLast((part) => part.functionResponse),
    reply(call, _, path) {
      const parts = [call ? { functionCall: { name: call.name, args: call.args } } : { text: WORDS }];
      const answer = { candidates: [{ content: { role: 'model', parts }, finishReason: 'STOP' }] };
      return path.includes(':stream') ? [frame(answer)] : answer;
    },
  },
];

export class Model {
  #turn;
  #calls = 0;
  #server = createServer((request, response) => this.#receive(request, response));

  async start() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  async #receive(request, response) {
    const format = FORMATS.find(({ path }) => path.test(request.url));
    if (!format) return void response.writeHead(404).end();
    const body = JSON.parse(await text(request));
    const answer = (call) => {
      const reply = format.reply(call, body, request.url);
      const isStream = Array.isArray(reply);
      response.writeHead(200, { 'content-type': isStream ? 'text/event-stream' : 'application/json' });
      response.end(isStream ? reply.join('') : JSON.stringify(reply));
    };
    const tools = format.tools(body);
    // A request with no tools is for something on the side, such as a title.
    if (!tools?.length) return answer();
    const turn = (this.#turn = { tools, result: format.lastResult(body), answer });
    response.on('close', () => this.#turn === turn && (this.#turn = undefined));
  }

  #asked() {
    return until(() => this.#turn, 'a request to the model');
  }

  async #answer(call) {
    const { answer } = await this.#asked();
    this.#turn = undefined;
    answer(call);
  }

  /** The tools that the agent offers, under its own names for them. */
  async tools() {
    return (await this.#asked()).tools;
  }

  /** Has the agent call a tool, and returns the text of what it reports. */
  async call(tool, args) {
    const name = (await this.tools()).find((offered) => offered.endsWith(tool));
    if (!name) return `${tool} is not offered to the model`;
    await this.#answer({ id: `call_${++this.#calls}`, name, args });
    return JSON.stringify((await this.#asked()).result);
  }

  endTurn() {
    return this.#answer();
  }

  /** A driver's session, for an agent that works on one prompt. */
  sessionOf(program) {
    return { tools: () => this.tools(), call: (tool, args) => this.call(tool, args), close: () => program.stop() };
  }

  stop() {
    this.#server.closeAllConnections();
    this.#server.close();
  }
}
