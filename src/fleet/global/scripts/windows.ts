import { LONGEST_LOG } from '../../../algorithms/tally.js';
import { Verb } from '../protocol.js';
import { MOST_ENTRIES } from '../window-rules.js';

/**
 * Lua that applies the order to a window, as window-rules.ts does. From `stored`, it sets the receipt's fields, `life`, and
 * `value` if there is one to store. The entries are `list`: each time, followed by its count.
 */
export const APPLY_TO_WINDOW = `
local per, limit, plan, wasFull, list = newBottom, newBurst, isPlan, now, {}
local staysIfRefused, periods = false, fades and 2 or 1
-- The list as it is stored, or nil if that must be worked out again, which for a long log is most of the work.
local bytes = ''

local function stamp(time, length) return isLog and time or floor(time / length) * length end
local function packed()
  bytes = bytes or pack('<' .. rep('d', #list), unpack(list))
  return bytes
end

-- After a change, keeps the entries that still count.
local function prune()
  local kept, size = {}, 0
  for j = 1, #list, 2 do
    if list[j + 1] > 0 and list[j] + periods * per > now then
      size = size + 2
      kept[size - 1], kept[size] = list[j], list[j + 1]
    end
  end
  list, bytes = kept, nil
end

-- count * part / whole, rounded up. A product that doubles cannot hold is worked out a bit at a time.
local function weighted(count, part, whole)
  if count * part <= ${Number.MAX_SAFE_INTEGER} then return math.ceil(count * part / whole) end
  local quotient, rest = 0, 0
  for bit = 52, 0, -1 do
    quotient = 2 * quotient
    if rest >= whole - rest then quotient, rest = quotient + 1, rest - (whole - rest) else rest = 2 * rest end
    if count >= 2 ^ bit then
      count = count - 2 ^ bit
      if rest >= whole - part then quotient, rest = quotient + 1, rest - (whole - part) else rest = rest + part end
    end
  end
  return rest > 0 and quotient + 1 or quotient
end

local function inUse()
  local used = 0
  for j = 1, #list, 2 do
    if list[j] > now then return max(used, limit + 1) end
    local left = list[j] + 2 * per - now
    used = used + (left < per and weighted(list[j + 1], left, per) or list[j + 1])
  end
  return used
end

-- When every booking's turn has come, and at most this many tokens are in use.
local function timeOfRoom(room)
  local last = max(now, list[#list - 1] or now)
  for j = #list - 1, 1, -2 do
    local count = list[j + 1]
    if count > room then return max(last, list[j] + per + (fades and weighted(per, count - room, count) or 0)) end
    room = room - count
  end
  return last
end

local function add(time, tokens)
  if tokens == 0 then return end
  local stamped, last = stamp(time, per), #list
  while last > 0 and list[last - 1] > stamped do last = last - 2 end
  if list[last - 1] == stamped then list[last], bytes = list[last] + tokens, nil return end
  bytes = last == #list and packed() .. pack('<dd', stamped, tokens) or nil
  table.insert(list, last + 1, stamped)
  table.insert(list, last + 2, tokens)
  if last < ${2 * LONGEST_LOG} or stamped > now then return end
  list[2], list[4] = 0, list[2] + list[4]
  prune()
end

local function remove(tokens, oldest, newest)
  for j = #list - 1, 1, -2 do
    local removed = list[j] >= oldest and list[j] <= newest and min(tokens, list[j + 1]) or 0
    list[j + 1], tokens = list[j + 1] - removed, tokens - removed
  end
  prune()
end

if stored and #stored >= 56 then
  local from, oldBlocked, oldPer, oldLimit, flags, oldFull, size = unpackBytes('<ddddddd', stored)
  local isWhole = size >= 0 and size <= ${MOST_ENTRIES + LONGEST_LOG} and size % 1 == 0 and #stored >= 56 + 16 * size
  -- Anything else under this name is no window, and is replaced.
  if isWhole and flags >= 0 and flags < 256 and flags % 1 == 0 and oldPer >= 1 then
    -- After the clock has stepped back, time runs on from the new reading.
    local reading = max(from, now)
    local first, last = 57, 56 + 16 * size
    while first < last and not (unpackBytes('<d', stored, first) + periods * oldPer > reading) do
      first = first + 16
    end
    bytes = stored:sub(first, last)
    list = { unpackBytes('<' .. rep('d', #bytes / 8), bytes) }
    list[#list] = nil
    blocked = max(0, oldBlocked - (reading - from))
    if keepsLimit(flags % 2) and (#list > 0 or blocked > 0) then per, limit, plan = oldPer, oldLimit, flags % 2 end
    if per ~= oldPer or reading ~= now then
      for j = 1, #list, 2 do
        local ahead = list[j] - stamp(reading, oldPer)
        list[j] = stamp(now, per) + (isLog and ahead or ahead / oldPer * per)
      end
      prune()
    end
    if #list > 0 and oldFull < now then wasFull = oldFull end
    staysIfRefused = flags % 2 == 1 and reading == now
    readMarks(stored, last)
  end
end

if verb >= ${Verb.REFUND} and beginChange() then
  local entry = stamp(withdrawnAt + cover, per)
  if verb == ${Verb.REFUND} then remove(amount, -math.huge, now) end
  if verb == ${Verb.CHARGE} then add(now, min(amount, max(0, ${Number.MAX_SAFE_INTEGER} - inUse()))) end
  if verb == ${Verb.RESET} then list, bytes = {}, '' end
  if verb == ${Verb.RETURN} and withdrawnAt >= wasFull then remove(amount, entry, entry) end
end
usedSeen, stock = inUse(), #list
tails[#tails + 1] = packed()
if verb == ${Verb.TAKE} and blocked == 0 then
  local used = usedSeen
  for cost = firstCost, lastCost do
    if orders[cost] <= limit - used then used = used + orders[cost] end
  end
  add(now, used - usedSeen)
  if amount > 0 and amount <= limit and #list < ${2 * MOST_ENTRIES} then add(timeOfRoom(limit - amount), amount) end
end
value = pack('<ddddddd', now, blocked, per, limit, plan, wasFull, #list / 2) .. packed()
if verb == ${Verb.TAKE} and staysIfRefused and amount == 0 and bytes == tails[#tails] then value = nil end
life = max(blocked, #list > 0 and list[#list - 1] + periods * per - now or 0)
`;
