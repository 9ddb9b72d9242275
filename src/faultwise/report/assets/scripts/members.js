// Links from a fleet's page to its assets' pages.

import { data } from "./data.js";
import { element, wrapped } from "./dom.js";

const pages = new Map(data.assets.map(({ asset, page }) => [asset, page]));

// With the name of a case, the page opens at that case.
export function assetLink(asset, text = asset, name = null) {
  const href = `./${pages.get(asset)}${name ? `#${new URLSearchParams({ case: name })}` : ""}`;
  return pages.get(asset)
    ? element("a", { href }, wrapped(text))
    : element("span", {}, wrapped(text));
}
