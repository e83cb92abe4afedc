// Checks documents against the generated rules, as the server does.

import { ViolationError } from "./errors.js";
import { rules } from "./generated/rules.js";
import type { Declared, Json } from "./generated/types.js";
import { Literal, member, type Node, parse, utf8, write } from "./json.js";

interface Shape {
  kind: keyof typeof kinds;
  name?: string;
  const?: string;
  enum?: string[];
  text?: string;
  max_bytes?: number;
  min?: string;
  max?: string;
  item?: Shape;
  max_items?: number;
  distinct?: boolean;
  max_encoded?: number;
}

interface Field {
  name: string;
  shape: Shape;
  optional?: boolean;
  nullable?: boolean;
  null_when?: { field: string; value: string };
  at_most?: string;
}

export interface Rules {
  max_depth: number;
  max_bytes: number;
  texts: Record<string, { says: string; match?: string; refuse?: string }>;
  types: Record<string, Field[]>;
}

const kinds = {
  any: { noun: "a value", fits: () => true },
  null: { noun: "null or absent", fits: (node: Node) => node === null },
  boolean: { noun: "true or false", fits: (node: Node) => typeof node === "boolean" },
  integer: { noun: "an integer", fits: (node: Node) => node instanceof Literal },
  number: { noun: "a number", fits: (node: Node) => node instanceof Literal },
  string: { noun: "a string", fits: (node: Node) => typeof node === "string" },
  list: { noun: "a list", fits: (node: Node) => Array.isArray(node) },
  map: { noun: "an object", fits: (node: Node) => node instanceof Map },
  object: { noun: "an object", fits: (node: Node) => node instanceof Map },
};

const anything: Shape = { kind: "any" };

/** Reads a document of a declared type, or throws the ViolationError that it earns. */
export function decode<Name extends keyof Declared>(type: Name, data: Uint8Array): Declared[Name] {
  checkSize(data, rules.max_bytes);
  return read(parse(data), { kind: "object", name: type }, "", true) as unknown as Declared[Name];
}

/** Writes a value of a declared type, unless decode would refuse the result. */
export function encode<Name extends keyof Declared>(type: Name, value: Declared[Name]): Uint8Array<ArrayBuffer> {
  const data = utf8(write(value));
  decode(type, data);
  return data;
}

/** Reads an answer, letting pass the fields and values that a later server adds. */
export function decodeAnswer(type: keyof Declared | "", data: Uint8Array): unknown {
  return read(parse(data), type ? { kind: "object", name: type } : anything, "", false);
}

export function checkSize(data: Uint8Array, limit: number): void {
  if (data.length > limit) throw new ViolationError("", `is larger than the limit of ${limit >> 20} MiB`);
}

function read(node: Node, shape: Shape, path: string, strict: boolean): Json {
  if (!kinds[shape.kind].fits(node)) throw new ViolationError(path, `must be ${kinds[shape.kind].noun}`);
  if (shape.const !== undefined && node !== shape.const) throw new ViolationError(path, `must be "${shape.const}"`);
  const value = convert(node, shape, path, strict);
  const rule = strict && brokenBound(node, value, shape);
  if (rule) throw new ViolationError(path, rule);
  return value;
}

function convert(node: Node, shape: Shape, path: string, strict: boolean): Json {
  const item = shape.item ?? anything;
  if (node instanceof Literal) return number(node.text, shape, path);
  if (Array.isArray(node)) return node.map((element, i) => read(element, item, `${path}[${i}]`, strict));
  if (!(node instanceof Map)) return node;
  if (shape.name) return object(node, shape.name, path, strict);
  return Object.fromEntries(
    [...node].map(([name, element]) => [name, read(element, item, member(path, name), strict)]),
  );
}

function number(literal: string, shape: Shape, path: string): number | bigint {
  const rounded = Number(literal);
  if (!Number.isFinite(rounded)) throw new ViolationError(path, "must be within the range of a 64-bit float");
  const whole = /^(0|-?[1-9][0-9]*)$/.test(literal);
  if (shape.kind === "integer" && !whole) {
    throw new ViolationError(path, "must be an integer, with no fraction, exponent or negative zero");
  }
  const needsBigInt = shape.kind === "integer" || (shape.kind === "any" && whole && !Number.isSafeInteger(rounded));
  return needsBigInt ? BigInt(literal) : rounded;
}

function object(node: Map<string, Node>, type: string, path: string, strict: boolean): Json {
  const fields = Object.hasOwn(rules.types, type) && rules.types[type];
  if (!fields) throw new TypeError(`no type is named ${type}`);
  const values = new Map<string, Json>();
  for (const [name, element] of node) {
    const field = fields.find((field) => field.name === name);
    if (!field && strict) throw new ViolationError(member(path, name), "is an unknown field");
    const shape = !field || (field.nullable && element === null) ? anything : field.shape;
    values.set(name, read(element, shape, member(path, name), strict));
  }
  const absent = fields.find((field) => !field.optional && !values.has(field.name));
  if (absent) {
    throw new ViolationError(
      member(path, absent.name),
      `is required${absent.nullable ? ", though it may be null" : ""}`,
    );
  }
  for (const field of fields) {
    const rule = strict && brokenRelation(field, values);
    if (rule) throw new ViolationError(member(path, field.name), rule);
  }
  return Object.fromEntries(values);
}

function brokenBound(node: Node, value: Json, shape: Shape): string | undefined {
  if (typeof value === "string") return brokenText(value, shape);
  if (typeof value === "number" || typeof value === "bigint") {
    if (shape.min !== undefined && value < BigInt(shape.min)) return `must be at least ${shape.min}`;
    if (shape.max !== undefined && value > BigInt(shape.max)) return `must be at most ${shape.max}`;
  }
  if (Array.isArray(value)) {
    if (shape.max_items && value.length > shape.max_items) return `must have at most ${shape.max_items} elements`;
    if (shape.distinct && new Set(value).size < value.length) return "must not repeat an element";
  }
  if (shape.max_encoded && utf8(write(node)).length > shape.max_encoded) {
    return `must be at most ${shape.max_encoded} bytes as compact JSON`;
  }
  return undefined;
}

function brokenText(text: string, shape: Shape): string | undefined {
  if (shape.enum && !shape.enum.includes(text)) return `must be one of ${shape.enum.join(", ")}`;
  if (shape.max_bytes && utf8(text).length > shape.max_bytes)
    return `must be at most ${shape.max_bytes} bytes of UTF-8`;
  const rule = rules.texts[shape.text ?? ""];
  if (rule?.match && !new RegExp(rule.match, "u").test(text)) return rule.says;
  if (rule?.refuse && new RegExp(rule.refuse, "u").test(text)) return rule.says;
  return undefined;
}

function brokenRelation(field: Field, values: Map<string, Json>): string | undefined {
  const value = values.get(field.name);
  const when = field.null_when;
  if (when && (value === null) !== (values.get(when.field) === when.value)) {
    return `must be null exactly when ${when.field} is "${when.value}"`;
  }
  const ceiling = field.at_most && values.get(field.at_most);
  if (typeof value === "bigint" && typeof ceiling === "bigint" && value > ceiling) {
    return `must be at most ${field.at_most}`;
  }
  return undefined;
}
