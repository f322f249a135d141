// From a file's bytes to a tree of text, and back from a field to its line.

import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import stripJsonComments from 'strip-json-comments';
import {
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type Scalar,
  visit,
} from 'yaml';
import { show } from '../../errors.js';
import { Failure, messageOf } from '../failure.js';

const MOST_BYTES = 1024 * 1024;
const MOST_ALIASES = 10_000;

export interface ConfigFile {
  readonly path: string;
  readonly modifiedMs: number;
  /** A pipe can be read only once. */
  readonly isRegular: boolean;
  readonly tree: Record<string, unknown>;
  /** That of the nearest field that is there. */
  lineOf(field: readonly PropertyKey[]): number;
}

function offsetOf(document: Document, field: readonly PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of field) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    const mark = (isSeq(node) ? node.items[step as number] : pair?.key) as Node | undefined;
    offset = mark?.range?.[0] ?? offset;
    node = pair === undefined ? mark : pair.value;
  }
  return offset;
}

/** The parser's own checks take time by the square of the fields, and give no line for an alias. */
function checkNames(document: Document, fail: (offset: number, message: string) => Error): void {
  const anchors = new Set<string | undefined>();
  visit(document, {
    Value: (_, { anchor }) => void anchors.add(anchor),
    Map(_, { items, range, anchor }) {
      anchors.add(anchor);
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key)) throw fail(range![0], "a field's name must be plain text. Quote any value with braces");
        if (key.value === '__proto__') throw fail(key.range![0], '__proto__ cannot be a name');
        if (seen.has(key.value)) throw fail(key.range![0], `${show(key.value)} is given twice`);
        seen.add(key.value);
      }
    },
    Pair(_, { key, value }) {
      const isOwn = isScalar(key) && String(key.value).startsWith('x-');
      if (!isOwn && isScalar(value) && value.type === 'PLAIN' && /^(null|~)$/i.test(`${value.value}`))
        throw fail(value.range![0], `${show((key as Scalar).value)} is null. Give it a value, or remove it`);
    },
    Alias(_, { source, range }) {
      if (!anchors.has(source)) throw fail(range![0], 'an alias has no anchor. Quote a value that begins with *');
    },
  });
}

function parse(path: string, text: string): Pick<ConfigFile, 'tree' | 'lineOf'> {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line || 1;
  const fail = (offset: number, message: string): Error => new Failure(`${path}:${lineAt(offset)}: ${message}`);
  // All values stay text, so that a password of 007 or a limit named 1e3 is what it looks like.
  const options = { schema: 'failsafe', merge: true, uniqueKeys: false, prettyErrors: false, lineCounter };
  const document = parseDocument(/\.json[c5]?$/i.test(path) ? stripJsonComments(text) : text, options);
  const [error] = [...document.errors, ...document.warnings];
  if (error?.code === 'MULTIPLE_DOCS') throw fail(error.pos[0], 'a second document begins here. Remove the ---');
  const oddSpace = error === undefined ? -1 : text.search(/^[^#\n]*[^\S \t\n]/m);
  if (oddSpace >= 0) throw fail(oddSpace, 'this line has a no-break or other special space. Type a plain one');
  if (error !== undefined && text.startsWith('${', error.pos[0] - 1))
    throw fail(error.pos[0], 'inside { } or [ ], a value that holds a variable needs quotes');
  // Past its first words, a message may quote the file.
  if (error !== undefined)
    throw fail(error.pos[0], `not valid YAML or JSON: ${error.message.replace(/(: | ["\\]).*/s, '')}`);
  if (!isMap(document.contents)) throw fail(0, 'the file must hold a map of fields, with `limits` among them');
  checkNames(document, fail);
  try {
    return {
      tree: document.toJS({ maxAliasCount: MOST_ALIASES }),
      lineOf: (field) => lineAt(offsetOf(document, field)),
    };
  } catch (cause) {
    throw new Failure(`${path}: ${messageOf(cause)}`);
  }
}

function decode(path: string, bytes: Buffer): string {
  if (bytes.length > MOST_BYTES) throw new Failure(`${path}: the file is larger than ${MOST_BYTES} bytes`);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw new Failure(`${path}: the file is not UTF-8. Save it with that encoding`);
  }
}

export async function readConfigFile(path: string): Promise<ConfigFile> {
  const read = async () => [await stat(path), await buffer(createReadStream(path, { end: MOST_BYTES }))] as const;
  const [stats, bytes] = await read().catch((error) => {
    throw new Failure(`${path}: cannot read the file: ${messageOf(error)}`);
  });
  return { path, modifiedMs: stats.mtimeMs, isRegular: stats.isFile(), ...parse(path, decode(path, bytes)) };
}
