export function printTable(head, lines) {
  if (lines.length === 0) return;
  console.log(`\n${[head, head.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n')}`);
}
