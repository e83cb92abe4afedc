// JSON that is read and written without loss or repair. JSON.parse rounds large
// integers and drops repeated fields, so only strings are left to it.

import { ViolationError } from "./errors.js";
import { rules } from "./generated/rules.js";

/** A number as it was written, since 1 and 1.0 are not the same to the server. */
export class Literal {
  constructor(readonly text: string) {}
}

export type Node = null | boolean | Literal | string | Node[] | Map<string, Node>;

export const utf8 = (text: string): Uint8Array<ArrayBuffer> => new TextEncoder().encode(text);

export const member = (path: string, name: string): string => (path ? `${path}.${name}` : name);

function checkDepth(path: string, depth: number): void {
  if (depth > rules.max_depth) throw new ViolationError(path, `is nested deeper than the limit of ${rules.max_depth}`);
}

function wellFormed(text: string, path: string): string {
  if (!text.isWellFormed()) throw new ViolationError(path, "holds a lone surrogate");
  return text;
}

export function parse(data: Uint8Array): Node {
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data);
  } catch {
    throw new ViolationError("", "is not valid UTF-8");
  }
  return new Parser(text).document();
}

const space = /[ \t\r\n]*/y;
const scalar = /true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?/y;

class Parser {
  private at = 0;
  constructor(private readonly text: string) {}

  document(): Node {
    const node = this.value("", 1);
    this.match(space);
    if (this.at < this.text.length) throw new ViolationError("", "has trailing data after the JSON value");
    return node;
  }

  private value(path: string, depth: number): Node {
    if (this.take('"')) return this.string(path);
    if (this.take("[")) {
      checkDepth(path, depth);
      const items: Node[] = [];
      this.sequence("]", path, () => items.push(this.value(`${path}[${items.length}]`, depth + 1)));
      return items;
    }
    if (this.take("{")) {
      checkDepth(path, depth);
      const members = new Map<string, Node>();
      this.sequence("}", path, () => {
        const name = this.take('"') ? this.string(path) : this.fail(path);
        if (members.has(name)) throw new ViolationError(member(path, name), "is a repeated field");
        members.set(name, this.take(":") ? this.value(member(path, name), depth + 1) : this.fail(path));
      });
      return members;
    }
    const word = this.match(scalar) ?? this.fail(path);
    if (word === "null") return null;
    return word === "true" || word === "false" ? word === "true" : new Literal(word);
  }

  private sequence(end: string, path: string, element: () => void): void {
    if (this.take(end)) return;
    do element();
    while (this.take(","));
    if (!this.take(end)) this.fail(path);
  }

  /** Reads the rest of a string whose opening quote was taken. */
  private string(path: string): string {
    const start = this.at - 1;
    while (this.at < this.text.length && this.text[this.at] !== '"') this.at += this.text[this.at] === "\\" ? 2 : 1;
    let text: string;
    try {
      text = JSON.parse(this.text.slice(start, ++this.at));
    } catch {
      this.fail(path);
    }
    return wellFormed(text, path);
  }

  private take(character: string): boolean {
    this.match(space);
    if (this.text[this.at] !== character) return false;
    this.at++;
    return true;
  }

  private match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }

  private fail(path: string): never {
    throw new ViolationError(path, `is not valid JSON at character ${this.at + 1}`);
  }
}

/** Writes compact JSON. A member that is undefined is absent. */
export function write(value: unknown, path = "", depth = 1): string {
  if (value instanceof Literal) return value.text;
  if (typeof value === "string") return JSON.stringify(wellFormed(value, path));
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "number" && Number.isFinite(value)) {
    // A number this large may have been rounded. With an exponent, no integer field takes it.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
  }
  if (Array.isArray(value)) {
    checkDepth(path, depth);
    return `[${Array.from(value, (item, i) => write(item, `${path}[${i}]`, depth + 1)).join(",")}]`;
  }
  const members = membersOf(value, path).filter(([, item]) => item !== undefined);
  checkDepth(path, depth);
  return `{${members.map(([name, item]) => `${write(name, path)}:${write(item, member(path, name), depth + 1)}`).join(",")}}`;
}

function membersOf(value: unknown, path: string): [string, unknown][] {
  if (value instanceof Map) return [...value];
  if (Object.prototype.toString.call(value) === "[object Object]") return Object.entries(value as object);
  throw new ViolationError(path, "has no form in JSON");
}
