// Simpler protocols that are wrong, as edits to the source, each with a scenario that shows it.

const TABLE = 'table/table.ts';
const ROOM = 'table/room.ts';
const SLOTS = 'table/slots.ts';
const KEYS = 'limiter/keys.ts';
const REFILL = 'limiter/bucket/refill.ts';
const STORE = 'limiter/schedule-store.ts';

export const SHORTCUTS = {
  'no pass after claiming': {
    scenario: 'two first touches',
    edits: [[TABLE, ' && this.isUnopposed()', '']],
  },
  'plain reads in the pass, with no fence': {
    scenario: 'two first touches',
    edits: [[SLOTS, 'Atomics.add(this.halves, fenceIndex(), Prelude.FENCE_STEP)', '-1']],
    stale: true,
  },
  'the fence loaded after the search': {
    scenario: 'two first touches',
    edits: [
      [
        'table/lookup.ts',
        'this.clearAtFence = fence;',
        'this.clearAtFence = fence === NO_FENCE ? fence : slots.loadFence();',
      ],
    ],
  },
  'the lowest slot wins, without cancelling': {
    scenario: 'two first touches',
    edits: [[TABLE, '      if (!slots.turnOver(later, Form.VACANT, 0)) return Slot.NONE;', '']],
  },
  'adopting a pending slot after one pass': {
    scenario: 'a first touch finds a claim that is newer than its pass',
    edits: [[TABLE, 'if (slot === before && seen[0] === wordBefore) return slot;', 'return slot;']],
  },
  'depth cached across the claim': {
    scenario: 'first touches while a slot comes free and a level opens',
    edits: [
      [TABLE, 'const depth = slots.loadDepth();', 'const depth = slots.depth;'],
      [TABLE, 'clearAtFence && slots.loadDepth() === searchedDepth', 'clearAtFence'],
      [ROOM, '    tenants.refresh();\n    // A full', 'slots.loadDepth(); tenants.refresh();\n// A full'],
    ],
  },
  "waiting for a rival's pending slot": {
    scenario: 'two first touches',
    edits: [[TABLE, 'before = slot;', 'before = claimed;']],
  },
  'the key word written before the state word': {
    scenario: 'two keys after one slot',
    edits: [
      [
        ROOM,
        'if (!slots.turnOver(slot, Form.PENDING, deadlineMs))',
        'if (!slots.rename(slot, previousKey) || !slots.turnOver(slot, Form.PENDING, deadlineMs))',
      ],
      [ROOM, 'if (slots.rename(slot, previousKey)) return slot;', 'return slot;'],
      [SLOTS, 'toWord(ownKeyHigh(),', 'toWord(ownKeyHigh() + Word.ONE_GENERATION,'],
    ],
  },
  'the key word written without CAS': {
    scenario: 'first touches while a level opens',
    edits: [
      [
        SLOTS,
        'Atomics.compareExchange(this.words, slot | SlotOf.KEY, previous, own) === previous',
        'Atomics.store(this.words, slot | SlotOf.KEY, own) === own',
      ],
    ],
  },
  'no generation in the key word': {
    scenario: 'a full bucket comes back to life while its slot is taken',
    edits: [[SLOTS, '(seenHalves[Half.HIGH]! & Word.GENERATION_MASK) | (hash', '(hash']],
  },
  'no generation in the state word': {
    scenario: 'a slot changes hands and its word comes back the same',
    edits: [[SLOTS, '(this.generation() + Word.ONE_GENERATION) | form', 'form']],
  },
  'the clock read before the load or claim': {
    scenario: 'a key loses its slot and starts afresh while time passes',
    edits: [
      [KEYS, 'const slot = insert ?', 'cursor.refill.refresh(); const slot = insert ?'],
      ['limiter/bucket/cursor.ts', 'if (!refill.read()) return false;', ''],
    ],
  },
  "a refusal on a batch's old reading": {
    scenario: 'a batch holds a reading while time passes',
    edits: [['limiter/bucket/short-way.ts', 'if (!this.refill.read()) return Verdict.UNDECIDED;', '']],
  },
  'claims that expire at once': {
    edits: [[ROOM, 'const CLAIM_MS = 10;', 'const CLAIM_MS = 0;']],
    scenario: 'the last slot',
    livelock: true,
  },
  'no second look at the schedule after reading the clock': {
    scenario: 'a caller is paused across a lower rate',
    edits: [
      [
        REFILL,
        '    clock.read();\n    if (!this.store.isCurrent()) return this.reload();',
        'if (!this.store.isCurrent()) return this.reload(); clock.read();',
      ],
      [REFILL, 'if (!this.store.isLatest()) return this.reload();', ''],
    ],
  },
  'a new rate that starts before it is published': {
    scenario: 'a lower rate while time passes',
    edits: [
      [
        STORE,
        'this.publish(withChange(loaded, next, change));',
        'this.publish(startChange(withChange(loaded, next, change), this.clock.nowNs(), this.charter)) && Atomics.add(this.header32, Header32.EPOCH, 1) >= 0;',
      ],
    ],
  },
  'a claim left pending across two new frames': {
    scenario: 'callers are paused across two new frames',
    edits: [['limiter/bucket/updater.ts', 'slots.form() === Form.VACANT ||', 'slots.form() <= Form.PENDING ||']],
  },
  "a window's refusal on a record that may have been reused": {
    scenario: 'a sliding window in a record, which is reused under its reader',
    edits: [['limiter/window/counts.ts', ': slots.confirm(slot);', ': true;']],
  },
  "a log's refusal on a record that may have been reused": {
    scenario: 'a log: a key with room has its record reused for one with none',
    edits: [
      [
        'limiter/window/log-way.ts',
        'expiredUs) return refusalIf(slots.confirm(slot));',
        'expiredUs) return refusalIf(true);',
      ],
    ],
  },
  'an abridged log that may have been reused': {
    scenario: 'a long log with room has its record reused for one with none',
    edits: [['limiter/window/window.ts', ' || !slots.confirm(slot)', '']],
  },
  "a plan's refusal on a record that may have been reused": {
    scenario: 'a plan: a key with room has its record reused for one with none',
    edits: [['limiter/bucket/plan-way.ts', 'refusalIf(slots.confirm(slot))', 'refusalIf(true)']],
  },
  'a key taken for absent with no look at the depth': {
    scenario: 'a key is looked for while it gets a slot in a new level',
    edits: [[TABLE, 'NO_FENCE && slots.loadDepth() === searchedDepth', 'NO_FENCE']],
  },
  'a record trusted without a second look at its slot': {
    scenario: 'a record is reused under a peek',
    edits: [[SLOTS, 'return this.confirm(slot) ? length : 0;', 'return length;']],
  },
};
