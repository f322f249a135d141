// Reads a request's body, and gives a constant answer. Usage: node bench/daemon/bare.js PORT HEADERS BODY

import { createServer } from 'node:http';

const [port, fields, body] = process.argv.slice(2);
const headers = JSON.parse(fields);

createServer({ keepAliveTimeout: 125_000 }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => response.writeHead(200, headers).end(body));
}).listen(Number(port), '127.0.0.1');
