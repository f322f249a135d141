import { Status, Verb } from '../protocol.js';

/**
 * Lua that applies the order to a token bucket or a leaky one, as bucket-rules.ts does. From `stored`, it sets the receipt's
 * fields, `value` and `life`.
 */
export const APPLY_TO_BUCKET = `
local top, bottom, burst, plan = newTop, newBottom, newBurst, isPlan
local used, part, wasFull = 0, 0, now

if stored and #stored >= 72 then
  local from, oldBlocked, oldUsed, oldPart, oldTop, oldBottom, oldBurst, flags, oldFull =
    unpackBytes('<ddddddddd', stored)
  -- Anything else under this name is no bucket, and is replaced.
  if flags >= 0 and flags < 256 and flags % 1 == 0 and oldBottom >= 1 and oldUsed >= 0 then
    local wasPlan = flags % 2
    -- After the clock has stepped back, time runs on from the new reading.
    if from > now then from = now end
    if keepsLimit(wasPlan) and untilNew(oldUsed, oldPart, oldBlocked, oldTop, oldBottom) > now - from then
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
    if #stored > 80 then readMarks(stored, 72) end
  end
end

usedSeen, partSeen = used, part
if verb == ${Verb.TAKE} and blocked == 0 then
  local grantsAll = used <= burst
  for cost = firstCost, lastCost do
    local fits = orders[cost] <= burst - used and (used == 0 or not isLeaky)
    if fits then used = used + orders[cost] else grantsAll = false end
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
  if beginChange() then
    if verb == ${Verb.REFUND} then used = max(0, used - amount) end
    if verb == ${Verb.CHARGE} then used = min(used + amount, ${Number.MAX_SAFE_INTEGER}) end
    if verb == ${Verb.RESET} then used = 0 end
    if verb == ${Verb.RETURN} and withdrawnAt >= wasFull then
      used, part = refill(used, part, max(0, amount * bottom - max(0, now - withdrawnAt) * top), bottom)
    end
    if used == 0 then part = 0 end
  end
  usedSeen, partSeen = used, part * (newBottom / bottom)
end
value = pack('<ddddddddd', now, blocked, used, part, top, bottom, burst, plan, wasFull)
life = untilNew(used, part, blocked, top, bottom)
`;

export const BUCKET_FUNCTIONS = `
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
`;
