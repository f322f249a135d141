// Values that are promises only where there is something to wait for. A promise would cost most of a local decision.

export type Soon<Value> = Value | Promise<Value>;

/** Any thenable, since callers' functions may return another library's promise. */
export function isPending(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

export function then<Value, Next>(value: Value | PromiseLike<Value>, next: (value: Value) => Soon<Next>): Soon<Next> {
  return isPending(value) ? Promise.resolve(value as PromiseLike<Value>).then(next) : next(value);
}

export function allOf<Value>(values: Soon<Value>[]): Soon<Value[]> {
  return values.some(isPending) ? Promise.all(values) : (values as Value[]);
}

/** `recover` hears of a throw and of a rejection alike. */
export function attempt<Value>(run: () => Soon<Value>, recover: (error: unknown) => Value): Soon<Value> {
  try {
    const value = run();
    return value instanceof Promise ? value.catch(recover) : value;
  } catch (error) {
    return recover(error);
  }
}
