// Channels, whose posts reach a device for as long as its user is a member.

/** @import {Device, Tables} from "./tables.js" */
import { now } from "./books.js";
import { bubble, drawList, find, onText, setButton } from "./dom.js";

/** @param {Device} device */
export function showChannels({ client, user, element }) {
  /** @type {Tables["channels"][]} */
  let channels = [];
  /** @type {Set<string>} */
  let joined = new Set();
  /** @type {Tables["posts"][]} */
  let posts = [];

  client.subscribe("channels", (rows) => {
    channels = rows.toSorted((one, other) => one.name.localeCompare(other.name));
    draw();
  });
  client.subscribe("members", (rows) => {
    joined = new Set(rows.map(({ channel_id }) => channel_id));
    draw();
  });
  client.subscribe("posts", (rows) => {
    posts = rows.toSorted((one, other) => Date.parse(one.posted_at) - Date.parse(other.posted_at));
    draw();
  });

  function draw() {
    drawList(find(element, ".channels"), "channel", channels, ({ id }) => id, drawChannel);
  }

  /** @param {HTMLElement} item @param {Tables["channels"]} channel */
  function drawChannel(item, { id: channel_id, name }) {
    const isMember = joined.has(channel_id);
    const action = isMember ? "Leave" : "Join";
    const membership = { user_id: user, channel_id };
    find(item, ".title").textContent = name;
    setButton(item, ".membership", `${action} ${name}`, () =>
      isMember ? client.delete("members", membership) : client.upsert("members", membership, {}),
    ).textContent = action;

    const ofChannel = posts.filter((post) => post.channel_id === channel_id);
    find(item, ".messages").replaceChildren(
      ...ofChannel.map(({ author, body }) => bubble(`${author}: ${body}`, author === user)),
    );
    find(item, "form").hidden = !isMember;
    find(item, "input").ariaLabel = `Message to ${name}`;
    onText(find(item, "form"), (body) =>
      client.insert("posts", {
        id: crypto.randomUUID(),
        channel_id,
        author: user,
        body,
        posted_at: now(),
      }),
    );
  }
}
