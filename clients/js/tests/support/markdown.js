import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE } from "./browser.js";

/** A page's blocks in this language, each with what the `text` block after it shows, and the heading above it. */
export function examplesOf(page, language) {
  const sections = readFileSync(join(PACKAGE, page), "utf8").split(/^#+ /m);
  const block = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`\\n(?:\`\`\`text\\n(.*?)^\`\`\`)?`, "gms");
  return sections.flatMap((section) =>
    [...section.matchAll(block)].map(([, code, shown = ""]) => ({ heading: section.split("\n")[0], code, shown })),
  );
}
