-- User sessions: how many bids each bidder made before each pause of 10 s.
local neap = require "neap"
local nexmark = require "nexmark"

return function(graph)
  graph:input "bids"
    :map(function(bid) return bid.bidder end)
    :partition_by("by-bidder", function(bidder) return bidder end)
    :window("sessions", neap.session(10000, { grace_ms = nexmark.GRACE_MS }))
    :count()
    :map(function(pane, bidder)
      return { bidder = tonumber(bidder), bid_count = pane.value, start_ms = pane.start_ms, end_ms = pane.end_ms }
    end)
    :send_to "results"
end
