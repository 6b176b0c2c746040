-- Calculation: bids of between 1 and 50 million euros, with their time of day and the number of c's in `extra`.
local nexmark = require "nexmark"

local function time_of_day(time_ms)
  local hour = time_ms // 3600000 % 24
  if hour >= 8 and hour <= 18 then return "dayTime" end
  return (hour <= 6 or hour >= 20) and "nightTime" or "otherTime"
end

return function(graph)
  graph:input "bids"
    :map(function(bid)
      local euros = bid.price * nexmark.EUROS_PER_DOLLAR
      if euros <= 1000000 or euros >= 50000000 then return nil end
      bid.price, bid.channel, bid.url = euros, nil, nil
      bid.time_of_day, bid.c_count = time_of_day(bid.date_time), select(2, bid.extra:gsub("c", ""))
      return bid
    end)
    :send_to "results"
end
