function escapeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Names come from files and from other nodes, and must not drive the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, escapeUnit);
}

export function asciiJson(text: string): string {
  return JSON.stringify(text).replace(/[^ -~]/g, escapeUnit);
}
