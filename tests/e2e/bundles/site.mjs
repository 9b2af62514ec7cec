// A testbed with the bundle `all` of its services.
import { connect } from '../support/clients/mcp.mjs';
import { Testbed } from '../support/testbed.mjs';

export class BundleSite extends Testbed {
  #tokens = new Map();

  /** A member that lists these resources, templates and prompts, and reads each as its own name. */
  async member(name, version, transport, { settings, resources = [], templates = [], prompts = [], ...options } = {}) {
    const backend = await this.add(name, version, transport, settings, options);
    Object.assign(backend, { resources, templates, prompts });
    backend.capabilities.completions = {};
    Object.assign(backend.handlers, {
      'resources/list': (call) => call.reply({ resources: backend.resources.map((uri) => ({ uri, name: uri })) }),
      'resources/templates/list': (call) =>
        call.reply({ resourceTemplates: backend.templates.map((uriTemplate) => ({ uriTemplate, name })) }),
      'resources/read': (call) => call.reply({ contents: [{ uri: call.params.uri, text: name }] }),
      'prompts/list': (call) => call.reply({ prompts: backend.prompts.map((prompt) => ({ name: prompt })) }),
      'prompts/get': (call) => call.reply({ description: `${name} ${call.params.name}`, messages: [] }),
      'completion/complete': (call) => {
        const { ref } = call.params;
        call.reply({ completion: { values: [name, ref.name ?? ref.uri] } });
      },
    });
    return backend;
  }

  start({ bundle, ...options } = {}) {
    this.services.all = { bundle: '*', ...bundle };
    return super.start(options);
  }

  /** A client of the bundle. By default its token may write to every member. */
  async open({ user = 'alice', scope, ...options } = {}) {
    scope ??= Object.keys(this.backends).map((name) => `${name}:write`).join(' ');
    const key = `${user} ${scope}`;
    if (!options.token && !this.#tokens.has(key)) this.#tokens.set(key, await this.server.token(user, 'all', scope));
    return connect(this.url('all'), { token: this.#tokens.get(key), ...options });
  }

  /** Writes `services` to the configuration, and has the server read it. */
  async reload() {
    this.server.writeConfig({ mcpServers: this.services });
    await this.server.admin(['reload']);
  }
}

export function siteFor(t) {
  const site = new BundleSite();
  t.after(() => site.stop());
  return site;
}

/** Every page of a list. */
export async function pages(client, method) {
  const all = [await client.result(method)];
  while (all.at(-1).nextCursor) all.push(await client.result(method, { cursor: all.at(-1).nextCursor }));
  return all;
}

export const toolNames = async (client) =>
  (await pages(client, 'tools/list')).flatMap(({ tools }) => tools.map(({ name }) => name));

export const errorOf = async (client, method, params) => (await (await client.request(method, params)).answer()).error;

/** Reads a stream up to the notification with this name. */
export async function hear(stream, name) {
  for (;;) {
    const message = await stream.next();
    if (message.method === `notifications/${name}`) return message.params;
  }
}
