// One postern whose service "up" each test points at an upstream of its own.
import assert from 'node:assert/strict';
import { after } from 'node:test';

import { signIn } from '../support/clients/console.mjs';
import { connect, PER_REQUEST } from '../support/clients/mcp.mjs';
import { startWithFaults } from '../support/faults.mjs';
import { connectUpstream, OAuthUpstream } from '../support/servers/oauth-upstream.mjs';

export async function accountSeen(client, tool = 'look') {
  const { isError, content } = await (await client.call(tool)).result();
  assert.ok(!isError, content[0].text);
  return content[0].text;
}

/** The first of `names` is an admin. */
export async function loginSite(names, env) {
  const users = Object.fromEntries(names.map((name, index) => [name, { admin: index === 0 }]));
  const config = { mcpServers: { up: { builtin: 'notes', allow: ['*'] } } };
  const server = await startWithFaults({ after }, { config, users, env });
  const [browsers, tokens] = [{}, {}];
  for (const name of names) [browsers[name], tokens[name]] = [await signIn(server, name), await server.token(name, 'up')];
  let upstream;

  const configure = (service, rest) => server.reload({ ...rest, mcpServers: { up: { allow: ['*'], ...service } } });
  return {
    server,
    browsers,
    configure,
    client: (user, version = PER_REQUEST, capabilities = {}) =>
      connect(server.urls[0], { token: tokens[user], version, capabilities }),

    async serve(t, settings, options) {
      const own = (upstream = await new OAuthUpstream().start(options));
      t.after(async () => {
        await server.sql('DELETE FROM connection_record; DELETE FROM revocation_record');
        own.stop();
      });
      await configure({ url: own.url, oauth: true, ...settings });
      return own;
    },

    async logIn(...users) {
      for (const user of users) {
        upstream.account = user;
        assert.match((await connectUpstream(browsers[user], server, 'up')).text, /Connected\. Go back/);
      }
    },
  };
}
