// The token lasts as long as the tab. Servers behind one origin differ in their path, and each has its own.
const KEY = `graphkeep-token:${new URL(".", location.href).pathname}`;

let current = stored();

function stored() {
  try {
    return sessionStorage.getItem(KEY) ?? "";
  } catch {
    return "";
  }
}

export function token() {
  return current;
}

/**
 * An empty token signs out.
 * @param {string} value
 */
export function setToken(value) {
  current = value;
  try {
    if (value) sessionStorage.setItem(KEY, value);
    else sessionStorage.removeItem(KEY);
  } catch {
    // A browser that forbids storage stays signed in until the page is reloaded.
  }
}

/**
 * Reports whether a text can be a token at all, and so can go in a header.
 * @param {string} text
 */
export function wellFormed(text) {
  return /^[!-~]+$/.test(text);
}
