/** A fault whose message tells its reader all that they need. `status` is for one that is sent over HTTP. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly status = 500,
    readonly field?: string,
  ) {
    super(message);
  }
}

/** Without a URL's credentials, or the arguments that Redis repeats of a command that it does not know, such as AUTH. */
export function redact(text: string): string {
  return text.replace(/:\/\/\S*@/g, '://***@').replace(/,? with args beginning with.*/g, '');
}

/** All that is ever shown of an error. The errors of ioredis carry their command, which may hold a key or a password. */
export function messageOf(error: unknown): string {
  return redact(error instanceof Error ? error.message : String(error));
}
