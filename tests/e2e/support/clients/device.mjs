// The two sides of the device grant: the device, and the person at a browser.
import { accepted, post } from './oauth.mjs';

export const DEVICE_CODE = 'urn:ietf:params:oauth:grant-type:device_code';

/** The reply of /device_authorization, with `poll(fields, headers)`. */
export async function startDevice(server, client, fields, headers) {
  const { client_id, client_secret } = client;
  const request = { client_id, client_secret, resource: server.urls[0], ...fields };
  const codes = accepted(await post(server, '/device_authorization', request, headers));
  const polling = { grant_type: DEVICE_CODE, client_id, client_secret, device_code: codes.device_code };
  return { ...codes, poll: (more, sent) => post(server, '/token', { ...polling, ...more }, sent) };
}

/** Types a code, signs in if asked to, and returns the page that follows. */
export async function enterCode(server, browser, user_code) {
  const page = await browser.submit(await browser.open(`${server.url}/device`), { user_code });
  if (!page.asksPassword) return page;
  return browser.submit(page, { username: browser.user, password: browser.password });
}

export async function answerDevice(server, browser, { user_code }, fields) {
  const page = await enterCode(server, browser, user_code);
  return browser.submit(page, { decision: 'allow', scope: page.ticked, ...fields });
}
