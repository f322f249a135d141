const OPERATIONS = ['status', 'peek', 'reset', 'block', 'set', 'clear'] as const;

export type Operation = (typeof OPERATIONS)[number];

export function isOperation(name: string): name is Operation {
  return OPERATIONS.includes(name as Operation);
}

export function isReadOnly(name: Operation): boolean {
  return name === 'status' || name === 'peek';
}
