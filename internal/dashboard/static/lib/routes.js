// Pages are named in the address's fragment: #/GRAPH, #/GRAPH/tables/KEY, #/GRAPH/operations and #/GRAPH/operations/ID.

/** @param {string[]} segments */
export function href(...segments) {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function currentRoute() {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [graph = "", section = "", subject = ""] = path.split("/").map(decode);
  return { graph, section, subject, query: new URLSearchParams(query.join("?")) };
}

/**
 * Keeps a page's filters in its address, so that Back and a reload find them.
 * @param {Record<string, string>} values
 */
export function rememberQuery(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  const path = location.hash.split("?")[0] || "#/";
  history.replaceState(null, "", query ? `${path}?${query}` : path);
}

/** Returns the token of a link such as #token=abc, and takes it out of the address and the tab's history. */
export function takeLinkedToken() {
  const linked = /^#token=(.*)$/.exec(location.hash)?.[1];
  if (linked === undefined) return undefined;
  history.replaceState(null, "", "#/");
  return decode(linked);
}
