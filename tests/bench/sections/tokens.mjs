// Issuing tokens, and what a flood of that does to calls.
import { Browser, obtainTokens, registerClient } from '../../e2e/support/clients/login.mjs';
import { PASSWORD } from '../../e2e/support/postern.mjs';
import { measured, report } from '../figures.mjs';
import { compare, load, ROUNDS, total, TURN_SECONDS } from '../load.mjs';
import { reportPeer, startProvider } from '../peers.mjs';
import { FORM, machinePlan, servicePlan } from '../plans.mjs';
import { startServer } from '../servers.mjs';

/** A turn loses the refresh tokens that are in flight at its end, so each starts from new logins. */
async function refreshTurns(server) {
  const [client, browser] = [await registerClient(server), new Browser()];
  const body = `grant_type=refresh_token&client_id=${client.client_id}&refresh_token=@TOKEN@`;
  const plan = { url: `${server.url}/token`, headers: FORM, body, carry: '"refresh_token":"([^"]+)"', expect: 'refresh_token' };
  return async () => {
    const chains = [];
    while (chains.length < 40) chains.push((await obtainTokens(server, { client, browser })).refresh_token);
    return load({ ...plan, tokens: chains });
  };
}

export async function tokens() {
  const server = await startServer();
  const peer = await startProvider();
  const [provider, machine, refresh] = await compare([peer.plan, await machinePlan(server), await refreshTurns(server)]);
  reportPeer(peer, provider, machine);
  report('`client_credentials`, durably stored', machine.rate / provider.rate, '× `oidc-provider`', { atLeast: 3.5, detail: measured`${machine}` });
  report('Refresh rotation', refresh.rate / machine.rate, '× `client_credentials`', { atLeast: 0.7, detail: measured`${refresh}` });
}

async function signInPlan(server) {
  const browser = new Browser();
  const { hidden: { once, ...hidden } } = await browser.open(`${server.url}/login`);
  return {
    url: `${server.url}/login`,
    headers: { ...FORM, Cookie: browser.cookieHeader },
    // A form that is sent again gets its first reply, with no hash computed, so each one differs.
    body: `${new URLSearchParams({ ...hidden, username: 'alice', password: PASSWORD })}&once=${once}@ID@`,
    status: 303,
    expect: '',
    connections: 4,
    untimedReplies: 0,
  };
}

export async function flood() {
  const server = await startServer();
  const plans = [await servicePlan(server, 'handshake'), await machinePlan(server), await signInPlan(server)];
  const [quietTurns, floods] = [[], []];
  while (floods.length < ROUNDS / 3) {
    // This turn lets the password hashes of the last flood end.
    await load(plans[0]);
    quietTurns.push(await load(plans[0], 2 * TURN_SECONDS));
    floods.push(await Promise.all(plans.map((plan) => load(plan, 4 * TURN_SECONDS))));
  }
  const quiet = total(quietTurns);
  const [calls, issues, signIns] = plans.map((_, i) => total(floods.map((turns) => turns[i])));
  const detail = measured`${calls.p99} ms beside ${issues.rate} token requests and ${signIns.rate} sign-ins a second; quiet ${quiet.p99} ms`;
  report('p99 of calls in a flood', calls.p99 / quiet.p99, '× quiet', { atMost: 5, detail });
}
