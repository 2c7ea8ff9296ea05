/** Resolves with "sound" if a store keeps its interface's promises. It uses nothing outside itself, so a page can run it. */
export async function checkStore(store) {
  const write = (work) => store.transaction("readwrite", async (records) => work(records));
  async function expect(collection, expected) {
    const entries = await store.transaction("readonly", async (records) => [...(await records.list(collection))]);
    const found = entries
      .map((entry) => entry.join("="))
      .sort()
      .join();
    if (found !== expected) throw new Error(`${collection} holds "${found}", not "${expected}"`);
  }
  await write((records) =>
    records.put("a", [
      ["1", "one"],
      ["2", "two"],
      ["\uffff", "last"],
    ]),
  );
  await write((records) => records.put("ab", [["1", "other"]]));
  const ownWrite = await write(async (records) => {
    await records.put("a", [
      ["1", "new"],
      ["2", undefined],
    ]);
    return `${await records.get("a", "1")} ${await records.get("a", "2")}`;
  });
  if (ownWrite !== "new undefined") throw new Error(`it read back "${ownWrite}"`);

  const failure = await write(async (records) => {
    await records.put("a", [
      ["1", "undone"],
      ["3", "undone"],
    ]);
    await records.clear();
    throw new Error("on purpose");
  }).catch((error) => error);
  if (failure?.message !== "on purpose") throw new Error(`it failed with ${failure}`);
  await expect("a", "1=new,\uffff=last");

  await write((records) => records.clear("a"));
  await expect("a", "");
  await expect("ab", "1=other");
  await write((records) => records.clear());
  await expect("ab", "");
  return "sound";
}
