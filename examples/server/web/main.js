// Two devices that share a token and nothing else.

import { Device } from "./device.js";
import { DeviceView, find } from "./view.js";

// In the fragment, which a browser sends to no server and so to no log.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
addEventListener("hashchange", () => location.reload());

if (token) {
  for (const name of ["Phone", "Laptop"]) {
    const device = new Device(token);
    find(document, "main").append(new DeviceView(name, device).element);
    device.setOnline(true);
  }
} else {
  find(document, "#lead").textContent = "This address has no token. Open the one that `make demo-web` printed.";
}
