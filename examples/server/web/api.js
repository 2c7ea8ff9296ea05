// The server's HTTP interface.

/**
 * @typedef {Record<string, any>} Row
 * @typedef {{table: string, op: string, key: Row | null, data: Row | null}} Change
 * @typedef {{changes: Change[], cursor: string, has_more: boolean}} Page
 */

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Requests of one user, which all end when the signal is aborted. */
export class Api {
  #token;
  #signal;

  /** @param {string} token @param {AbortSignal} signal */
  constructor(token, signal) {
    this.#token = token;
    this.#signal = signal;
  }

  /** @param {string} cursor @param {number} pageSize @returns {Promise<Page>} */
  async pull(cursor, pageSize) {
    const query = new URLSearchParams({ cursor, page_size: String(pageSize) });
    return (await this.#request(`api/sync?${query}`)).json();
  }

  /** @param {string} path @param {object} body */
  async post(path, body) {
    await (await this.#request(path, body)).arrayBuffer();
  }

  /**
   * Yields server-sent events until the stream ends. EventSource cannot send a bearer token.
   * @returns {AsyncGenerator<{name: string, data: Row}>}
   */
  async *events() {
    const { body } = await this.#request("api/events");
    if (!body) return;
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const blocks = (unfinished + chunk.value).split("\n\n");
      unfinished = blocks.pop() ?? "";
      for (const block of blocks) {
        const [, name, data] = /^event: (\S+)\ndata: (.*)$/s.exec(block) ?? [];
        if (name) yield { name, data: JSON.parse(data) };
      }
    }
  }

  /** @param {string} path @param {object} [body] */
  async #request(path, body) {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: this.#signal,
    });
    if (!response.ok) throw new ApiError(response.status, (await response.json()).error);
    return response;
  }
}
