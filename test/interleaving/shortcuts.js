// Simpler protocols that are wrong, as edits to the source, each with a scenario that shows it.

const TABLE = 'table/table.ts';
const SLOTS = 'table/slots.ts';
const BUCKETS = 'limiter/buckets.ts';
const STORE = 'limiter/schedule-store.ts';

const TURN_OVER = 'if (!slots.turnOver(slot, Form.PENDING, deadlineMs)) return false;';
const NAME_SLOT = 'Atomics.compareExchange(slots.words, slot + SlotOf.KEY, previousKey, ownKey)';
const SETTLED = 'if (slot === this.rememberedSlot && seen[0] === this.remembered[0]) return slot;';

export const SHORTCUTS = {
  'no pass after claiming': {
    scenario: 'two first touches',
    edits: [
      [TABLE, 'this.claimFree();', 'this.claimFree(); if (this.rememberedSlot >= 0) return this.rememberedSlot;'],
    ],
  },
  'plain reads in the pass, with no fence': {
    scenario: 'two first touches',
    edits: [[TABLE, 'Atomics.add(slots.halves,', 'void (slots.halves,']],
    stale: true,
  },
  'the lowest slot wins, without cancelling': {
    scenario: 'two first touches',
    edits: [[TABLE, '      if (!slots.turnOver(later, Form.VACANT, 0)) return Slot.NONE;', '']],
  },
  'adopting a pending slot after one pass': {
    scenario: 'a first touch finds a claim that is newer than its pass',
    edits: [[TABLE, SETTLED, 'return slot;']],
  },
  'depth cached across the claim': {
    scenario: 'first touches while a slot comes free and a level opens',
    edits: [
      [
        TABLE,
        'const depth = slots.loadDepth();',
        'const depth = this.rememberedSlot >= 0 ? slots.depth : slots.loadDepth();',
      ],
    ],
  },
  "waiting for a rival's pending slot": {
    scenario: 'two first touches',
    edits: [[TABLE, `${SETTLED}\n      this.remember(slot);`, SETTLED]],
  },
  'the key word written before the state word': {
    scenario: 'two keys after one slot',
    edits: [
      [TABLE, TURN_OVER, ''],
      [TABLE, 'BigInt(this.keyHigh() | 0)', 'BigInt((this.keyHigh() + Word.ONE_GENERATION) | 0)'],
      [
        TABLE,
        `${NAME_SLOT} === previousKey`,
        `${NAME_SLOT} === previousKey && slots.turnOver(slot, Form.PENDING, deadlineMs)`,
      ],
    ],
  },
  'the key word written without CAS': {
    scenario: 'first touches while a level opens',
    edits: [[TABLE, NAME_SLOT, '(Atomics.store(slots.words, slot + SlotOf.KEY, ownKey), previousKey)']],
  },
  'no generation in the key word': {
    scenario: 'a full bucket comes back to life while its slot is taken',
    edits: [[TABLE, '(seenHalves[Half.HIGH]! & Word.GENERATION_MASK) | ', '']],
  },
  'no generation in the state word': {
    scenario: 'a slot changes hands and its word comes back the same',
    edits: [[SLOTS, '(this.generation() + Word.ONE_GENERATION) | form', 'form']],
  },
  'the clock read before the load or claim': {
    scenario: 'a key loses its slot and starts afresh while time passes',
    edits: [
      [BUCKETS, 'const slot = insert ?', 'refill.refresh(); const slot = insert ?'],
      [BUCKETS, 'if (!refill.read()) continue;', ''],
    ],
  },
  "a refusal on a batch's old reading": {
    scenario: 'a batch holds a reading while time passes',
    edits: [[BUCKETS, 'if (!this.refill.read()) return Verdict.UNDECIDED;', '']],
  },
  'claims that expire at once': {
    edits: [[TABLE, 'const CLAIM_MS = 10;', 'const CLAIM_MS = 0;']],
    scenario: 'the last slot',
    livelock: true,
  },
  'no second look at the schedule after reading the clock': {
    scenario: 'a caller is paused across a lower rate',
    edits: [
      [
        'limiter/refill.ts',
        '    clock.read();\n    if (!this.store.isCurrent()) return this.reload();',
        'if (!this.store.isCurrent()) return this.reload(); clock.read();',
      ],
    ],
  },
  'a new rate that starts before it is published': {
    scenario: 'a lower rate while time passes',
    edits: [
      [
        STORE,
        'this.publish(withChange(loaded, next, change));',
        'this.publish(startChange(withChange(loaded, next, change), this.clock.nowNs(), true)) && Atomics.add(this.header32, Header32.EPOCH, 1) >= 0;',
      ],
    ],
  },
  'a claim left pending across two new frames': {
    scenario: 'callers are paused across two new frames',
    edits: [[BUCKETS, 'form === Form.VACANT || form === frameForm', 'form <= Form.PENDING || form === frameForm']],
  },
  'a record trusted without a second look at its slot': {
    scenario: 'a record is reused under its reader',
    edits: [[SLOTS, 'return this.isUnchanged(slot) ? spill : undefined;', 'return spill;']],
  },
};
