// The Lua that runs inside Redis. docs/redis.md describes what it stores.
//
// Both scripts answer with the call's number first, so that a reply can never be taken for another call's.

import { NODE_LIFE_MS, Status, Verb } from './protocol.js';

/** About 3,000 years. A bucket that needs longer to fill never expires. */
const LONGEST_TTL_MS = 1e14;

/** In a call's numbers, this stands before an order whose settings differ from the last one's. */
export const NEW_SETTINGS = -1;

/**
 * Applies one order to each key, as ledger.ts does. ARGV[1] is a JSON array of numbers: the call's number, the sender, the
 * time after which its changes are void, then each order. The reply is little-endian doubles, since Redis would round
 * numbers: the call's number, the time, then each receipt.
 */
export const BUCKETS_SCRIPT = `
local call, pack, unpackBytes, format = redis.call, struct.pack, struct.unpack, string.format
local floor, min, max = math.floor, math.min, math.max
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local orders = cjson.decode(ARGV[1])
local sender, voidAfter, at = orders[2], orders[3], 4
local receipts, written = { orders[1], now }, {}
local values = call('MGET', unpack(KEYS))

local function refill(used, part, units, bottom)
  local total = part + units
  local tokens = floor(total / bottom)
  if tokens >= used then return 0, 0 end
  part = total - tokens * bottom
  return used - tokens, part > 0 and part or 0
end

local function untilNew(used, part, blocked, top, bottom)
  return used > 0 and max(blocked, (used * bottom - part) / top) or blocked
end

-- Returns the serial of this sender's last change, and the marks with this change as its last.
local function mark(marks, serial)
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
  kept[1] = pack('<d', latest)
  return last, table.concat(kept), latest
end

local verb, newTop, newBottom, newBurst, isPlan, since, amount, spared, reserve, cover, withdrawnAt, serial
for i, key in ipairs(KEYS) do
  if orders[at] == ${NEW_SETTINGS} then
    verb, newTop, newBottom, newBurst, isPlan, since = unpack(orders, at + 1, at + 6)
    amount, spared, reserve, cover, withdrawnAt, serial = unpack(orders, at + 7, at + 12)
    at = at + 13
  end
  local firstCost, lastCost = at + 1, at + orders[at]
  at = lastCost + 1
  local top, bottom, burst, plan = newTop, newBottom, newBurst, isPlan
  local used, part, blocked, wasFull, marks, marksUntil = 0, 0, 0, now, '', 0

  local stored = written[key] or values[i]
  if stored and #stored >= 72 then
    local from, oldBlocked, oldUsed, oldPart, oldTop, oldBottom, oldBurst, flags, oldFull =
      unpackBytes('<ddddddddd', stored)
    -- Anything else under this name is no bucket, and is replaced.
    if flags >= 0 and flags < 256 and flags % 1 == 0 and oldBottom >= 1 and oldUsed >= 0 then
      local wasPlan = flags % 2
      -- After the clock has stepped back, time runs on from the new reading.
      if from > now then from = now end
      local keeps = verb == ${Verb.BLOCK} or (verb >= ${Verb.REFUND} and wasPlan > isPlan)
      if keeps and untilNew(oldUsed, oldPart, oldBlocked, oldTop, oldBottom) > now - from then
        top, bottom, burst, plan = oldTop, oldBottom, oldBurst, wasPlan
      end
      if oldBlocked > 0 then blocked = max(0, oldBlocked - (now - from)) end
      used, part = oldUsed, oldPart
      if oldTop ~= top or oldBottom ~= bottom then
        local change = since > 0 and wasPlan == 0 and min(max(since, from), now) or now
        used, part = refill(used, part, (change - from) * oldTop, oldBottom)
        part, from = part * bottom / oldBottom, change
      end
      used, part = refill(used, part, (now - from) * top, bottom)
      if used > 0 and oldFull < now then wasFull = oldFull end
      if #stored > 80 and #stored % 24 == 8 then
        marksUntil = unpackBytes('<d', stored, 73)
        if marksUntil >= now then marks = stored:sub(73) end
      end
    end
  end

  local status, usedSeen, partSeen, stock = ${Status.DONE}, used, part, 0
  if verb == ${Verb.TAKE} and blocked == 0 then
    local grantsAll = used <= burst
    for cost = firstCost, lastCost do
      if orders[cost] <= burst - used then used = used + orders[cost] else grantsAll = false end
    end
    local covers, coverTokens = cover > 0 and used > usedSeen, cover * top / bottom
    if covers and coverTokens > 1 and used + coverTokens > burst / 2 then
      status, used = ${Status.UNCOVERED}, usedSeen
    else
      if amount > 0 and grantsAll then
        stock = min(amount, burst - used - floor(min(spared * (burst - used), reserve)))
        used = used + stock
      end
      if covers then used, part = refill(used, part, -cover * top, bottom) end
    end
  elseif verb >= ${Verb.REFUND} then
    local last, marked, markedUntil = mark(marks, serial)
    if serial < last then
      status = ${Status.OVERTAKEN}
    elseif serial > last and now > voidAfter then
      status = ${Status.EXPIRED}
    elseif serial > last then
      marks, marksUntil = marked, markedUntil
      if verb == ${Verb.REFUND} then used = max(0, used - amount) end
      if verb == ${Verb.CHARGE} then used = min(used + amount, ${Number.MAX_SAFE_INTEGER}) end
      if verb == ${Verb.BLOCK} then blocked = max(blocked, amount) end
      if verb == ${Verb.RESET} then used, blocked = 0, 0 end
      if verb == ${Verb.RETURN} and withdrawnAt >= wasFull then
        used, part = refill(used, part, max(0, amount * bottom - max(0, now - withdrawnAt) * top), bottom)
      end
      if used == 0 then part = 0 end
    end
    usedSeen, partSeen = used, part * (newBottom / bottom)
  end
  local n = 5 * i - 2
  receipts[n], receipts[n + 1], receipts[n + 2] = status, usedSeen, partSeen
  receipts[n + 3], receipts[n + 4] = blocked, stock

  if verb ~= ${Verb.PEEK} then
    local value = pack('<ddddddddd', now, blocked, used, part, top, bottom, burst, plan, wasFull) .. marks
    written[key] = value
    local life = untilNew(used, part, blocked, top, bottom)
    if marksUntil - now > life then life = marksUntil - now end
    life = life / 1000 + 2
    -- The value and its expiry go in one command, since nothing rolls back.
    if life < ${LONGEST_TTL_MS} then
      call('SET', key, value, 'PX', format('%d', life))
    else
      call('SET', key, value)
    end
  end
end
return pack('<' .. string.rep('d', #receipts), unpack(receipts))
`;

/** How often the nodes are counted when nothing prompts it. */
const COUNT_EVERY_MS = 1000;

/**
 * One heartbeat on the fleet's hash. Answers with the call's number, the time, the roster's revision, and the roster
 * unless the node has it. One node's count serves all, so a heartbeat's cost does not grow with the fleet.
 */
export const FLEET_SCRIPT = `
local call, fleet = redis.call, KEYS[1]
local id, node, record, recount, known, name, limit, voidAfter = unpack(ARGV)
local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local function whole(number) return string.format('%.0f', number) end
recount = recount == '1'

local function declaredBy(text)
  local other, names = cjson.decode(text), {}
  for _, quota in ipairs(other.quotas or {}) do names[#names + 1] = '' .. quota.name end
  return other.expiresMs * 1000 >= now, names
end

if name ~= '' then
  if now > tonumber(voidAfter) then return redis.error_reply('EXPIRED the override came too late') end
  call('HSET', fleet, 'changed:' .. name, whole(now))
  if limit == '' then call('HDEL', fleet, 'override:' .. name) else call('HSET', fleet, 'override:' .. name, limit) end
  recount = true
end
if record == 'null' then
  recount = call('HDEL', fleet, 'node:' .. node) == 1
elseif record ~= '' then
  local stamped = '{"expiresMs":' .. whole(now / 1000 + ${NODE_LIFE_MS}) .. ',' .. record:sub(2)
  recount = call('HSET', fleet, 'node:' .. node, stamped) == 1 or recount
end

local countedAt, revision = unpack(call('HMGET', fleet, 'countedAt', 'revision'))
if recount or not countedAt or math.abs(now - countedAt) > ${COUNT_EVERY_MS * 1000} then
  local fields, roster, lasting = call('HGETALL', fleet), {}, false
  local function standing(quota)
    roster[':' .. quota] = roster[':' .. quota] or { nodes = 0 }
    return roster[':' .. quota]
  end
  for i = 1, #fields, 2 do
    local kind, subject = fields[i]:match('^(%a+):(.*)$')
    if kind == 'node' then
      local isRecord, live, names = pcall(declaredBy, fields[i + 1])
      if not (isRecord and live) then
        call('HDEL', fleet, fields[i])
      else
        for _, quota in ipairs(names) do standing(quota).nodes = standing(quota).nodes + 1 end
      end
    elseif kind == 'override' or kind == 'file' or kind == 'changed' then
      standing(subject)[kind] = fields[i + 1]
      lasting = lasting or kind ~= 'changed'
    end
  end
  local text = cjson.encode(roster)
  revision = redis.sha1hex(text)
  call('HSET', fleet, 'countedAt', whole(now), 'revision', revision, 'roster', text)
  if lasting then call('PERSIST', fleet) else call('PEXPIRE', fleet, ${2 * NODE_LIFE_MS}) end
end
return { id, whole(now), revision, revision ~= known and call('HGET', fleet, 'roster') or '' }
`;
