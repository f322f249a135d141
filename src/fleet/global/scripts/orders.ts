// The Lua that runs inside Redis for every call but a heartbeat. docs/redis.md describes what it stores.

import { ALGORITHMS } from '../../../../native-layout/control.js';
import type { Algorithm } from '../../../algorithms/limit.js';
import { Status, Verb } from '../protocol.js';
import { APPLY_TO_BUCKET, BUCKET_FUNCTIONS } from './buckets.js';
import { APPLY_TO_WINDOW } from './windows.js';

/** About 3,000 years. A bucket that needs longer to fill never expires. */
const LONGEST_TTL_MS = 1e14;

/** In a call's numbers, this stands before an order whose settings differ from the last one's. */
export const NEW_SETTINGS = -1;

function is(algorithm: Algorithm): string {
  return `algorithm == ${ALGORITHMS.indexOf(algorithm)}`;
}

/**
 * Applies one order to each key. ARGV[1] is a JSON array of numbers: the call's number, the sender, the time after which
 * its changes are void, then each order. The reply is little-endian doubles, since Redis would round numbers: the call's
 * number, so that it can never be taken for another call's, the time, each receipt, then the entries of each window.
 */
export const ORDERS_SCRIPT = `
local call, pack, unpackBytes, format, rep = redis.call, struct.pack, struct.unpack, string.format, string.rep
local floor, min, max = math.floor, math.min, math.max
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local orders = cjson.decode(ARGV[1])
local sender, voidAfter, at = orders[2], orders[3], 4
local receipts, tails, written = { orders[1], now }, {}, {}
local values = call('MGET', unpack(KEYS))

local verb, algorithm, newTop, newBottom, newBurst, isPlan, since, amount, spared, reserve, cover, withdrawnAt, serial
local status, blocked, marks, marksUntil
${BUCKET_FUNCTIONS}
-- Whoever blocks a key, or settles up with it through the quota itself, may not know its plan.
local function keepsLimit(wasPlan)
  return verb == ${Verb.BLOCK} or (verb >= ${Verb.REFUND} and wasPlan > isPlan)
end

local function readMarks(stored, length)
  if #stored <= length + 8 or (#stored - length) % 24 ~= 8 then return end
  marksUntil = unpackBytes('<d', stored, length + 1)
  if marksUntil >= now then marks = stored:sub(length + 1) end
end

-- True if the change is to be applied, and then it is marked as its sender's last, and any block is up to date.
local function beginChange()
  local last, latest = 0, voidAfter
  local kept = { '', pack('<ddd', sender, serial, voidAfter) }
  for offset = 9, #marks, 24 do
    local whose, its, expiry = unpackBytes('<ddd', marks, offset)
    if whose == sender then
      last = its
    elseif expiry >= now then
      kept[#kept + 1] = marks:sub(offset, offset + 23)
      latest = max(latest, expiry)
    end
  end
  if serial < last then status = ${Status.OVERTAKEN} end
  if serial > last and now > voidAfter then status = ${Status.EXPIRED} end
  if serial <= last or now > voidAfter then return false end
  kept[1] = pack('<d', latest)
  marks, marksUntil = table.concat(kept), latest
  if verb == ${Verb.BLOCK} then blocked = max(blocked, amount) end
  if verb == ${Verb.RESET} then blocked = 0 end
  return true
end

for i, key in ipairs(KEYS) do
  if orders[at] == ${NEW_SETTINGS} then
    verb, algorithm, newTop, newBottom, newBurst, isPlan, since = unpack(orders, at + 1, at + 7)
    amount, spared, reserve, cover, withdrawnAt, serial = unpack(orders, at + 8, at + 13)
    at = at + 14
  end
  local firstCost, lastCost = at + 1, at + orders[at]
  at = lastCost + 1
  local stored, isLeaky = written[key] or values[i], ${is('leaky-bucket')}
  local usedSeen, partSeen, stock, value, life = 0, 0, 0, '', 0
  status, blocked, marks, marksUntil = ${Status.DONE}, 0, '', 0

  if isLeaky or ${is('token-bucket')} then
    ${APPLY_TO_BUCKET}
  else
    local fades, isLog = ${is('sliding-window')}, ${is('sliding-log')}
    ${APPLY_TO_WINDOW}
  end

  local n = 5 * i - 2
  receipts[n], receipts[n + 1], receipts[n + 2] = status, usedSeen, partSeen
  receipts[n + 3], receipts[n + 4] = blocked, stock

  if value and verb ~= ${Verb.PEEK} then
    value = value .. marks
    written[key] = value
    life = max(life, marksUntil - now) / 1000 + 2
    -- The value and its expiry go in one command, since nothing rolls back.
    if life < ${LONGEST_TTL_MS} then
      call('SET', key, value, 'PX', format('%d', life))
    else
      call('SET', key, value)
    end
  end
end
return pack('<' .. rep('d', #receipts), unpack(receipts)) .. table.concat(tails)
`;
