// RFC 7239's `Forwarded`. Its quoted values may hold a client's own text, such as its Host, with commas and semicolons.

const FOR = /^\s*for="?([^"]*)/i;

function isEscaped(text: string, at: number): boolean {
  let start = at;
  while (text[start - 1] === '\\') start--;
  return (at - start) % 2 === 1;
}

/** Before `end`, and outside quotes, or -1. It reads from the right, so a client's unclosed quote spoils only its own part. */
export function lastSeparator(text: string, separator: string, end: number): number {
  let isQuoted = false;
  for (let at = end - 1; at >= 0; at--) {
    if (text[at] === '"' && !(isQuoted && isEscaped(text, at))) isQuoted = !isQuoted;
    else if (text[at] === separator && !isQuoted) return at;
  }
  return -1;
}

/** The `for` of one element, or empty text. */
export function forOf(element: string): string {
  for (let end = element.length; end > 0; ) {
    const start = lastSeparator(element, ';', end);
    const match = FOR.exec(element.slice(start + 1, end));
    if (match !== null) return match[1]!.trim();
    end = start;
  }
  return '';
}
