// Stands between postern and a port on loopback, and plays a network that fails.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export class TcpProxy {
  #server;
  #sockets = new Set();
  #state = 'open';

  async start(port) {
    this.#server = createServer({ noDelay: true }, (near) => {
      if (this.#state === 'cut') return near.destroy();
      const far = connect({ port, host: '127.0.0.1', noDelay: true });
      this.#forward(near, far);
      this.#forward(far, near);
    });
    await once(this.#server.listen(0, '127.0.0.1').unref(), 'listening');
    this.port = this.#server.address().port;
    return this;
  }

  #forward(from, to) {
    this.#sockets.add(from.unref());
    from.on('data', (bytes) => to.write(bytes)).on('error', () => {});
    from.on('close', () => {
      this.#sockets.delete(from);
      to.destroy();
    });
    if (this.#state === 'stalled') from.pause();
  }

  /** Connections stay open, and no byte passes. */
  stall() {
    this.#state = 'stalled';
    for (const socket of this.#sockets) socket.pause();
  }

  /** Connections are closed, and so is each new one. */
  cut() {
    this.#state = 'cut';
    for (const socket of this.#sockets) socket.destroy();
  }

  mend() {
    this.#state = 'open';
    for (const socket of this.#sockets) socket.resume();
  }
}
