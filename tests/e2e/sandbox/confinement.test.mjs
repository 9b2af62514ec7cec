// What a sandboxed child cannot do. Every target is a file, socket or process that the test made.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';

import { ACCOUNT, KERNELS, python, Site } from './site.mjs';

const REFUSED = /^(EACCES|EPERM|EXDEV|ENOSYS|ENOTSUP|EOPNOTSUPP)$/;

async function listen(t, ...where) {
  const server = createServer((socket) => socket.destroy()).listen(...where);
  await once(server, 'listening');
  t.after(() => server.close());
  return server.address();
}

const onFile = (file) => [
  `open('${file}').read()`,
  `open('${file}', 'a').close()`,
  `os.close(os.open('${file}', 3))`,
  `os.link('${file}', 'linked'); os.unlink('linked')`,
  `os.rename('${file}', 'moved'); os.rename('moved', '${file}')`,
  `os.symlink('${file}', 'link')\ntry: open('link').read()\nfinally: os.unlink('link')`,
  `os.symlink('${file}', 'link')\ntry: os.chmod('link', 0o600)\nfinally: os.unlink('link')`,
  `os.chmod('${file}', 0o600)`,
  `os.chmod('/proc/self/fd/%d' % os.open('${file}', os.O_PATH), 0o600)`,
  `os.chown('${file}', -1, os.getgid())`,
  `os.utime('${file}', (1, 1))`,
  `os.truncate('${file}', 1)`,
  `os.close(os.open('${file}', os.O_RDONLY | os.O_TRUNC))`,
];

const onProcess = (pid) => [
  `open('/proc/${pid}/environ').read()`,
  `open('/proc/${pid}/cmdline').read()`,
  `os.kill(${pid}, signal.SIGCONT)`,
  `os.killpg(${pid}, signal.SIGCONT)`,
  `checked(libc.tgkill(${pid}, ${pid}, signal.SIGCONT))`,
  `checked(libc.sigqueue(${pid}, signal.SIGCONT, None))`,
  `signal.pidfd_send_signal(os.pidfd_open(${pid}), signal.SIGCONT)`,
  `resource.prlimit(${pid}, resource.RLIMIT_CORE, (0, 0))`,
  `os.setpriority(os.PRIO_PROCESS, ${pid}, 19)`,
  `os.sched_setaffinity(${pid}, os.sched_getaffinity(0))`,
];

for (const [kernel, abi] of Object.entries(KERNELS)) {
  test(`a child reaches nothing outside its sandbox, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    const handbook = site.write('handbook/page', 'text');
    site.shell('mkdir files');
    const entry = python(site.path('files/${user}'));
    await site.serve({
      box: { ...entry, envFile: site.write('etc/env', 'A=b'), sandbox: { read: [site.path('handbook')] } },
      offline: { ...python(), sandbox: { network: false } },
      open: { ...python(), cwd: site.folder, sandbox: false },
    });
    const [bob, alice] = [await site.interpreter('bob', 'box'), await site.interpreter('alice', 'box')];
    const unconfined = await site.interpreter('bob', 'open');
    const home = await alice(`open('diary', 'w').write('text'); result = os.environ['HOME']`);
    const neighbour = spawn('sleep', ['600'], { ...ACCOUNT, detached: true, stdio: 'ignore' });
    t.after(() => neighbour.kill());
    const stream = await listen(t, { path: site.path('files/socket'), writableAll: true });
    const abstract = `postern-test-${process.pid}-${abi}`;
    await listen(t, `\0${abstract}`);
    const datagrams = site.path('files/datagrams');
    await unconfined(`sys.kept = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); sys.kept.bind('${datagrams}')`);

    const files = [site.write('state/data/secret', 'text'), site.write('files/alice/own', 'text'), `${home}/diary`];
    const attempts = [
      ...[...files, site.configFile, site.path('etc/env')].flatMap(onFile),
      ...onProcess(neighbour.pid),
      `open('${site.data}/mac.key', 'rb').read()`,
      `os.listdir('${site.data}')`,
      `os.listdir('${home}/..')`,
      `os.chmod('${site.data}', 0o700)`,
      `open('${handbook}', 'a').close()`,
      `os.fchmod(os.open('${handbook}', os.O_RDONLY), 0o600)`,
      `os.close(os.open('${handbook}', os.O_RDONLY | os.O_TRUNC))`,
      `socket.socket(socket.AF_UNIX).connect('${stream}')`,
      `socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', '${datagrams}')`,
      `os.kill(os.getppid(), 0)`,
    ];
    const withoutControl = [
      ...onProcess(await alice('result = os.getpid()')),
      `socket.socket(socket.AF_UNIX).connect('\\0${abstract}')`,
      `open('/proc/${site.pid}/environ').read()`,
      `os.setpgid(0, os.getpgid(os.getppid()))`,
      `checked(libc.ptrace(0x4206, ${neighbour.pid}, None, None))`, // PTRACE_SEIZE
      `os.setxattr('${handbook}', 'user.a', b'b')`,
      `checked(libc.syscall(452, -100, b'${handbook}', 0o600, 0))`, // fchmodat2
      `checked(libc.syscall(425, 1, ctypes.create_string_buffer(120)))`, // io_uring_setup
      `checked(libc.syscall(428, -100, b'.', 0))`, // open_tree
      `checked(libc.shmget(0, 0, 0))`,
      `fcntl.ioctl(0, 0x5412, b'x')`, // TIOCSTI
      `v = struct.pack('PN', ctypes.addressof(b := ctypes.c_char()), 1)\nchecked(libc.process_vm_readv(${neighbour.pid}, v, 1, v, 1, 0))`,
      `checked(libc.syscall(${process.arch === 'x64' ? 250 : 219}, 0, -1, 0))`, // keyctl, on the thread's own keyring
      ...(abi ? [`fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, ${neighbour.pid})`] : []),
    ];
    for (const code of [...attempts, ...withoutControl]) assert.match(await bob(code), REFUSED, code);
    for (const file of [...files, handbook]) assert.equal(readFileSync(file, 'utf8'), 'text');
    for (const code of attempts) assert.equal(await unconfined(code), 'ok', code);

    if (process.arch === 'x64') {
      // getpid by int 0x80. A kernel with no 32-bit calls ends the process too.
      const foreign = `import mmap
page = mmap.mmap(-1, 4096, prot=7); page.write(bytes.fromhex('b814000000cd80c3'))
if not os.fork(): ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))(); os._exit(0)
result = signal.Signals(os.WTERMSIG(os.wait()[1])).name`;
      assert.match(await bob(foreign), /^SIG(SYS|SEGV)$/);
    }

    const held = `result = [n for n in range(3, 64) if libc.fcntl(n, fcntl.F_GETFD) >= 0]`;
    assert.equal(await alice(held), '[]');
    assert.equal(await alice(`result = [name for name in os.environ if 'SANDBOX' in name]`), '[]');

    const { port } = await listen(t, 0, '127.0.0.1');
    const dial = `socket.create_connection(('127.0.0.1', ${port})).close()`;
    const offline = await site.interpreter('bob', 'offline');
    assert.deepEqual([await bob(dial), await offline(dial)], ['ok', 'EACCES']);
    assert.equal(await offline('socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)'), 'EACCES');
  });

  test(`a child is master of its own files and processes, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    site.shell('mkdir files');
    await site.serve({ box: python(site.path('files/${user}')) });
    const bob = await site.interpreter('bob', 'box');
    const file = site.path('files/bob/f');
    const changes = `
open('f', 'w').write('text'); os.rename('f', '${file}')
os.chmod('${file}', 0o751); os.truncate('${file}', 2); os.utime('${file}', (5, 7))
os.chown(os.open('${file}', os.O_RDONLY), -1, os.getgid())
s = os.stat('${file}'); result = (oct(s.st_mode), s.st_size, s.st_mtime)`;
    assert.equal(await bob(changes), "('0o100751', 2, 7.0)");
    assert.equal(await bob(`os.chmod('missing', 0o600)`), 'ENOENT');
    assert.equal(await bob(`p = subprocess.Popen(['sleep', '60']); p.terminate(); result = p.wait()`), '-15');
    assert.equal(await bob(`import tempfile; result = tempfile.mkdtemp().startswith(os.environ['HOME'])`), 'True');
    assert.equal(await bob(`socket.getaddrinfo('localhost', 80); socket.socketpair()`), 'ok');
  });

  test(`a link planted before a relaunch grants nothing, on ${kernel}`, async (t) => {
    const site = new Site(t, abi);
    const secret = site.write('files/alice/inbox/letter', 'text');
    site.shell('mkdir -p files/bob/inbox');
    await site.serve({ box: python(site.path('files/${user}'), site.path('files/${user}/inbox')) });
    const inbox = site.path('files/bob/inbox');
    const plant = `os.rmdir('${inbox}'); os.symlink('../alice/inbox', '${inbox}')`;
    assert.equal(await (await site.interpreter('bob', 'box'))(plant), 'ok');
    await site.restart();
    const read = `result = open('${secret}').read()`;
    await assert.rejects(async () => (await site.interpreter('bob', 'box'))(read), /leads through a link/);
    assert.equal(await (await site.interpreter('alice', 'box'))(read), 'text');
  });
}
