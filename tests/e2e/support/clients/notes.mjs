// One call to a notes service, for tests of what a token may do.

/** The response to a call of the tool `name`, with the token of an obtainTokens() reply. */
export function callTool(server, { access_token: token }, name, headers = {}) {
  const params = { name, arguments: { title: 'a', text: 'b' } };
  return fetch(server.urls[0], {
    method: 'POST',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }),
  });
}

/** 200 if the token may write, 403 if it lacks the scope, and 401 if it does not work. */
export const writeStatus = async (server, tokens) =>
  (await callTool(server, tokens, 'notes_write')).status;
