-- For wrk: requests from 100,000 forwarded clients in turn. Its argument is the IP version.
local requests, at = {}, 0

function init(args)
  for i = 1, 100000 do
    local high, low = math.floor(i / 65536), i % 65536
    local address = args[1] == '4' and string.format('100.%d.%d.%d', 64 + high, math.floor(low / 256), low % 256)
      or string.format('2001:db8:%x:%x00:8a2e:370:7334:1', low, high + 1)
    requests[i] = wrk.format(nil, nil, { ['X-Forwarded-For'] = address })
  end
  math.randomseed(os.time())
  at = math.random(#requests)
end

function request()
  at = at % #requests + 1
  return requests[at]
end
