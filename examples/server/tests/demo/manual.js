import { expect } from "@playwright/test";

/** In the manual, `…` stands for any text, and white space does not count. */
export function expectShown(printed, shown, command) {
  const literals = shown.replace(/\s/g, "").split("…");
  const pattern = new RegExp(`^${literals.map((text) => text.replace(/[^\w]/g, "\\$&")).join(".*")}$`);
  expect(printed.replace(/\s/g, ""), command).toMatch(pattern);
}
