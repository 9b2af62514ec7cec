// The account and admin pages, as a script drives them, and the audit log that they write.
import { Browser, registerClient } from './login.mjs';

/** A signed-in browser with `get(path)` and `post(path, fields)`, which adds the CSRF token. */
export async function signIn(
  server,
  user,
  { password, browser = new Browser({ user, password }) } = {},
) {
  const { csrf } = (await browser.visit(`${server.url}/`)).hidden;
  const post = (path, fields, headers) => {
    const pairs = Object.entries({ csrf, ...fields }).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => [name, value]),
    );
    return browser.open(server.url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
      body: new URLSearchParams(pairs).toString(),
    });
  };
  return Object.assign(browser, { csrf, post, get: (path) => browser.open(server.url + path) });
}

/** Some audit rows are queued, and any later write of the server's commits them first. */
export async function flushAudit(server) {
  await registerClient(server, { client_name: 'flush' });
}

/** "event detail" for each audit row that `condition` selects, oldest first. */
export async function auditLines(server, condition) {
  const rows = await server.sql(`SELECT event, detail FROM audit WHERE ${condition} ORDER BY id`);
  return rows.map(({ event, detail }) => `${event} ${detail ?? ''}`.trim());
}
