-- Log: every bid, with the day and the minute that it is filed under.
local nexmark = require "nexmark"

return function(graph)
  graph:input "bids"
    :map(function(bid)
      bid.channel, bid.url = nil, nil
      bid.day, bid.minute = nexmark.day(bid.date_time), nexmark.minute(bid.date_time)
      return bid
    end)
    :send_to "results"
end
