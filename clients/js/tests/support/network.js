/** A `fetch` that a test can watch and disturb. Routes are named by their last word: fetch, sync, read, unread, events. */
export class Network {
  requests = [];
  #handlers = new Map();

  fetch = (url, init) => {
    const route = new URL(url).pathname.split("/").at(-1);
    const body = init.body && JSON.parse(init.body);
    this.requests.push({ route, body });
    const send = (changes) => fetch(url, { ...init, ...changes });
    return this.#handlers.get(route)?.(send, body) ?? send();
  };

  /** A handler gets the function that sends the request on, and its body. With no handler the route works again. */
  on(route, handler) {
    this.#handlers.set(route, handler);
  }

  /** Holds back the answers of a route. Resolves, once one has come, with the function that lets all through. */
  hold(route, isWanted = () => true) {
    return new Promise((onHeld) => {
      let open;
      const opened = new Promise((resolve) => (open = resolve));
      this.on(route, async (send, body) => {
        const response = await send();
        if (isWanted(body)) {
          onHeld(open);
          await opened;
        }
        return response;
      });
    });
  }

  bodies(route) {
    return this.requests.filter((request) => request.route === route).map(({ body }) => body);
  }
}

export const dropped = () => Promise.reject(new TypeError("fetch failed"));
export const answerDropped = (send) => send().then(dropped);
export const refusal = (status, body) => async () => Response.json(body, { status });
