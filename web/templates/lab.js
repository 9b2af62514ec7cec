// Keeps the page current. Without it, reloading does the same.
const picker = document.getElementById('name');
const running = () => document.getElementById('scenario').textContent;

function pick(name) {
  picker.value = name;
  document.getElementById('not-started').hidden = name === running();
}

async function update() {
  const shown = document.getElementById('live');
  const response = await fetch(`/lab?since=${shown.dataset.version}`);
  if (response.status === 204) return;
  const html = (await response.text()).replace(/<style>[^]*?<\/style>/, '');
  const fresh = new DOMParser().parseFromString(html, 'text/html').getElementById('live');
  for (const { id } of shown.querySelectorAll('details[open]')) {
    fresh.querySelector(`#${id}`)?.setAttribute('open', '');
  }
  const [focused, ran] = [document.activeElement.id, running()];
  shown.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if (running() !== ran || !picker.form.contains(document.activeElement)) pick(running());
}

async function follow() {
  const reached = await update().then(() => true, () => false);
  document.getElementById('offline').hidden = reached;
  setTimeout(follow, 500);
}
follow();

picker.addEventListener('change', () => pick(picker.value));
addEventListener('pageshow', () => pick(running()));
addEventListener('click', ({ target }) => {
  if (target.matches('a.request')) document.querySelector(target.hash).open = true;
});
