// Setup, sign-in, browser sessions and the throttle.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';

import { Browser } from '../support/clients/login.mjs';
import { PASSWORD, startPostern } from '../support/postern.mjs';

async function isSignedIn(server, browser) {
  return (await browser.send(`${server.url}/`)).status === 200;
}

async function signedIn(server, options) {
  const browser = new Browser(options);
  assert.match((await browser.visit(server.url)).text, /Your services/);
  return browser;
}

function copyOf(browser) {
  return Object.assign(new Browser(), { cookies: new Map(browser.cookies) });
}

describe('setup', () => {
  const account = { username: 'ada', password: PASSWORD };

  async function fresh(t) {
    const server = await startPostern({ users: {} });
    t.after(() => server.stop());
    return server;
  }

  test('the printed link creates one administrator, once, and signs them in', async (t) => {
    const server = await fresh(t);
    const browsers = [new Browser(), new Browser()];
    assert.match((await browsers[0].open(server.url)).text, /There is no account yet/);
    const forms = await Promise.all(browsers.map((browser) => browser.open(server.setupLink)));
    const pages = await Promise.all(
      browsers.map((browser, i) => browser.submit(forms[i], { ...account, username: `ada${i}` })),
    );
    assert.deepEqual(pages.map(({ status }) => status).sort(), [200, 403]);
    assert.ok(pages.find(({ status }) => status === 200).text.includes(server.urls[0]));
    assert.deepEqual(await server.sql('SELECT admin FROM users'), [{ admin: 1 }]);
    assert.equal((await browsers[0].open(server.setupLink)).status, 403);
    assert.equal((await server.restart()).setupLink, undefined);
  });

  test('a bad name, password, token or CSRF token creates and spends nothing', async (t) => {
    const server = await fresh(t);
    const browser = new Browser();
    const form = await browser.open(server.setupLink);
    for (const [fields, status, words] of [
      [{ username: '../ada' }, 400, /a name has only/],
      [{ username: undefined }, 400, /a name has 1 to/],
      [{ password: 'short' }, 400, /at least 8/],
      [{ password: undefined }, 400, /at least 8/],
      [{ token: 'guess' }, 403, /link does not work/],
      [{ token: undefined }, 403, /link does not work/],
      [{ csrf: 'guess' }, 403, /form had expired/],
    ]) {
      const page = await browser.submit(form, { ...account, ...fields });
      assert.equal(page.status, status);
      assert.match(page.text, words);
    }
    assert.deepEqual(await server.sql('SELECT name FROM users'), []);
    assert.match((await browser.submit(form, account)).text, /Signed in as ada/);
  });

  test('a link ends with time, with a restart and with an account made elsewhere', async (t) => {
    const server = await fresh(t);
    const status = async (link) => (await new Browser().open(link)).status;
    const first = server.setupLink;
    await server.restart();
    assert.deepEqual([await status(first), await status(server.setupLink)], [403, 200]);
    await server.sql('UPDATE setup_record SET expires_at = unixepoch()');
    assert.equal(await status(server.setupLink), 403);
    await server.restart();
    await server.addUser('bob');
    await server.sql('DELETE FROM users');
    assert.equal(await status(server.setupLink), 403);
  });
});

describe('sign-in', () => {
  let server;
  let hosts = 0;
  const newAddress = () => ({ 'x-forwarded-for': `192.0.2.${++hosts}` });

  before(async () => {
    server = await startPostern({
      config: {
        trustedProxies: ['127.0.0.1/32'],
        mcpServers: { notes: { builtin: 'notes' }, diary: { builtin: 'notes', allow: ['alice'] } },
      },
      users: { alice: { admin: true }, bob: {}, carol: {}, dave: {}, erin: {} },
    });
  });
  after(() => server.stop());

  const attempt = (user, password, headers = newAddress()) =>
    new Browser({ user, password, headers }).visit(server.url);

  test('the home page lists only the services that the user may use', async () => {
    const stranger = await new Browser().send(`${server.url}/`);
    assert.deepEqual([stranger.status, stranger.location.pathname], [303, '/login']);
    const { text } = await attempt('bob', PASSWORD);
    assert.ok(text.includes(`claude mcp add --transport http notes ${server.url}/notes/mcp`));
    assert.doesNotMatch(text, /diary/);
    assert.match((await attempt(' Alice ', PASSWORD)).text, /diary/);
  });

  test('pages cannot be framed, cached or read across origins, and suit a pop-up', async () => {
    const origin = { origin: 'https://app.example' };
    const { headers } = await new Browser().send(`${server.url}/login`, { headers: origin });
    assert.match(headers['content-security-policy'], /default-src 'none'.*frame-ancestors 'none'/);
    assert.doesNotMatch(headers['content-security-policy'], /form-action|unsafe/);
    assert.equal(headers['referrer-policy'], 'same-origin');
    assert.equal(headers['cache-control'], 'no-store');
    assert.equal(headers['x-content-type-options'], 'nosniff');
    assert.equal(headers['cross-origin-opener-policy'], undefined);
    assert.equal(headers['access-control-allow-origin'], undefined);
    assert.match(headers['set-cookie'][0], /; HttpOnly; SameSite=Lax$/);
  });

  test('a wrong password, an unknown name and a disabled account look alike', async () => {
    await server.sql("UPDATE users SET disabled = 1 WHERE name = 'erin'");
    const pages = [
      await attempt('bob', 'not the password'),
      await attempt('hunter2', PASSWORD),
      await attempt('erin', PASSWORD),
    ];
    for (const { status, text } of pages) assert.deepEqual([status, text], [403, pages[0].text]);
    assert.match(pages[0].text, /do not match/);

    await signedIn(server);
    const rows = await server.sql("SELECT user, detail FROM audit WHERE event = 'signin.failed'");
    assert.deepEqual(rows.map(({ user }) => user).sort(), ['bob', 'erin', null]);
    assert.doesNotMatch(JSON.stringify(rows) + server.stderr, /hunter2|not the password/);
  });

  test('the form works only in the browser that it was made for, from our origin', async () => {
    const account = { username: 'alice', password: PASSWORD };
    const [victim, other] = [new Browser(), new Browser()];
    const own = await victim.open(server.url);
    const foreign = await other.open(server.url);
    for (const page of [
      await victim.submit(foreign, account),
      await new Browser().submit(foreign, account),
      await victim.submit(own, { ...account, csrf: undefined }),
      await victim.submit(own, account, { origin: 'https://app.example' }),
      await victim.submit(own, account, { origin: 'null' }),
    ]) {
      assert.equal(page.status, 403);
    }
    assert.equal(await isSignedIn(server, victim), false);
    await victim.submit(own, account, { origin: server.url });
    assert.equal(await isSignedIn(server, victim), true);
  });

  test('a malformed form is refused with its cause', async () => {
    for (const [type, body] of [
      ['application/x-www-form-urlencoded', 'username=%zz'],
      ['application/x-www-form-urlencoded', 'username=alice%00'],
      ['application/json', '{}'],
    ]) {
      const options = { method: 'POST', headers: { 'content-type': type }, body };
      const page = await new Browser().send(`${server.url}/login`, options);
      assert.equal(page.status, 400);
      assert.match(page.text, /invalid_request/);
    }
  });

  test('signing in never leads to another site', async () => {
    const browser = new Browser();
    const form = await browser.open(server.url);
    for (const start of ['//', '/\\', '/\t/', 'https://']) {
      const next = `${start}app.example`;
      const page = await browser.submit(form, { username: 'alice', password: PASSWORD, next });
      assert.deepEqual([page.status, page.url.href], [200, `${server.url}/`]);
    }
  });

  test('signing in again or signing out ends the session on the server', async () => {
    const browser = await signedIn(server);
    const first = copyOf(browser);
    const home = await browser.visit(`${server.url}/login?next=/`);
    const second = copyOf(browser);
    assert.equal(await isSignedIn(server, first), false);
    assert.equal((await browser.submit(home, { csrf: 'guess' })).status, 403);
    assert.equal(await isSignedIn(server, second), true);
    assert.ok((await browser.submit(home)).asksPassword);
    assert.equal(await isSignedIn(server, second), false);
  });

  test('a session is stored as a hash and survives a restart', async () => {
    const browser = await signedIn(server);
    const [, secret] = [...browser.cookies].find(([name]) => name.includes('session'));
    const rows = await server.sql('SELECT hex(hash) AS hash FROM browser_session_record');
    const digest = await crypto.subtle.digest('SHA-256', Buffer.from(secret));
    assert.ok(rows.some(({ hash }) => hash === Buffer.from(digest).toString('hex').toUpperCase()));
    await server.restart();
    assert.equal(await isSignedIn(server, browser), true);
  });

  test('a session ends with time, disabling, a new password and removal', async () => {
    const bystander = await signedIn(server);
    const dave = "(SELECT id FROM users WHERE name = 'dave')";
    for (const statement of [
      `UPDATE browser_session_record SET expires_at = unixepoch() WHERE user_id = ${dave}`,
      `UPDATE users SET disabled = 1 WHERE id = ${dave};
       UPDATE users SET disabled = 0 WHERE id = ${dave}`,
      `UPDATE user_record SET password_hash =
         (SELECT password_hash FROM user_record WHERE name = 'bob') WHERE id = ${dave}`,
      `DELETE FROM users WHERE id = ${dave}`,
    ]) {
      const browser = await signedIn(server, { user: 'dave' });
      await server.sql(statement);
      assert.equal(await isSignedIn(server, browser), false, statement);
    }
    assert.equal(await isSignedIn(server, bystander), true);
  });

  test('parallel guesses are throttled alike for real and unknown names', async () => {
    for (const user of ['bob', 'nobody']) {
      const headers = newAddress();
      const pages = await Promise.all(
        Array.from({ length: 8 }, () => attempt(user, 'not the password', headers)),
      );
      const statuses = pages.map(({ status }) => status).sort();
      assert.deepEqual(statuses, [403, 403, 403, 403, 403, 429, 429, 429]);
      const late = await attempt(user, PASSWORD, headers);
      assert.equal(late.status, 429);
      assert.ok(Number(late.headers['retry-after']) > 0);
    }
    assert.equal((await attempt('bob', PASSWORD)).status, 200);
  });

  test('guesses from many addresses shut out no returning browser', async () => {
    const carol = await signedIn(server, { user: 'carol' });
    const bob = await signedIn(server, { user: 'bob' });
    let guesses = 0;
    while ((await attempt('carol', 'not the password')).status !== 429) assert.ok(++guesses < 40);
    assert.equal(await isSignedIn(server, carol), true);
    assert.equal((await carol.visit(`${server.url}/login?next=/`)).status, 200);
    bob.user = 'carol';
    assert.equal((await bob.visit(`${server.url}/login?next=/`)).status, 429);
  });

  test('two servers on one machine leave each other’s sessions alone', async (t) => {
    const second = await startPostern();
    t.after(() => second.stop());
    const browser = await signedIn(server);
    await browser.submit(await browser.visit(second.url));
    assert.equal(await isSignedIn(server, browser), true);
  });
});

describe('behind https', () => {
  let server;
  const host = { host: 'mcp.example' };
  before(async () => {
    server = await startPostern({ args: ['--public-url', 'https://mcp.example'] });
  });
  after(() => server.stop());

  test('every cookie is Secure and cannot be set by another host', async () => {
    const browser = new Browser({ headers: host });
    const form = await browser.open(`${server.url}/login`);
    const reply = await browser.send(`${server.url}/login`, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      body: `${new URLSearchParams({ ...form.hidden, username: 'alice', password: PASSWORD })}`,
    });
    const cookies = [...form.headers['set-cookie'], ...reply.headers['set-cookie']];
    assert.equal(cookies.length, 3);
    for (const cookie of cookies) {
      assert.match(cookie, /^__Host-.*; Path=\/;.*; HttpOnly; SameSite=Lax; Secure$/);
    }
  });

  test('X-Forwarded-For from an untrusted peer does not dodge the throttle', async () => {
    const statuses = [];
    for (let i = 1; i <= 6; i++) {
      const headers = { ...host, 'x-forwarded-for': `192.0.2.${i}` };
      statuses.push((await new Browser({ password: 'guess', headers }).visit(server.url)).status);
    }
    assert.deepEqual(statuses, [403, 403, 403, 403, 403, 429]);
  });
});
