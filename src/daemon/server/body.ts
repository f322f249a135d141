import type { IncomingMessage, ServerResponse } from 'node:http';
import { Failure } from '../failure.js';
import { problemReply, sendProblem, writeHead } from './replies.js';
import { atEndOfTurn } from './turn.js';

const MOST_BODY_BYTES = 4 * 1024 * 1024;
const LINGER_MS = 2000;

const decoder = new TextDecoder('utf-8', { fatal: true });

export function isTooLarge(request: IncomingMessage): boolean {
  return Number(request.headers['content-length']) > MOST_BODY_BYTES;
}

/** Answers at once, but closes later: a client that is still sending would get a reset in place of the answer. */
function refuseLarge(request: IncomingMessage, response: ServerResponse): void {
  const reply = problemReply(new Failure(`The body is larger than ${MOST_BODY_BYTES} bytes`, 413));
  writeHead(response.setHeader('connection', 'close'), reply).write(reply.body);
  const timer = setTimeout(() => response.end(), LINGER_MS);
  response.once('close', () => clearTimeout(timer));
  request.once('end', () => response.end()).resume();
}

function parse(chunks: Buffer[]): unknown {
  try {
    return JSON.parse(decoder.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
  } catch (error) {
    throw new Failure(`The body is not JSON: ${(error as Error).message}`, 400);
  }
}

/** Answers for itself a body that is too large or no JSON, and whatever `use` throws. */
export function withJson(request: IncomingMessage, response: ServerResponse, use: (body: unknown) => void): void {
  if (isTooLarge(request)) {
    refuseLarge(request, response);
    return;
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  const finish = (): void => {
    try {
      use(parse(chunks));
    } catch (error) {
      sendProblem(response, error);
    }
  };
  const onEnd = (): void => atEndOfTurn(finish);
  const onData = (chunk: Buffer): void => {
    bytes += chunk.length;
    if (bytes <= MOST_BODY_BYTES) chunks.push(chunk);
    else refuseLarge(request.off('data', onData).off('end', onEnd), response);
  };
  request.on('data', onData).on('end', onEnd);
}
