/** Empty if there are no lines. */
export function table(head, lines) {
  if (lines.length === 0) return '';
  return [head, head.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

export function printTable(head, lines) {
  console.log(`\n${table(head, lines)}`);
}
