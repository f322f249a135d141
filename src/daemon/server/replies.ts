import { type ServerResponse, STATUS_CODES } from 'node:http';
import { PROBLEM_TYPE } from '../../http/problem.js';
import { Failure, messageOf } from '../failure.js';
import type { Reply } from './menu.js';

const JSON_TYPE = 'application/json';

export function jsonReply(value: unknown): Reply {
  return { status: 200, type: JSON_TYPE, body: JSON.stringify(value) };
}

/** By RFC 9457. */
export function problemReply(error: unknown): Reply {
  const { status = 500, field } = error instanceof Failure ? error : {};
  const problem = { title: STATUS_CODES[status], status, detail: messageOf(error), field };
  return { status, type: PROBLEM_TYPE, body: JSON.stringify(problem) };
}

export function writeHead(response: ServerResponse, { status, type, body }: Reply): ServerResponse {
  return response.writeHead(status, ['content-type', type, 'content-length', Buffer.byteLength(body)]);
}

export function send(response: ServerResponse, reply: Reply): void {
  writeHead(response, reply).end(reply.body);
}

export function sendAsciiJson(response: ServerResponse, text: string): void {
  response.writeHead(200, ['content-type', JSON_TYPE, 'content-length', `${text.length}`]).end(text, 'latin1');
}

export function sendProblem(response: ServerResponse, error: unknown): void {
  send(response, problemReply(error));
}
