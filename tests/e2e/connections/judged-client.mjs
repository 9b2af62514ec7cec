// postern as the client that the lab or the official suite judges. One server serves every scenario,
// and a scripted user does what its answers and pages ask of them.
import { signIn } from '../support/clients/console.mjs';
import { connect } from '../support/clients/mcp.mjs';
import { startPostern } from '../support/postern.mjs';
import { connectUpstream } from '../support/servers/oauth-upstream.mjs';

const LOGINS_MAX = 3;
const FORGET = ['connection', 'revocation', 'upstream_client', 'upstream_attempt']
  .map((table) => `DELETE FROM ${table}_record;`)
  .join('');

const configFor = (service) => ({
  outbound: { allowPrivate: ['127.0.0.0/8', '::1/128'] },
  mcpServers: { up: service },
});
const AT_REST = { builtin: 'notes' };

export class JudgedClient {
  async start() {
    this.server = await startPostern({ config: configFor(AT_REST) });
    this.token = await this.server.token('alice', 'up');
    this.browser = await signIn(this.server, 'alice');
    return this;
  }

  async #logIn() {
    if (++this.logins > LOGINS_MAX) throw new Error('the user gave up after three logins');
    const page = await connectUpstream(this.browser, this.server, 'up');
    if (page.status !== 200) throw new Error(page.text);
  }

  /** The result of a request, after as many logins as its answers send the user to. */
  async #request(client, method, params) {
    for (;;) {
      const { result, error } = await (await client.request(method, params)).answer();
      const words = error?.message ?? (result.isError ? result.content[0].text : '');
      if (words.includes('/connect/up') || result?.tools?.[0].name === 'connect') await this.#logIn();
      else if (words) throw new Error(words);
      else return result;
    }
  }

  /** Lists the tools and calls `tool` three times. Rejects with what the user is told of a failure. */
  async run(url, context = {}, { tool, version } = {}) {
    const { client_id, client_secret: clientSecret, client_metadata_url } = context;
    this.logins = 0;
    await this.server.reload(configFor({ url, oauth: { clientId: client_id ?? client_metadata_url, clientSecret } }));
    try {
      const client = await connect(this.server.urls[0], { token: this.token, version });
      const call = () => this.#request(client, 'tools/call', { name: tool, arguments: {} });
      await this.#request(client, 'tools/list');
      await call();
      await call();
      if ((await this.browser.get('/connect/up')).text.includes('asks for more access')) await this.#logIn();
      await call();
    } finally {
      await this.server.reload(configFor(AT_REST));
      await this.server.sql(FORGET);
    }
  }
}
