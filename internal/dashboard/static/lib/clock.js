// The server refuses an operation's id that is dated too early or too late, so we go by its clock.

/** A Date header has whole seconds and is late by the answer's journey. A smaller difference is not the clock's. */
const TOLERANCE_MS = 3000;
const CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

let offset = 0;

/** @param {string | null} dateHeader */
export function setClock(dateHeader) {
  const difference = Date.parse(dateHeader ?? "") - Date.now();
  if (!Number.isNaN(difference)) offset = Math.abs(difference) > TOLERANCE_MS ? difference + 500 : 0;
}

export function now() {
  return Date.now() + offset;
}

/** Returns a new ULID. */
export function mintId() {
  const time = [...now().toString(32).padStart(10, "0")].map((digit) => Number.parseInt(digit, 32));
  const random = crypto.getRandomValues(new Uint8Array(16));
  return [...time, ...random].map((value) => CROCKFORD[value % 32]).join("");
}
