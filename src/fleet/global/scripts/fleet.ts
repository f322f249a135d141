import { NODE_LIFE_MS } from '../protocol.js';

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
