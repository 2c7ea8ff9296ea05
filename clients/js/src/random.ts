/** Unlike `crypto.randomUUID`, it works on a page that is not served over HTTPS. */
export function randomId(): string {
  const words = crypto.getRandomValues(new Uint32Array(4));
  return Array.from(words, (word) => word.toString(36)).join("-");
}
