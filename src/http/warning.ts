export type WarningCode =
  'TOKENWELL_UNTRUSTED_PROXY' | 'TOKENWELL_TRUSTS_ANYONE' | 'TOKENWELL_NO_SOCKET' | 'TOKENWELL_OPTION_FAILED';

/** Gives each warning once, so that no client can fill a log. */
export class Warnings {
  private readonly given = new Set<WarningCode>();

  emit(code: WarningCode, message: string): void {
    if (this.given.has(code)) return;
    this.given.add(code);
    process.emitWarning(message, { type: 'TokenwellWarning', code });
  }

  /** For an error that no framework will hear of. */
  failed(outcome: string, error: unknown): void {
    this.emit('TOKENWELL_OPTION_FAILED', `${outcome}: ${error instanceof Error ? error.stack : typeof error}`);
  }
}
