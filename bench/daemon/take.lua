-- For wrk. Its arguments are the number of keys, or 0 for a new key each time, and the size of a batch, or 0 for none.
local requests, at, keys, batch = {}, 0, 0, 0
local made = os.time() % 1e5 * 1e9

local function item()
  made = made + 1
  return string.format('{"limit":"api","key":"user:%.0f"}', keys > 0 and 1e7 + math.random(keys) or made)
end

local function make()
  local items = {}
  for i = 1, batch do items[i] = item() end
  local body = batch == 0 and item() or '[' .. table.concat(items, ',') .. ']'
  return wrk.format('POST', nil, { ['Content-Type'] = 'application/json' }, body)
end

function init(args)
  keys, batch = tonumber(args[1]), tonumber(args[2])
  for i = 1, math.ceil(2 * keys / math.max(1, batch)) do requests[i] = make() end
end

function request()
  if keys == 0 then return make() end
  at = at % #requests + 1
  return requests[at]
end
